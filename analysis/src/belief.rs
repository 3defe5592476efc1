//! From likelihood ratios to probabilities, by Bayes's rule.

use chessprint_models::{Opening, StyleModel};
use chessprint_nn::simd::dot;
use serde::Serialize;

use crate::Profile;

/// Sums of ratios stay finite below the exponential of this.
const LARGEST: f64 = 500.0;

pub fn ratio(log_ratio: f64) -> f64 {
    log_ratio.min(LARGEST).exp()
}

/// What a query's scores say of some candidates together. Beforehand each is as likely as any other.
#[derive(Clone, Copy, Default)]
pub struct Belief {
    candidates: usize,
    sum: f64,
    /// The highest ratio.
    pub best: f64,
}

impl Belief {
    /// In one candidate.
    pub fn of(ratio: f64) -> Self {
        Self { candidates: 1, sum: ratio, best: ratio }
    }

    /// In the candidates of both.
    pub fn and(self, other: Self) -> Self {
        Self {
            candidates: self.candidates + other.candidates,
            sum: self.sum + other.sum,
            best: self.best.max(other.best),
        }
    }

    /// That it is the candidate with this ratio. `prior` is the chance beforehand that it is any of them.
    pub fn probability(self, ratio: f64, prior: f64) -> f64 {
        ratio / (self.sum + self.weight_of_nobody(prior))
    }

    /// That it is none of them.
    pub fn nobody(self, prior: f64) -> f64 {
        self.probability(self.weight_of_nobody(prior), prior)
    }

    /// Whether the likeliest candidate is likelier than nobody.
    pub fn names_someone(self, prior: f64) -> bool {
        self.best > self.weight_of_nobody(prior)
    }

    fn weight_of_nobody(self, prior: f64) -> f64 {
        self.candidates.max(1) as f64 * (1.0 - prior) / prior
    }
}

/// Whether two sets of games are one player's.
#[derive(Serialize)]
pub struct Verification {
    /// The cosine of the two vectors.
    pub score: f32,
    /// That they are. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// The games that are in both sets.
    pub shared_games: usize,
}

impl Verification {
    /// On two profiles that `model` made with so many first moves ignored.
    pub fn on([first, second]: &[Profile; 2], model: &StyleModel, skip_moves: u32, prior: f64) -> Self {
        let score = dot(&first.player_embedding.vector, &second.player_embedding.vector);
        let odds = model.odds(first.player_embedding.evidence, Opening::after_skipping(skip_moves));
        let ratio = odds.map(|odds| ratio(odds.log_ratio(score, second.player_embedding.evidence)));
        let marks: foldhash::HashSet<_> = second.marks.iter().collect();
        Self {
            score,
            probability: ratio.map(|ratio| Belief::of(ratio).probability(ratio, prior)),
            shared_games: first.marks.iter().filter(|mark| marks.contains(mark)).count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_a_case_worked_by_hand() {
        // Beforehand each of the two has 0.1 and nobody 0.8. Afterwards they stand as 1.0 to 0.2 to 0.8.
        let belief = Belief::of(10.0).and(Belief::of(2.0));
        let found = [belief.probability(10.0, 0.2), belief.probability(2.0, 0.2), belief.nobody(0.2)];
        assert_eq!(found.map(|probability| (100.0 * probability).round()), [50.0, 10.0, 40.0]);
        assert!(belief.names_someone(0.2) && !belief.names_someone(0.1));
    }
}
