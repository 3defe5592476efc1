//! Forecasting outcomes: which games are held out of training, how good the forecasts are, and a game's curve.

mod baseline;
mod calibration;
mod chart;
mod curve;
mod evaluation;
mod metrics;
mod vocabulary;

pub use calibration::calibrate;
pub use chart::{curves_as_page, curves_as_svg};
pub use curve::{CurvePoint, CurveQuery, ForecastCurve, TurningPoint};
pub use evaluation::OutcomeEvaluator;
pub use vocabulary::vocabulary;
