//! Vectors of the games and players of a dataset.

use std::ops::Range;

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_games::{Span, Windows};
use chessprint_models::{StyleModel, simd::add_scaled};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use crate::Profile;

/// Games that are embedded together.
pub const BATCH: usize = 16;

impl Profile {
    /// Every player of a dataset, each from their latest `games` games at most.
    #[tracing::instrument(name = "enrol", level = "debug", skip_all)]
    pub fn of_dataset(model: &StyleModel, dataset: &Dataset, games: usize) -> Result<Vec<Self>> {
        let progress = Progress::new("enrol", Unit::Items("players"), 0, dataset.counts().len() as u64);
        let profile = |(player, &count): (usize, &u32)| {
            let latest = count.saturating_sub(games as u32)..count;
            let vector = player_vector(model, &game_vectors(model, dataset, player, latest.clone())?);
            progress.advance(1);
            Ok(Self { name: dataset.player(player)?.name.into(), games: latest.len(), vector })
        };
        dataset.counts().par_iter().enumerate().map(profile).collect()
    }
}

/// The unit vectors of some of a player's games, back to back.
pub fn game_vectors(
    model: &StyleModel,
    dataset: &Dataset,
    player: usize,
    games: Range<u32>,
) -> Result<Vec<f32>> {
    let mut vectors = Vec::new();
    for ordinals in games.collect::<Vec<_>>().chunks(BATCH) {
        let mut windows = Windows::default();
        for &ordinal in ordinals {
            let (game, side) = dataset.game(player, ordinal)?;
            windows.push(&game, side, Span::default())?;
        }
        vectors.extend(model.game_vectors(&windows)?);
    }
    Ok(vectors)
}

/// The player that such vectors stand for.
pub fn player_vector(model: &StyleModel, games: &[f32]) -> Vec<f32> {
    let mut sum = vec![0.0; model.width()];
    games.chunks_exact(model.width()).for_each(|game| add_scaled(&mut sum, 1.0, game));
    model.player_vector(&sum, games.len() / model.width())
}
