//! What is done with a trained model: galleries, identification, prediction, evaluation and its report.
//!
//! [`style`], [`moves`] and [`outcome`] each use and measure the model of one task. Their evaluators fill in the rows
//! that [`report`] defines, and `report` turns those into text, JSON and HTML.

pub mod batcher;
pub mod exposure;
mod game_marks;
pub mod moves;
pub mod names;
mod notation;
mod opening_lines;
pub mod outcome;
pub mod report;
pub mod style;
