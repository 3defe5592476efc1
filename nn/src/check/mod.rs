//! Comparing each operation with its reference form, forward and backward.
//!
//! The reference always runs on the CPU, so that a fault in candle's own kernels cannot condemn one of ours.

mod cases;
mod fixture;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use candle_core::DType;

use self::fixture::Sizes;
use crate::{Backend, OpKind};

/// The first takes the kernels of eight lanes, and the second those of one. Each needs several blocks.
const SIZES: [Sizes; 2] =
    [Sizes { rows: 300, width: 24, boards: 5 }, Sizes { rows: 140, width: 21, boards: 3 }];
/// Here every kernel takes many blocks, and every CPU form several tasks.
const MANY_ROWS: Sizes = Sizes { rows: 3000, width: 24, boards: 121 };
/// Here a head is two tiles wide, and a whole warp takes each row of a layer norm, as in the full-size networks.
const WIDE_ROWS: Sizes = Sizes { rows: 80, width: 192, boards: 3 };

/// How one operation compared.
pub struct Finding {
    /// Which.
    pub kind: OpKind,
    /// The largest distance of any result from the reference's, relative to its length; or why there is none.
    pub error: Result<f32, String>,
    /// Whether that is within rounding.
    pub holds: bool,
}

/// Checks every operation, on inputs that are small enough for every start.
pub fn compare(backend: Backend) -> Vec<Finding> {
    OpKind::ALL.iter().map(|&kind| compare_at(backend, kind, &SIZES)).collect()
}

/// The same, and on larger inputs too.
pub fn compare_thoroughly(backend: Backend) -> Vec<Finding> {
    let sizes = [&SIZES[..], &[MANY_ROWS, WIDE_ROWS]].concat();
    OpKind::ALL.iter().map(|&kind| compare_at(backend, kind, &sizes)).collect()
}

fn compare_at(backend: Backend, kind: OpKind, sizes: &[Sizes]) -> Finding {
    let allowed = if backend.real() == DType::BF16 { 2e-2 } else { 1e-4 };
    let error = largest_error(backend, kind, sizes).map_err(|error| format!("{error:#}"));
    Finding { kind, holds: error.as_ref().is_ok_and(|&error| error <= allowed), error }
}

fn largest_error(backend: Backend, kind: OpKind, sizes: &[Sizes]) -> Result<f32> {
    // Only a GPU takes several shards in one pass.
    let has_shards = backend.gpu().is_some();
    let mut largest = 0.0_f32;
    for &sizes in sizes {
        let found = cases::results(kind, backend, sizes, has_shards)?;
        let expected = cases::results(kind, Backend::Reference, sizes, has_shards)?;
        for (found, expected) in found.iter().zip(&expected) {
            ensure!(found.len() == expected.len(), "it gives {} values for {}", found.len(), expected.len());
            largest = largest.max(relative_distance(found, expected));
        }
    }
    Ok(largest)
}

/// Infinite if either holds a NaN. From zeros, the distance itself.
fn relative_distance(found: &[f32], expected: &[f32]) -> f32 {
    let mut squared_distance = 0.0;
    let mut squared_length = 0.0;
    for (&found, &expected) in found.iter().zip(expected) {
        squared_distance += f64::from(found - expected).powi(2);
        squared_length += f64::from(expected).powi(2);
    }
    let ratio = if squared_length == 0.0 { squared_distance } else { squared_distance / squared_length };
    if ratio.is_nan() { f32::INFINITY } else { ratio.sqrt() as f32 }
}
