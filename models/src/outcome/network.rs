//! What every outcome network takes and provides.

use std::sync::Arc;

use anyhow::Result;
use chessprint_games::{Header, Turn};
use chessprint_store::Seed;

use super::vocabulary::CONTEXT_INPUTS;
use crate::forward::Forward;

/// The classes: White wins, a draw, and Black wins.
pub const RESULTS: usize = 3;
/// The most pieces on a board.
pub const MAX_PIECES: usize = 32;

/// A game, and the points at which it is to be forecast.
#[derive(Clone)]
pub struct OutcomeInput<'a> {
    /// Both sides' plies from the start.
    pub plies: &'a [Turn],
    /// Numbers of plies played, each below the length of `plies`. A forecast looks at nothing after its cut.
    pub cuts: Vec<usize>,
    /// For the ratings, and in training the result.
    pub header: Header,
    /// From the model's [`Vocabulary`](super::Vocabulary).
    pub context: [f32; CONTEXT_INPUTS],
    /// In training, seeds the dropout.
    pub noise: Option<Seed>,
}

pub trait ResultNetwork: Send + Sync {
    /// Encodes and uploads some games, and returns the pass that gives [`RESULTS`] logits for each cut of each.
    fn stage(self: Arc<Self>, games: &[OutcomeInput<'_>]) -> Result<Forward>;
}

/// Whether a backward pass will follow.
pub fn is_training(games: &[OutcomeInput<'_>]) -> bool {
    games.iter().any(|game| game.noise.is_some())
}

/// Exactly [`MAX_PIECES`] pairs of a table row and its factor: those of `pieces`, and then some that add nothing.
pub fn padded_pieces(pieces: impl Iterator<Item = (u32, f32)>) -> impl Iterator<Item = (u32, f32)> {
    pieces.chain([(0, 0.0); MAX_PIECES]).take(MAX_PIECES)
}
