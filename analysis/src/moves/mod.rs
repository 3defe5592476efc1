//! Predicting moves: for which player, in games and over UCI, and how well.

mod engine;
mod evaluation;
mod metrics;
mod mimicked;
mod players;
mod portrait;
mod predictor;
mod repertoire;
mod scoring;

pub use engine::{Engine, EngineOptions};
pub use evaluation::MoveEvaluator;
pub use mimicked::{MimickedPlayer, seats_by_time};
pub use players::{PlayerContext, PlayerIndex};
pub use portrait::portrait;
pub use predictor::{MoveProbabilities, MoveQuery, Predictor};
