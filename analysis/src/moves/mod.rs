//! Predicting moves: for which player, in games and over UCI, and how well.

mod engine;
mod evaluation;
mod metrics;
mod players;
mod predictor;
mod repertoire;
mod scoring;

pub use engine::Engine;
pub use evaluation::MoveEvaluator;
pub use players::{MimickedPlayer, PlayerContext, PlayerIndex};
pub use predictor::{MoveProbabilities, MoveQuery, Predictor};
