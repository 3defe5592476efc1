//! From a cosine to the likelihood ratio that two embeddings are one player's.
//!
//! The [curve](RatioCurve) between the two depends on the sample of games on each side, so it is fitted for each pair
//! of sample sizes and clock details, and interpolated between the sizes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::ClockDetail;
use chessprint_nn::Matrix;
use chessprint_store::Array;
use rayon::prelude::*;

use super::{
    embedding_sum::SampleInfo,
    ratio_curve::RatioCurve,
    view::{CLOCK_DETAILS, VIEWS, view_index},
};
use crate::style::opening::Opening;

const LINES_TENSOR: &str = "calibration.lines";
const CURVATURES_TENSOR: &str = "calibration.curvatures";
const LARGEST_SAMPLE_TENSOR: &str = "calibration.largest_sample";
const EVIDENCE_POWER_TENSOR: &str = "calibration.evidence_power";
/// Of a new calibration. It was found on a validation split, where anything from 0.5 to 0.8 does about as well.
const EVIDENCE_POWER: f32 = 0.7;
/// The numbers of games for which fits are made. Each is four times the last.
pub const SAMPLE_SIZES: [usize; 4] = [1, 4, 16, config::Calibration::REFERENCE_GAMES];
const SIZES: usize = SAMPLE_SIZES.len();
/// Fits are extrapolated up to so many games...
const MAX_GAMES: u32 = 128;
/// ...and by at most this many times the step between the last two.
const MAX_EXTRAPOLATION: f32 = 1.0;
/// The opening, the query's and the reference's clocks, and their sample sizes.
const SHAPE: [usize; 5] = [Opening::BOTH.len(), CLOCK_DETAILS, CLOCK_DETAILS, SIZES, SIZES];

/// For each of the [`SAMPLE_SIZES`], embeddings from so many games: (players, width).
pub type TrialEmbeddings = [Vec<f32>; SIZES];

/// What a calibration is fitted on: in each view, the same players' embeddings from two separate sets of games.
#[derive(Default)]
pub struct Trials {
    pub players: usize,
    pub queries: [TrialEmbeddings; VIEWS],
    pub references: [TrialEmbeddings; VIEWS],
    /// For each player, the games behind their largest reference. Many have fewer than its size asks for.
    pub reference_games: Vec<usize>,
}

impl Trials {
    /// (queries, references), with each player's own pair on the diagonal.
    fn scores(&self, condition: Condition) -> Vec<f32> {
        let Condition { opening, query, reference } = condition;
        let queries = &self.queries[view_index(opening, query.clocks)][query.size];
        let references = &self.references[view_index(opening, reference.clocks)][reference.size];
        let queries = Matrix::new(queries, queries.len() / self.players);
        let references = Matrix::new(references, references.len() / self.players);
        queries.times(references.transposed())
    }
}

/// One side of a comparison.
#[derive(Clone, Copy)]
struct SampleKind {
    clocks: ClockDetail,
    /// An index into [`SAMPLE_SIZES`].
    size: usize,
}

/// A kind of comparison, which has a fit of its own.
#[derive(Clone, Copy)]
struct Condition {
    opening: Opening,
    query: SampleKind,
    reference: SampleKind,
}

impl Condition {
    const COUNT: usize = VIEWS * CLOCK_DETAILS * SIZES * SIZES;

    /// Row-major in [`SHAPE`].
    fn index(self) -> usize {
        let Self { opening, query, reference } = self;
        let clocks = view_index(opening, query.clocks) * CLOCK_DETAILS + reference.clocks as usize;
        (clocks * SIZES + query.size) * SIZES + reference.size
    }

    /// Undoes [`index`](Self::index).
    fn at(index: usize) -> Self {
        let clocks = index / (SIZES * SIZES);
        let query_view = clocks / CLOCK_DETAILS;
        Self {
            opening: Opening::BOTH[query_view / CLOCK_DETAILS],
            query: SampleKind {
                clocks: ClockDetail::ALL[query_view % CLOCK_DETAILS],
                size: index / SIZES % SIZES,
            },
            reference: SampleKind { clocks: ClockDetail::ALL[clocks % CLOCK_DETAILS], size: index % SIZES },
        }
    }
}

