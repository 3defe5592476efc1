//! The frozen player vectors that a move model is trained with.

use anyhow::Result;
use chessprint_config::Train;
use chessprint_dataset::Dataset;
use chessprint_models::{StyleModel, moves::PlayerVectors};
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rand::seq::index;
use rayon::prelude::*;

use crate::style::Embedder;

/// The most games of a player that are embedded. With one fold left out, that gives each vector about the 100 of the
/// thesis (see docs/results.md).
const MAX_GAMES: usize = 133;

/// Each player's vector for each fold, from games that are not reserved.
#[tracing::instrument(name = "prepare", level = "debug", skip_all)]
pub fn player_vectors(model: &StyleModel, dataset: &Dataset, train: &Train) -> Result<PlayerVectors> {
    let players = dataset.games_per_player().len();
    let progress = Progress::new("prepare", Unit::Items("players"), 0, players as u64);
    let by_player = (0..players).into_par_iter().map(|player| {
        let vectors = fold_vectors(model, dataset, train, player)?;
        progress.advance(1)?;
        Ok(vectors)
    });
    let values = by_player.collect::<Result<Vec<_>>>()?.concat();
    Ok(PlayerVectors { values, width: model.game_vector_len() })
}

/// `[folds, embedding]`. A fold's vector is made from the player's games in the other folds.
fn fold_vectors(model: &StyleModel, dataset: &Dataset, train: &Train, player: usize) -> Result<Vec<f32>> {
    let available = train.unreserved(dataset.games_per_player()[player]) as usize;
    let mut rng = Seed(train.split_seed).of("vectors").at(player as u64).rng();
    let chosen = index::sample(&mut rng, available, available.min(MAX_GAMES));
    let ordinals: Vec<_> = chosen.into_iter().map(|ordinal| ordinal as u32).collect();
    let mut folds = Vec::new();
    for &ordinal in &ordinals {
        folds.push(dataset.seat(player, ordinal)?.game % PlayerVectors::FOLDS);
    }

    let embedder = Embedder::skipping(model, 0);
    let games = embedder.embed_player(dataset, player, ordinals)?;
    let mut vectors = Vec::new();
    for left_out in 0..PlayerVectors::FOLDS {
        let others = games.iter().zip(&folds).filter(|&(_, &fold)| fold != left_out).map(|(game, _)| game);
        vectors.extend(embedder.profile("", others).network_vector(model.game_vector_len()));
    }
    Ok(vectors)
}
