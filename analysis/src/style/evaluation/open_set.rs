//! Open-set identification, where the player may not be among the candidates. Each query is answered once with its
//! player there, and once without.

use super::{
    measured::Measured,
    ranking::{ByMethod, Method, RankedQuery, ScoreRow},
    statistics::equal_error_rate,
};
use crate::{
    report::style::{OpenSetRow, ReliabilityRow},
    style::posterior::{Posterior, Prior, likelihood_ratio},
};

/// Each query is paired with about this many other players, for the equal error rate.
const IMPOSTORS: usize = 64;
/// Of the reliability diagram.
const BINS: usize = 10;

/// What is kept of one query's scores.
#[derive(Default)]
pub struct OpenSetScores {
    /// Over the query's own player. `None` if the model has no calibration.
    own: Option<Posterior>,
    /// Over everyone else.
    others: Posterior,
    /// That of the calibration.
    evidence_power: f64,
    /// The scores against a sample of the others.
    impostors: ByMethod<Vec<f32>>,
}

/// A query's two answers.
struct Answers {
    with_player: Posterior,
    /// Whether the player is then the likeliest candidate.
    is_right: bool,
    without_player: Posterior,
    prior: Prior,
}

impl OpenSetScores {
    pub fn observe(&mut self, measured: Measured<'_>, row: &ScoreRow<'_>) {
        let calibration = measured.likelihood_ratios(row.sample);
        let impostor_stride = row.candidates.div_ceil(IMPOSTORS);
        for (index, candidate) in row.references.rows().zip(row.first_subject..) {
            let is_own = candidate == row.subject;
            if !is_own && (candidate + row.subject).is_multiple_of(impostor_stride) {
                for method in Method::BOTH {
                    self.impostors[method].push(row.scores[method][index]);
                }
            }
            let Some(calibration) = &calibration else { continue };
            let log_ratio = calibration.log_ratio(row.scores.model[index], row.references.sample_info(index));
            let posterior = Posterior::single(likelihood_ratio(log_ratio));
            if is_own {
                self.evidence_power = calibration.evidence_power();
                self.own = Some(posterior);
            } else {
                self.others = self.others.merge(posterior);
            }
        }
    }

    /// `None` if the model has no calibration.
    fn answers(&self, prior: f64) -> Option<Answers> {
        let own = self.own?;
        Some(Answers {
            with_player: own.merge(self.others),
            is_right: own.best_ratio > self.others.best_ratio,
            without_player: self.others,
            prior: Prior { probability: prior, evidence_power: self.evidence_power },
        })
    }
}

/// `None` without queries of this size, or without other players.
pub fn open_set_row(
    queries: &[&RankedQuery<OpenSetScores>],
    query_games: usize,
    prior: f64,
) -> Option<OpenSetRow> {
    let queries: Vec<_> = queries.iter().copied().filter(|query| query.games == query_games).collect();
    Some(OpenSetRow {
        query_games,
        equal_error_rate: equal_error_rate_of(Method::Model, &queries)?,
        baseline_equal_error_rate: equal_error_rate_of(Method::Baseline, &queries)?,
        named_rightly: share(&queries, prior, |answers| {
            answers.with_player.names_someone(answers.prior) && answers.is_right
        }),
        named_wrongly: share(&queries, prior, |answers| {
            answers.with_player.names_someone(answers.prior) && !answers.is_right
        }),
        strangers_refused: share(&queries, prior, |answers| {
            !answers.without_player.names_someone(answers.prior)
        }),
    })
}

fn equal_error_rate_of(method: Method, queries: &[&RankedQuery<OpenSetScores>]) -> Option<f64> {
    let genuine = queries.iter().map(|query| query.genuine[method]).collect();
    let impostor = queries.iter().flat_map(|query| &query.observed.impostors[method]).copied().collect();
    equal_error_rate(genuine, impostor)
}

/// The share of queries for whose answers `holds` is true. `None` if the model has no calibration.
fn share(
    queries: &[&RankedQuery<OpenSetScores>],
    prior: f64,
    holds: impl Fn(&Answers) -> bool,
) -> Option<f64> {
    let mut count = 0_usize;
    for query in queries {
        count += usize::from(holds(&query.observed.answers(prior)?));
    }
    Some(count as f64 / queries.len() as f64)
}

#[derive(Clone, Copy, Default)]
struct BinSums {
    answers: usize,
    weight: f64,
    weighted_probability: f64,
    weighted_right: f64,
}

/// How far the probabilities of the likeliest players can be trusted.
pub struct Reliability {
    /// Empty bins are left out.
    pub rows: Vec<ReliabilityRow>,
    /// The mean distance of a bin's probability from its share of right answers. `None` without probabilities.
    pub calibration_error: Option<f64>,
}

/// Over queries of every size.
pub fn reliability(queries: &[&RankedQuery<OpenSetScores>], prior: f64) -> Reliability {
    let mut bins = [BinSums::default(); BINS];
    for answers in queries.iter().filter_map(|query| query.observed.answers(prior)) {
        add_answer(&mut bins, answers.with_player.best_probability(answers.prior), answers.is_right, prior);
        add_answer(&mut bins, answers.without_player.best_probability(answers.prior), false, 1.0 - prior);
    }
    let rows = bins.iter().filter(|bin| bin.answers > 0).map(|bin| ReliabilityRow {
        answers: bin.answers,
        probability: bin.weighted_probability / bin.weight,
        right: bin.weighted_right / bin.weight,
    });
    let weight: f64 = bins.iter().map(|bin| bin.weight).sum();
    let distance: f64 = bins.iter().map(|bin| (bin.weighted_probability - bin.weighted_right).abs()).sum();
    Reliability { rows: rows.collect(), calibration_error: (weight > 0.0).then(|| distance / weight) }
}

fn add_answer(bins: &mut [BinSums; BINS], probability: f64, is_right: bool, weight: f64) {
    let bin = &mut bins[((probability * BINS as f64) as usize).min(BINS - 1)];
    bin.answers += 1;
    bin.weight += weight;
    bin.weighted_probability += weight * probability;
    bin.weighted_right += weight * f64::from(is_right);
}
