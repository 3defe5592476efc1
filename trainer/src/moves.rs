//! The moves task: the move that a player made, from the position and a vector of their other games.

use anyhow::Result;
use chessprint_config::{self as config, Settings};
use chessprint_games::{Header, Turn, Windows};
use chessprint_models::{
    Forward,
    moves::{Lc0, MoveInput, MoveModel, PlayerVectors},
};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Asset, Seed};
use rand::Rng;

use crate::task::{Assets, Task};

pub struct Moves {
    model: MoveModel,
    vectors: Option<PlayerVectors>,
    config: config::Moves,
    outcome_weight: f32,
}

impl Moves {
    pub fn new(settings: &Settings, assets: Assets<'_>, backend: Backend) -> Result<Self> {
        let (own, seed) = (&settings.model.moves, Seed(settings.train.seed));
        let base =
            (!own.base.is_empty()).then(|| Lc0::decode(&assets(Asset::Base)?, "the base")).transpose()?;
        let vectors =
            (!own.style.is_empty()).then(|| PlayerVectors::decode(&assets(Asset::Vectors)?)).transpose()?;
        let model = MoveModel::new(&settings.model.move_config(), base.as_ref(), seed, backend)?;
        Ok(Self {
            model,
            vectors,
            config: own.shape.clone(),
            outcome_weight: settings.loss.outcome_weight as f32,
        })
    }

    /// With `noise`, the player and the ratings are sometimes hidden, as they may be in use.
    fn example<'a>(
        &'a self,
        plies: &'a [Turn],
        header: &Header,
        noise: Option<Seed>,
    ) -> Option<(MoveInput<'a>, u32)> {
        let (side, own, mut rng) = (plies.last()?.side(), &self.config, noise.map(Seed::rng));
        let mut keeps = |dropout| rng.as_mut().is_none_or(|rng| !rng.random_bool(dropout));
        let vectors = self.vectors.as_ref().filter(|_| keeps(own.vector_dropout));
        let vector = vectors.and_then(|vectors| vectors.without(header.players[side as usize], header.game));
        let ratings = if keeps(own.rating_dropout) { header.ratings_for(side) } else { [0; 2] };
        Some((MoveInput { plies, ratings, vector }, header.class_for(side).unwrap_or(Header::NONE)))
    }
}

impl Task for Moves {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let (mut sights, mut outcomes) = (Vec::new(), Vec::new());
        for (shard, windows) in shards.iter().enumerate() {
            let own = sights.push_mut(Vec::new());
            for (index, (plies, header)) in (0..).zip(windows.iter().zip(windows.headers())) {
                let example = self.example(plies, header, noise.map(|seeds| seeds[shard].at(index)));
                let (sight, outcome) =
                    example.unwrap_or((MoveInput { plies, ratings: [0; 2], vector: None }, Header::NONE));
                own.push(sight);
                outcomes.push(outcome);
            }
        }
        self.model.stage(&sights, outcomes, self.outcome_weight, noise.is_some())
    }
}
