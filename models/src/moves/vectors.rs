//! The players' style embeddings that a move network is trained with.

use anyhow::{Context, Result};
use chessprint_games::Windows;
use chessprint_store::VECTOR_FOLDS;

use crate::{EmbeddingSum, StyleModel};

/// Games that go through the style network together.
const BATCH_GAMES: usize = 32;

/// For some players of a dataset, a few embeddings that each leave out one fold of the games.
///
/// A game is predicted with the embedding that leaves it out, so that its own moves cannot leak into the input.
#[derive(Default)]
pub struct PlayerVectors {
    /// Rows of the dataset, rising.
    pub players: Vec<u32>,
    /// (players, folds, width)
    pub values: Vec<f32>,
}

impl PlayerVectors {
    /// The player's embedding that leaves out the game in that row. `None` if no game was left to make it from.
    pub fn without(&self, player: u32, game: u32) -> Option<&[f32]> {
        let row = self.players.binary_search(&player).ok()? * VECTOR_FOLDS + fold_of(game);
        let width = self.values.len() / (self.players.len() * VECTOR_FOLDS);
        let embedding = &self.values[row * width..][..width];
        embedding.iter().any(|&value| value != 0.0).then_some(embedding)
    }

    /// (folds, width), from whole games of one player, with their headers.
    pub fn embed(model: &StyleModel, games: &Windows) -> Result<Vec<f32>> {
        let mut sums = Vec::new();
        let mut turns = games.turns();
        for lengths in games.lengths().chunks(BATCH_GAMES) {
            let batch_turns = turns.split_off(..lengths.iter().sum::<u32>() as usize).unwrap_or_default();
            let batch =
                Windows::from_parts(batch_turns.into(), lengths.into()).context("a game lacks its moves")?;
            sums.extend(model.network_sums(&batch)?);
        }
        let mut values = Vec::new();
        for left_out in 0..VECTOR_FOLDS {
            let others =
                sums.iter().zip(games.headers()).filter(|(_, header)| fold_of(header.game) != left_out);
            values.extend(model.network_embedding(&EmbeddingSum::of(others.map(|(sum, _)| sum))));
        }
        Ok(values)
    }
}

/// `game` is a row of the dataset.
fn fold_of(game: u32) -> usize {
    game as usize % VECTOR_FOLDS
}
