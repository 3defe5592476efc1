//! From a cosine to the odds that two vectors are one player's.
//!
//! The logarithm of the likelihood ratio is taken to be linear in the score. The line depends on the evidence on each
//! side, so one is fitted for each pair of sizes and clocks, and sizes between those are interpolated.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chessprint_games::ClockDetail;
use chessprint_store::Array;
use nalgebra::{Matrix2, Vector2};
use rayon::prelude::*;

use super::{Evidence, Opening, view};
use crate::Matrix;

const LINES: &str = "calibration.lines";
/// The numbers of games for which lines are fitted. Each is four times the last.
pub(super) const SIZES: [usize; 4] = [1, 4, 16, 64];
/// Opening, the clocks of the side with fewer games and of the other, their sizes, and slope and offset.
const SHAPE: [usize; 6] = [2, 3, 3, SIZES.len(), SIZES.len(), 2];
/// With fewer players the lines would be noise.
const FEWEST_PLAYERS: usize = 10;
/// A weak pull toward zero, which keeps the line finite when every player is told apart.
const PULL: f64 = 1e-3;

/// The same players' vectors twice over, for each view and size, back to back.
pub(super) struct Trials {
    pub players: usize,
    pub queries: Vec<[Vec<f32>; SIZES.len()]>,
    pub references: Vec<[Vec<f32>; SIZES.len()]>,
}

/// A line for each kind of evidence.
pub struct Calibration(Vec<[f32; 2]>);

/// The lines for one query.
pub struct Odds<'a> {
    calibration: &'a Calibration,
    opening: Opening,
    query: Evidence,
}

impl Calibration {
    pub(super) fn fit(trials: &Trials) -> Option<Self> {
        let line = |index: usize| {
            let (sizes, details) = (SIZES.len(), ClockDetail::ALL.len());
            let (views, query, reference) = (index / (sizes * sizes), index / sizes % sizes, index % sizes);
            let opening = Opening::BOTH[views / (details * details)];
            let [asked, known] =
                [views / details, views].map(|at| view(opening, ClockDetail::ALL[at % details]));
            let [queries, references] = [&trials.queries[asked][query], &trials.references[known][reference]]
                .map(|vectors| Matrix::new(vectors, vectors.len() / trials.players));
            fit_line(&queries.times(references.transposed()), trials.players)
        };
        let count = SHAPE.iter().product::<usize>() / 2;
        (trials.players >= FEWEST_PLAYERS).then(|| Self((0..count).into_par_iter().map(line).collect()))
    }

    /// For scores of a query with this evidence.
    pub fn of(&self, query: Evidence, opening: Opening) -> Odds<'_> {
        Odds { calibration: self, opening, query }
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

impl Odds<'_> {
    /// The logarithm of how much likelier `score` is from one player than from two.
    pub fn log_ratio(&self, score: f32, reference: Evidence) -> f64 {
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

/// The slope and offset that best predict the answers, when each query is asked once with its player among the
/// candidates and once without. `scores` is (players, players), with the right answers on the diagonal.
fn fit_line(scores: &[f32], players: usize) -> [f32; 2] {
    let (mut line, mut best) = (Vector2::zeros(), Loss::at(Vector2::zeros(), scores, players));
    // Newton's method on a convex loss. A step that overshoots is halved.
    let mut stride = 1.0;
    for _ in 0..60 {
        let step = best.curvature.try_inverse().unwrap_or_default() * best.gradient;
        if stride * step.dot(&best.gradient) < 1e-3 {
            break;
        }
        let tried = Loss::at(line - stride * step, scores, players);
        if tried.value < best.value {
            (line, best, stride) = (line - stride * step, tried, 1.0);
        } else {
            stride /= 2.0;
        }
    }
    [line.x as f32, line.y as f32]
}

/// The cross-entropy of the answers, and its derivatives by slope and offset.
struct Loss {
    value: f64,
    gradient: Vector2<f64>,
    curvature: Matrix2<f64>,
}

impl Loss {
    fn at(line: Vector2<f64>, scores: &[f32], players: usize) -> Self {
        let mut loss = Self {
            value: PULL * line.norm_squared() / 2.0,
            gradient: PULL * line,
            curvature: PULL * Matrix2::identity(),
        };
        // A candidate's likelihood ratio, times its score to the powers 0, 1 and 2.
        let moments = |score: f64| {
            let ratio = (line.x * score + line.y).exp();
            [ratio, ratio * score, ratio * score * score]
        };
        let add = |sums: [f64; 3], terms: [f64; 3]| [0, 1, 2].map(|power| sums[power] + terms[power]);
        for (player, scores) in scores.chunks_exact(players).enumerate() {
            let others = scores[..player].iter().chain(&scores[player + 1..]);
            let others = others.map(|&score| moments(score.into())).fold([0.0; 3], add);
            let own = Vector2::new(f64::from(scores[player]), 1.0);
            loss.value -= line.dot(&own);
            loss.gradient -= own;
            // "Nobody" has a ratio of 1, and is as likely beforehand as all the candidates together.
            for (sums, candidates) in [(others, players - 1), (add(others, moments(own.x)), players)] {
                let total = sums[0] + candidates as f64;
                let [zeroth, first, second] = sums.map(|sum| sum / total);
                let mean = Vector2::new(first, zeroth);
                loss.value += total.ln();
                loss.gradient += mean;
                loss.curvature += Matrix2::new(second, first, first, zeroth) - mean * mean.transpose();
            }
        }
        loss
    }
}

#[cfg(test)]
mod tests {
    use chessprint_store::Seed;
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;

    /// For normal scores with means 0 and m and deviation d, the log ratio is (m s - m² / 2) / d².
    #[test]
    fn finds_the_likelihood_ratio_of_normal_scores() {
        let (players, mut rng) = (1000, Seed(0).rng());
        let mut score = |at: usize| {
            0.1 * rng.sample::<f32, _>(StandardNormal) + if at / players == at % players { 0.3 } else { 0.0 }
        };
        let [slope, offset] = fit_line(&(0..players * players).map(&mut score).collect::<Vec<_>>(), players);
        assert!((slope - 30.0).abs() < 1.5 && (offset + 4.5).abs() < 0.4, "{slope} {offset}");
    }

    #[test]
    fn perfect_and_useless_scores_give_finite_lines() {
        let identity: Vec<f32> = (0..400).map(|at| (at / 20 == at % 20).into()).collect();
        let [slope, offset] = fit_line(&identity, 20);
        assert!(slope + offset > 5.0 && offset < -3.0 && slope < 100.0, "{slope} {offset}");
        let [slope, offset] = fit_line(&[0.5; 400], 20);
        assert!((0.5 * slope + offset).abs() < 0.05, "{slope} {offset}");
    }

    #[test]
    fn sizes_are_interpolated_and_held_at_the_ends() {
        assert_eq!(
            [1, 8, 500].map(neighbours),
            [[(0, 1.0), (1, 0.0)], [(1, 0.5), (2, 0.5)], [(2, 0.0), (3, 1.0)]]
        );
    }
}
