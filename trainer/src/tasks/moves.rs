//! The moves task: the move that a player made, from the position and a vector of their other games.

use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_config::{self as config, Settings};
use chessprint_games::{Header, Turn, Windows};
use chessprint_models::{
    Forward,
    moves::{Base, FamilyTensors, MoveInput, MoveModel, PlayerVectors, Targets},
};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Array, Asset, Seed};
use rand::Rng;

use super::{
    assets::AssetLoader,
    output::{BatchMetrics, StepOutput},
    per_example::PerExampleStep,
    task::Task,
};
use crate::{
    batch::{Batch, StagedBatch},
    exchange::Exchange,
};

const UNKNOWN_RATINGS: [u16; 2] = [0; 2];

pub struct MovesTask {
    model: MoveModel,
    step: PerExampleStep,
    /// Whether the run has a style model, whose vectors come with each batch.
    has_vectors: bool,
    config: config::Moves,
    /// Of the value head's loss.
    outcome_weight: f32,
    first_validated_ply: usize,
    shrinkage: Option<Shrinkage>,
    /// Joins the trained weights in the final model.
    family: FamilyTensors,
}

/// How the trained weights go part of the way back to where they began.
struct Shrinkage {
    base: Base,
    share: f32,
    /// Of the layers that the base lacks.
    seed: Seed,
}

/// One position to train on.
struct Example<'a> {
    input: MoveInput<'a>,
    /// The value head's target: the class of the game's result for the mover, or [`Header::NONE`].
    outcome: u32,
}

impl MovesTask {
    pub fn new(
        settings: &Settings,
        assets: AssetLoader<'_>,
        backend: Backend,
        step: PerExampleStep,
    ) -> Result<Self> {
        let Settings { model, loss, .. } = settings;
        let seed = Seed(settings.train.seed);
        let mut base = None;
        if !model.moves.base.is_empty() {
            base = Some(Base::decode(&assets(Asset::Base)?, "the base")?);
        }
        let mut family = FamilyTensors::default();
        if !model.moves.shape.family.is_empty() {
            family = FamilyTensors::decode(&assets(Asset::Family)?)?;
        }
        let share = settings.train.shrinkage as f32;
        Ok(Self {
            model: MoveModel::new(&model.move_config(), base.as_ref(), seed, backend)?,
            step,
            has_vectors: !model.moves.style.is_empty(),
            config: model.moves.shape.clone(),
            outcome_weight: loss.outcome_weight as f32,
            first_validated_ply: settings.validate.from_ply,
            shrinkage: base.filter(|_| share > 0.0).map(|base| Shrinkage { base, share, seed }),
            family,
        })
    }

    /// With `noise`, the player's vector and the ratings are sometimes hidden, as they may be at inference.
    fn example<'a>(
        &self,
        plies: &'a [Turn],
        header: &Header,
        vectors: &'a PlayerVectors,
        noise: Option<Seed>,
    ) -> Example<'a> {
        let mut input = MoveInput { plies, ratings: UNKNOWN_RATINGS, vector: None };
        let Some(side) = plies.last().map(|ply| ply.side()) else {
            return Example { input, outcome: Header::NONE };
        };
        let mut rng = noise.map(Seed::rng);
        let mut drops_out = |probability| rng.as_mut().is_some_and(|rng| rng.random_bool(probability));

        if self.has_vectors && !drops_out(self.config.vector_dropout) {
            input.vector = vectors.without(header.players[side as usize], header.game);
        }
        if !drops_out(self.config.rating_dropout) {
            input.ratings = header.ratings_for(side);
        }
        Example { input, outcome: header.class_for(side).unwrap_or(Header::NONE) }
    }
}

impl Task for MovesTask {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, batch: &Batch, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let mut inputs_by_shard = Vec::new();
        let mut outcomes = Vec::new();
        for (shard, windows) in shards.iter().enumerate() {
            let mut inputs = Vec::new();
            for (index, (plies, header)) in windows.iter().zip(windows.headers()).enumerate() {
                let noise = noise.map(|seeds| seeds[shard].at(index as u64));
                let Example { input, outcome } = self.example(plies, header, &batch.vectors, noise);
                inputs.push(input);
                outcomes.push(outcome);
            }
            inputs_by_shard.push(inputs);
        }
        let is_training = noise.is_some();
        let first_ply = if is_training { 0 } else { self.first_validated_ply };
        self.model.stage(
            &inputs_by_shard,
            Targets { outcomes, outcome_weight: self.outcome_weight, first_ply },
            is_training,
        )
    }

    fn forward_backward(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<StepOutput> {
        self.step.forward_backward(self.parameters(), batch, exchange)
    }

    fn validate(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<BatchMetrics> {
        self.step.validate(self.parameters(), batch, exchange)
    }

    fn fit_after_training(
        &self,
        _batches: &mut dyn Iterator<Item = Result<Batch>>,
    ) -> Result<BTreeMap<String, Array>> {
        let mut arrays = self.parameters().save()?;
        if let Some(Shrinkage { base, share, seed }) = &self.shrinkage {
            base.shrink(&mut arrays, *share, self.model.config(), *seed)?;
        }
        arrays.extend(self.family.arrays.clone());
        Ok(arrays)
    }
}
