//! Predicting moves: for whom, in games and at the board, and how well.

mod cast;
mod engine;
mod evaluation;
mod predictor;
mod repertoire;
mod scores;
mod vectors;

pub use cast::{MimickedPlayer, PlayerContext, PlayerIndex};
pub use engine::Engine;
pub use evaluation::Evaluator;
pub use predictor::{MoveProbabilities, MoveQuery, Predictor};
pub(crate) use repertoire::Lines;
pub use vectors::player_vectors;
