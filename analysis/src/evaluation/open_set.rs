//! When the player may not be among the candidates: each query is asked once with its player there, and once without.

use chessprint_models::{Opening, StyleModel};
use serde::{Deserialize, Serialize};

use super::{
    ranking::{Row, Standing},
    statistics::equal_error_rate,
};
use crate::belief::{self, Belief};

/// Each query is paired with about this many other players, for the equal error rate.
const IMPOSTORS: usize = 64;
const BINS: usize = 10;

/// The figures for one size of query. Those from probabilities are `None` if the model has no calibration.
#[derive(Serialize, Deserialize)]
pub struct OpenSet {
    /// The games in each query.
    pub query_games: usize,
    /// For "is this the same person?", between a query and a reference.
    pub equal_error_rate: f64,
    /// By counts of the first five moves, with no model.
    pub baseline_equal_error_rate: f64,
    /// With the player among the candidates: how often they are named...
    pub named_rightly: Option<f64>,
    /// ...and how often someone else is. Otherwise the answer is "nobody".
    pub named_wrongly: Option<f64>,
    /// Without them: how often the answer is "nobody".
    pub strangers_refused: Option<f64>,
}

/// The answers whose likeliest player was given a probability in one tenth of the range.
#[derive(Serialize, Deserialize)]
pub struct Reliability {
    /// How many they are.
    pub answers: usize,
    /// Their mean.
    pub probability: f64,
    /// The share in which that player was the right one. An answer counts by the prior chance of its case.
    pub right: f64,
}

/// What one query's scores leave to be believed.
#[derive(Default)]
pub struct Doubts {
    /// `None` if the model has no calibration.
    own: Option<Belief>,
    others: Belief,
    /// By the model and by the baseline.
    impostors: [Vec<f32>; 2],
}

impl Doubts {
    pub fn note(&mut self, model: &StyleModel, row: &Row<'_>) {
        let (odds, stride) = (model.odds(row.evidence, Opening::Seen), row.candidates.div_ceil(IMPOSTORS));
        for (at, other) in row.references.rows().zip(row.first..) {
            if other != row.subject && (other + row.subject).is_multiple_of(stride) {
                (0..2).for_each(|method| self.impostors[method].push(row.scores[method][at]));
            }
            let Some(odds) = &odds else { continue };
            let belief =
                Belief::of(belief::ratio(odds.log_ratio(row.scores[0][at], row.references.evidence(at))));
            if other == row.subject {
                self.own = Some(belief);
            } else {
                self.others = self.others.and(belief);
            }
        }
    }

    /// With the player among the candidates: the belief, and whether they are the likeliest.
    fn enrolled(&self) -> Option<(Belief, bool)> {
        self.own.map(|own| (own.and(self.others), own.best > self.others.best))
    }
}

impl OpenSet {
    /// `None` without queries of this size, or without other players.
    pub(super) fn of(standings: &[&Standing<Doubts>], size: usize, prior: f64) -> Option<Self> {
        let asked = || standings.iter().filter(|standing| standing.size == size);
        let rate = |method: usize| {
            let impostors = asked().flat_map(|standing| &standing.notes.impostors[method]).copied().collect();
            equal_error_rate(asked().map(|standing| standing.own[method]).collect(), impostors)
        };
        let share = |holds: &dyn Fn(&Doubts, Belief, bool) -> bool| {
            let each = asked().map(|Standing { notes, .. }| {
                notes.enrolled().map(|(all, is_right)| holds(notes, all, is_right))
            });
            Some(each.map(|holds| holds.map(f64::from)).sum::<Option<f64>>()? / asked().count() as f64)
        };
        Some(Self {
            query_games: size,
            equal_error_rate: rate(0)?,
            baseline_equal_error_rate: rate(1)?,
            named_rightly: share(&|_, all, is_right| all.names_someone(prior) && is_right),
            named_wrongly: share(&|_, all, is_right| all.names_someone(prior) && !is_right),
            strangers_refused: share(&|doubts, _, _| !doubts.others.names_someone(prior)),
        })
    }
}

impl Reliability {
    /// Over queries of every size. Empty bins are left out.
    pub(super) fn of(standings: &[&Standing<Doubts>], prior: f64) -> Vec<Self> {
        // Each bin's answers, and its sums of weights, weighted probabilities and weighted hits.
        let mut bins = [(0, 0.0, 0.0, 0.0); BINS];
        for Standing { notes, .. } in standings {
            let Some((all, is_right)) = notes.enrolled() else { continue };
            for (belief, is_right, weight) in [(all, is_right, prior), (notes.others, false, 1.0 - prior)] {
                let probability = belief.probability(belief.best, prior);
                let bin = &mut bins[((probability * BINS as f64) as usize).min(BINS - 1)];
                *bin = (
                    bin.0 + 1,
                    bin.1 + weight,
                    bin.2 + weight * probability,
                    bin.3 + weight * f64::from(is_right),
                );
            }
        }
        let mean = |(answers, weight, stated, right)| Self {
            answers,
            probability: stated / weight,
            right: right / weight,
        };
        bins.into_iter().filter(|bin| bin.0 > 0).map(mean).collect()
    }
}
