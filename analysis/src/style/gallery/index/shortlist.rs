//! One query's pass over an index.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
};

use anyhow::{Context, Result};
use chessprint_models::{LikelihoodRatios, SampleInfo};
use chessprint_nn::{simd::dot, vectorised};
use rayon::prelude::*;

use super::Index;
use crate::style::posterior::Posterior;

/// So many of the players with the highest estimated likelihood ratios are scored exactly.
const LIKELIEST: usize = 256;
/// So is anyone whose estimated score is within this many standard deviations of the last match's exact one...
const MARGIN_DEVIATIONS: f32 = 4.0;
/// ...but at most so many besides the matches, best first.
const MAX_NEAREST: usize = 2048;
/// Players in one task of a sum over them all.
const TASK_PLAYERS: usize = 1 << 14;
/// The exponential of this is finite in f32.
const MAX_ESTIMATED_LOG_RATIO: f32 = 80.0;

/// A player with their exact score.
pub struct Scored<'a> {
    /// Their row in their file, or their number in an index.
    pub row: usize,
    pub name: &'a str,
    pub sample: SampleInfo,
    pub score: f32,
}

/// What an index finds for one query.
pub struct Shortlist<'a> {
    /// In the gallery's order, each with the hashes of their games.
    pub scored: Vec<(Scored<'a>, Vec<u64>)>,
    /// Everyone else, by their estimates.
    pub rest: Posterior,
}

impl Index {
    /// Finds the `count` nearest to a query's vector, and with a `calibration` also the likeliest.
    pub fn shortlist(
        &self,
        vector: &[f32],
        count: usize,
        calibration: Option<&LikelihoodRatios<'_>>,
    ) -> Result<Shortlist<'_>> {
        let estimates = self.estimate_scores(vector);
        let (nearest, mut log_ratios) = rayon::join(
            || highest(&estimates, count.saturating_add(MAX_NEAREST)),
            || {
                calibration
                    .map(|calibration| self.estimate_log_ratios(&estimates, calibration))
                    .unwrap_or_default()
            },
        );
        let mut players = highest(&log_ratios, LIKELIEST);
        players.extend(nearest.iter().take(count.saturating_mul(2)));
        players.sort_unstable();
        players.dedup();
        let mut scored = self.score_exactly(&players, vector)?;

        let mut scores: Vec<_> = scored.iter().map(|(player, _)| player.score).collect();
        scores.sort_unstable_by(|a, b| b.total_cmp(a));
        let last_match = scores.get(count - 1).copied().unwrap_or(f32::NEG_INFINITY);
        let threshold = last_match - MARGIN_DEVIATIONS * self.quantiser.error();
        let mut rivals: Vec<_> =
            nearest.into_iter().take_while(|&player| estimates[player] >= threshold).collect();
        rivals.retain(|player| players.binary_search(player).is_err());
        scored.extend(self.score_exactly(&rivals, vector)?);
        scored.sort_unstable_by_key(|(player, _)| player.row);

        for (player, _) in &scored {
            if let Some(log_ratio) = log_ratios.get_mut(player.row) {
                *log_ratio = f32::NEG_INFINITY;
            }
        }
        let rest = Posterior::unlisted(estimates.len() - scored.len(), sum_of_exponentials(&log_ratios));
        Ok(Shortlist { scored, rest })
    }

    /// For every player.
    fn estimate_scores(&self, vector: &[f32]) -> Vec<f32> {
        let query = self.quantiser.query(vector);
        let mut estimates = vec![0.0; self.sample_of.len()];
        let mut unfilled = &mut estimates[..];
        let by_part: Vec<_> =
            self.parts.iter().filter_map(|part| unfilled.split_off_mut(..part.index.row_count())).collect();
        by_part.into_par_iter().zip(&self.parts).for_each(|(estimates, part)| {
            vectorised!(part.index.estimate(&query, self.quantiser.words(), estimates));
        });
        estimates
    }

    /// For every player, the logarithm of an estimate of their likelihood ratio.
    fn estimate_log_ratios(&self, estimates: &[f32], calibration: &LikelihoodRatios<'_>) -> Vec<f32> {
        let curves: Vec<_> = self.samples.iter().map(|&sample| calibration.curve(sample)).collect();
        let error = self.quantiser.error();
        let log_ratio = |(&estimate, &sample): (&f32, &u32)| {
            let curve = curves[sample as usize];
            // Normal noise in a logarithm raises the mean of its exponential by this much.
            let bias = (curve.slope_at(estimate) * error).powi(2) / 2.0;
            curve.log_ratio(estimate) - bias
        };
        estimates.iter().zip(&self.sample_of).map(log_ratio).collect()
    }

    /// Each with the hashes of their games.
    fn score_exactly(&self, players: &[usize], vector: &[f32]) -> Result<Vec<(Scored<'_>, Vec<u64>)>> {
        let score = |&player: &usize| {
            let (part, row) = self.locate(player);
            let stored = part.index.read_row(&part.profiles, row, self.store.width);
            let stored = stored.with_context(|| self.store.unreadable(&part.name))?;
            let sample = self.samples[self.sample_of[player] as usize];
            let score = dot(vector, &stored.vector);
            Ok((Scored { row: player, name: part.index.names.value(row), sample, score }, stored.marks))
        };
        players.par_iter().map(score).collect()
    }
}

/// A value and its index. Of equal values, the earlier is the greater.
#[derive(PartialEq)]
struct Ranked {
    value: f32,
    index: usize,
}

impl Eq for Ranked {}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.value.total_cmp(&other.value).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The indices of the `count` highest values, highest first.
fn highest(values: &[f32], count: usize) -> Vec<usize> {
    let mut best = BinaryHeap::new();
    let mut floor = f32::NEG_INFINITY;
    for (index, &value) in values.iter().enumerate() {
        if value > floor {
            best.push(Reverse(Ranked { value, index }));
            if best.len() > count
                && let Some(Reverse(lowest)) = best.pop()
            {
                floor = lowest.value;
            }
        }
    }
    best.into_sorted_vec().into_iter().map(|Reverse(ranked)| ranked.index).collect()
}

/// In one order, whatever the number of threads.
fn sum_of_exponentials(logarithms: &[f32]) -> f64 {
    let sum_of_task =
        |task: &[f32]| task.iter().map(|log| f64::from(log.min(MAX_ESTIMATED_LOG_RATIO).exp())).sum();
    logarithms.par_chunks(TASK_PLAYERS).map(sum_of_task).collect::<Vec<f64>>().iter().sum()
}