/// A map from scores to log likelihood ratios, for each kind of comparison.
pub struct Calibration {
    /// By [`Condition::index`].
    curves: Vec<RatioCurve>,
    /// The geometric mean of the games that the largest references really had. `None` in a model that did not store it.
    largest_sample: Option<f32>,
    evidence_power: f32,
}

/// A calibration for the scores of one query.
pub struct LikelihoodRatios<'a> {
    calibration: &'a Calibration,
    opening: Opening,
    query: SampleInfo,
}

impl Calibration {
    pub(in crate::style) fn fit(trials: &Trials) -> Self {
        let conditions = (0..Condition::COUNT).into_par_iter().map(Condition::at);
        let log_games: f32 = trials.reference_games.iter().map(|&games| (games.max(1) as f32).ln()).sum();
        Self {
            curves: conditions
                .map(|condition| RatioCurve::fit(trials.scores(condition), trials.players))
                .collect(),
            largest_sample: Some((log_games / trials.players as f32).exp()),
            evidence_power: EVIDENCE_POWER,
        }
    }

    /// For the scores of a query that was made from this sample of games.
    pub fn for_query(&self, query: SampleInfo, opening: Opening) -> LikelihoodRatios<'_> {
        LikelihoodRatios { calibration: self, opening, query }
    }

    /// Adds its tensors to a model file's.
    pub(super) fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        let lines = self.curves.iter().flat_map(|curve| [curve.slope, curve.offset]).collect();
        let curvatures = self.curves.iter().map(|curve| curve.curvature).collect();
        arrays.insert(LINES_TENSOR.into(), Array { shape: lines_shape(), values: lines });
        arrays.insert(CURVATURES_TENSOR.into(), Array { shape: SHAPE.into(), values: curvatures });
        arrays.insert(EVIDENCE_POWER_TENSOR.into(), Array::vector(vec![self.evidence_power]));
        if let Some(games) = self.largest_sample {
            arrays.insert(LARGEST_SAMPLE_TENSOR.into(), Array::vector(vec![games]));
        }
    }

    /// Takes its tensors out of a model file's. `None` if there is none.
    pub(super) fn load(arrays: &mut BTreeMap<String, Array>) -> Result<Option<Self>> {
        let Some(lines) = take(arrays, LINES_TENSOR, &lines_shape())? else { return Ok(None) };
        let curvatures = take(arrays, CURVATURES_TENSOR, &SHAPE)?.unwrap_or(vec![0.0; Condition::COUNT]);
        let (lines, _) = lines.as_chunks();
        let mut curves = Vec::new();
        for (&[slope, offset], curvature) in lines.iter().zip(curvatures) {
            curves.push(RatioCurve { offset, slope, curvature });
        }
        let largest_sample = take_number(arrays, LARGEST_SAMPLE_TENSOR)?;
        let evidence_power = take_number(arrays, EVIDENCE_POWER_TENSOR)?.unwrap_or(1.0);
        ensure!((0.0..=1.0).contains(&evidence_power), "{EVIDENCE_POWER_TENSOR} is {evidence_power}");
        Ok(Some(Self { curves, largest_sample, evidence_power }))
    }
}

/// A slope and an offset for each condition.
fn lines_shape() -> Vec<usize> {
    [&SHAPE[..], &[2]].concat()
}

/// Removes a tensor, which must have this shape.
fn take(arrays: &mut BTreeMap<String, Array>, name: &str, shape: &[usize]) -> Result<Option<Vec<f32>>> {
    let Some(array) = arrays.remove(name) else { return Ok(None) };
    ensure!(array.shape == shape, "{name} has the shape {:?}", array.shape);
    Ok(Some(array.values))
}

fn take_number(arrays: &mut BTreeMap<String, Array>, name: &str) -> Result<Option<f32>> {
    Ok(take(arrays, name, &[1])?.map(|values| values[0]))
}

