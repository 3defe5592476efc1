//! The jobs. Each has a request, a function and a result, which `lib.rs` exports.

pub mod connections;
pub mod embed;
pub mod enroll;
pub mod evaluate;
pub mod forget;
pub mod identify;
pub mod ingest;
pub mod listing;
pub mod predict_moves;
pub mod predict_outcome;
pub mod reasons;
pub mod simulate;
mod temporary_dataset;
pub mod train;

use std::ffi::{OsStr, OsString};

fn owned_sources(sources: &[impl AsRef<OsStr>]) -> Vec<OsString> {
    sources.iter().map(|source| source.as_ref().into()).collect()
}

/// A probability without the digits that widening an f32 makes up.
pub fn rounded(probability: f32) -> f64 {
    (1e6 * f64::from(probability)).round() / 1e6
}
