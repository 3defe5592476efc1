//! Accuracy in random pools of growing size: the thesis's figure 4.1 and table 4.2.
//!
//! A draw is a random order of all the players, and its pools are the first so many. A query is right in a pool that
//! ends before its first rival, so one number for each draw settles every size.

use chessprint_nn::vectorised;
use chessprint_store::Seed;
use rand::seq::SliceRandom;

use super::ranking::{ByMethod, Method, RankedQuery, ScoreRow};
use crate::report::style::PoolRow;

const DRAWS: usize = 50;

/// The random orders of the players.
pub struct PoolDraws {
    /// By subject, then draw: their position in that order.
    positions: Vec<[u32; DRAWS]>,
}

/// In each draw, the earliest position of any of a query's rivals.
pub struct FirstRivals {
    positions: ByMethod<[u32; DRAWS]>,
}

impl Default for FirstRivals {
    fn default() -> Self {
        Self { positions: ByMethod { model: [u32::MAX; DRAWS], baseline: [u32::MAX; DRAWS] } }
    }
}

/// The queries of one draw's pool.
#[derive(Clone, Copy, Default)]
struct PoolTally {
    queries: u32,
    right: ByMethod<u32>,
}

impl PoolDraws {
    /// `subjects` has each subject's row among the dataset's players.
    pub fn new(subjects: &[usize]) -> Self {
        let players = subjects.len();
        let mut positions = vec![[0; DRAWS]; players];
        let mut order = Vec::from_iter(0..players as u32);
        for draw in 0..DRAWS {
            order.shuffle(&mut Seed(0).of("draw").at(draw as u64).rng());
            for (own, &position) in positions.iter_mut().zip(&order) {
                own[draw] = position;
            }
        }
        // By the order of the rows, so that the draws do not depend on the order of the subjects.
        let mut rows = subjects.to_vec();
        rows.sort_unstable();
        Self {
            positions: subjects
                .iter()
                .map(|player| positions[rows.partition_point(|row| row < player)])
                .collect(),
        }
    }

    /// Takes the rivals in `row` into account.
    pub fn observe(&self, first_rivals: &mut FirstRivals, row: &ScoreRow<'_>) {
        vectorised!(for method in Method::BOTH {
            let earliest = &mut first_rivals.positions[method];
            for rival in row.rivals(method) {
                for (earliest, &position) in earliest.iter_mut().zip(&self.positions[rival]) {
                    *earliest = position.min(*earliest);
                }
            }
        });
    }

    /// For pools of 2, 5, 10, 20, 50 and so on, of `extra_size`, and of everyone.
    pub fn rows(&self, queries: &[RankedQuery<FirstRivals>], extra_size: usize) -> Vec<PoolRow> {
        let players = self.positions.len();
        let mut sizes = vec![extra_size, players];
        for power in 0..9 {
            sizes.extend([2, 5, 10].map(|digit| digit * 10_usize.pow(power)));
        }
        sizes.retain(|&size| size <= players);
        sizes.sort_unstable();
        sizes.dedup();
        sizes.into_iter().filter_map(|size| self.row(queries, size)).collect()
    }

    /// `None` if no pool of this size has a query.
    fn row(&self, queries: &[RankedQuery<FirstRivals>], candidates: usize) -> Option<PoolRow> {
        let mut model = Vec::new();
        let mut baseline = Vec::new();
        for tally in self.tallies(queries, candidates) {
            if tally.queries > 0 {
                model.push(f64::from(tally.right.model) / f64::from(tally.queries));
                baseline.push(f64::from(tally.right.baseline) / f64::from(tally.queries));
            }
        }
        if model.is_empty() {
            return None;
        }
        let p_at_1 = mean(&model);
        let squared_deviations: Vec<_> = model.iter().map(|share| (share - p_at_1).powi(2)).collect();
        Some(PoolRow {
            candidates,
            draws: model.len(),
            p_at_1,
            deviation: mean(&squared_deviations).sqrt(),
            baseline_p_at_1: mean(&baseline),
        })
    }

    fn tallies(&self, queries: &[RankedQuery<FirstRivals>], candidates: usize) -> [PoolTally; DRAWS] {
        let is_in_pool = |position: u32| (position as usize) < candidates;
        let mut tallies = [PoolTally::default(); DRAWS];
        for query in queries {
            for (draw, tally) in tallies.iter_mut().enumerate() {
                if !is_in_pool(self.positions[query.subject][draw]) {
                    continue;
                }
                tally.queries += 1;
                for method in Method::BOTH {
                    tally.right[method] += u32::from(!is_in_pool(query.observed.positions[method][draw]));
                }
            }
        }
        tallies
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