impl LikelihoodRatios<'_> {
    /// The candidates' mean ratio is raised to this, to weigh them all against "nobody".
    ///
    /// The ratios say well which candidate it is, and overstate whether it is any of them: a typical stranger resembles
    /// many people at once, and a player who has changed resembles nobody.
    pub fn evidence_power(&self) -> f64 {
        self.calibration.evidence_power.into()
    }

    /// The logarithm of how much likelier `score` is from one player than from two.
    pub fn log_ratio(&self, score: f32, reference: SampleInfo) -> f64 {
        self.curve(reference).log_ratio(score).into()
    }

    /// For the scores against a reference that was made from this sample of games.
    pub fn curve(&self, reference: SampleInfo) -> RatioCurve {
        // The side with fewer games takes the query's place, so that the answer does not depend on who asks.
        if self.query.games <= reference.games {
            self.interpolate(self.query, reference)
        } else {
            self.interpolate(reference, self.query)
        }
    }

    /// Bilinear between the four curves around the two sample sizes.
    fn interpolate(&self, smaller: SampleInfo, larger: SampleInfo) -> RatioCurve {
        let larger_sizes = reference_sizes(larger.games, self.calibration.largest_sample);
        let mut sum = RatioCurve::default();
        for row in neighbouring_sizes(smaller.games) {
            for column in larger_sizes {
                let condition = Condition {
                    opening: self.opening,
                    query: SampleKind { clocks: smaller.clocks, size: row.size },
                    reference: SampleKind { clocks: larger.clocks, size: column.size },
                };
                sum.add_scaled(row.weight * column.weight, self.calibration.curves[condition.index()]);
            }
        }
        sum.clamped()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct WeightedSize {
    /// An index into [`SAMPLE_SIZES`].
    size: usize,
    weight: f32,
}

/// The two fitted sizes around so many games, weighted on a logarithmic scale. Beyond the largest, that one is used.
fn neighbouring_sizes(games: u32) -> [WeightedSize; 2] {
    let log4 = (games.max(1) as f32).log2() / 2.0;
    let position = log4.min((SIZES - 1) as f32);
    let below = (position as usize).min(SIZES - 2);
    let fraction = position - below as f32;
    [WeightedSize { size: below, weight: 1.0 - fraction }, WeightedSize { size: below + 1, weight: fraction }]
}

/// The same for a reference. The last fit stands for `largest_sample` games, and its trend goes on for a while.
fn reference_sizes(games: u32, largest_sample: Option<f32>) -> [WeightedSize; 2] {
    let below = SAMPLE_SIZES[SIZES - 2] as f32;
    match largest_sample {
        Some(largest) if games as f32 > below && largest > below => {
            let steps = (games.min(MAX_GAMES) as f32 / below).log(largest / below);
            let weight = steps.min(1.0 + MAX_EXTRAPOLATION);
            [WeightedSize { size: SIZES - 2, weight: 1.0 - weight }, WeightedSize { size: SIZES - 1, weight }]
        }
        _ => neighbouring_sizes(games),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weighted(size: usize, weight: f32) -> WeightedSize {
        WeightedSize { size, weight }
    }

    #[test]
    fn sizes_are_interpolated_and_held_at_the_ends() {
        assert_eq!(neighbouring_sizes(1), [weighted(0, 1.0), weighted(1, 0.0)]);
        assert_eq!(neighbouring_sizes(8), [weighted(1, 0.5), weighted(2, 0.5)]);
        assert_eq!(neighbouring_sizes(500), [weighted(2, 0.0), weighted(3, 1.0)]);
    }

    #[test]
    fn a_reference_is_placed_by_the_games_that_the_last_fit_really_had() {
        assert_eq!(reference_sizes(32, Some(32.0)), [weighted(2, 0.0), weighted(3, 1.0)]);
        assert_eq!(reference_sizes(500, Some(32.0)), [weighted(2, -1.0), weighted(3, 2.0)]);
        assert_eq!(reference_sizes(500, Some(64.0)), reference_sizes(MAX_GAMES, Some(64.0)));
        for (games, largest_sample) in [(8, Some(32.0)), (32, Some(16.0)), (32, None)] {
            assert_eq!(reference_sizes(games, largest_sample), neighbouring_sizes(games));
        }
    }

    #[test]
    fn every_condition_is_looked_up_where_it_was_fitted() {
        for index in 0..Condition::COUNT {
            assert_eq!(Condition::at(index).index(), index);
        }
    }
}
