//! Forecasting outcomes: which games are kept out of training, how good the forecasts are, and a game's curve.

mod baseline;
mod curve;
mod evaluation;
mod split;

pub use curve::Curve;
pub use evaluation::Evaluator;
pub use split::Split;
