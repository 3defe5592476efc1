//! Predicting moves: for whom, in games and at the board, and how well.

mod cast;
mod engine;
mod evaluation;
mod predictor;
mod repertoire;
mod scores;
mod vectors;

pub use cast::{Cast, Mimicked, Persona};
pub use engine::Engine;
pub use evaluation::Evaluator;
pub use predictor::{Choices, Predictor, Question};
pub(crate) use repertoire::Lines;
pub use vectors::player_vectors;
