//! From a cosine to the odds that two vectors are one player's.
//!
//! The logarithm of the likelihood ratio is taken to be linear in the score. The line depends on the evidence on each
//! side, so one is fitted for each pair of sizes and clocks, and sizes between those are interpolated.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::ClockDetail;
use chessprint_nn::Matrix;
use chessprint_store::Array;
use rayon::prelude::*;

use super::{Opening, SampleInfo, regression, view};

const LINES: &str = "calibration.lines";
/// The numbers of games for which lines are fitted. Each is four times the last.
pub(super) const SIZES: [usize; 4] = [1, 4, 16, config::Calibration::REFERENCE_GAMES];
/// Opening, the clocks of the side with fewer games and of the other, their sizes, and slope and offset.
const SHAPE: [usize; 6] = [2, 3, 3, SIZES.len(), SIZES.len(), 2];

/// The same players' vectors twice over, for each view and size, back to back.
pub(super) struct Trials {
    pub players: usize,
    pub queries: Vec<[Vec<f32>; SIZES.len()]>,
    pub references: Vec<[Vec<f32>; SIZES.len()]>,
}

/// A line for each kind of evidence.
pub struct Calibration(Vec<[f32; 2]>);

/// The lines for one query.
pub struct LikelihoodRatios<'a> {
    calibration: &'a Calibration,
    opening: Opening,
    query: SampleInfo,
}

impl Calibration {
    pub(super) fn fit(trials: &Trials) -> Self {
        let line = |index: usize| {
            let (sizes, details) = (SIZES.len(), ClockDetail::ALL.len());
            let (views, query, reference) = (index / (sizes * sizes), index / sizes % sizes, index % sizes);
            let opening = Opening::BOTH[views / (details * details)];
            let [asked, known] =
                [views / details, views].map(|at| view(opening, ClockDetail::ALL[at % details]));
            let [queries, references] = [&trials.queries[asked][query], &trials.references[known][reference]]
                .map(|vectors| Matrix::new(vectors, vectors.len() / trials.players));
            regression::fit(&[queries.times(references.transposed())], trials.players)
        };
        let count = SHAPE.iter().product::<usize>() / 2;
        Self((0..count).into_par_iter().map(line).collect())
    }

    /// For scores of a query with this evidence.
    pub fn of(&self, query: SampleInfo, opening: Opening) -> LikelihoodRatios<'_> {
        LikelihoodRatios { calibration: self, opening, query }
    }

    pub(super) fn save(&self) -> (String, Array) {
        (LINES.into(), Array { shape: SHAPE.into(), values: self.0.concat() })
    }

    pub(super) fn load(arrays: &mut BTreeMap<String, Array>) -> Result<Option<Self>> {
        let Some(Array { shape, values }) = arrays.remove(LINES) else { return Ok(None) };
        ensure!(shape == SHAPE, "the calibration has the shape {shape:?}");
        Ok(Some(Self(values.as_chunks().0.into())))
    }
}

impl LikelihoodRatios<'_> {
    /// The logarithm of how much likelier `score` is from one player than from two.
    pub fn log_ratio(&self, score: f32, reference: SampleInfo) -> f64 {
        let [fewer, more] = if self.query.games <= reference.games {
            [self.query, reference]
        } else {
            [reference, self.query]
        };
        let views = view(self.opening, fewer.clocks) * ClockDetail::ALL.len() + more.clocks as usize;
        let (mut sum, columns) = (0.0, neighbours(more.games));
        for (row, row_weight) in neighbours(fewer.games) {
            for (column, column_weight) in columns {
                let [slope, offset] = self.calibration.0[(views * SIZES.len() + row) * SIZES.len() + column];
                sum += row_weight * column_weight * (slope * score + offset);
            }
        }
        sum.into()
    }
}

/// The two fitted sizes around so many games, each with its weight.
fn neighbours(games: u32) -> [(usize, f32); 2] {
    let place = ((games.max(1) as f32).log2() / 2.0).min((SIZES.len() - 1) as f32);
    let below = (place as usize).min(SIZES.len() - 2);
    [(below, 1.0 - (place - below as f32)), (below + 1, place - below as f32)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_interpolated_and_held_at_the_ends() {
        assert_eq!(
            [1, 8, 500].map(neighbours),
            [[(0, 1.0), (1, 0.0)], [(1, 0.5), (2, 0.5)], [(2, 0.0), (3, 1.0)]]
        );
    }
}
