//! From likelihood ratios to probabilities, by Bayes's rule.

/// Sums of ratios stay finite below the exponential of this.
const MAX_LOG_RATIO: f64 = 500.0;

pub fn likelihood_ratio(log_ratio: f64) -> f64 {
    log_ratio.min(MAX_LOG_RATIO).exp()
}

/// How the candidates together are weighed against "nobody".
#[derive(Clone, Copy)]
pub struct Prior {
    /// That the player is any of the candidates. They share it equally.
    pub probability: f64,
    /// The calibration's [`evidence_power`](chessprint_models::LikelihoodRatios::evidence_power).
    pub evidence_power: f64,
}

/// What one query's likelihood ratios say of some candidates, and of "nobody among them".
#[derive(Clone, Copy, Default)]
pub struct Posterior {
    candidates: usize,
    ratio_sum: f64,
    pub best_ratio: f64,
}

impl Posterior {
    /// Over one candidate.
    pub fn single(ratio: f64) -> Self {
        Self { candidates: 1, ratio_sum: ratio, best_ratio: ratio }
    }

    /// Over so many candidates, none of whom is the likeliest, and whose ratios have this sum.
    pub fn unlisted(candidates: usize, ratio_sum: f64) -> Self {
        Self { candidates, ratio_sum, best_ratio: 0.0 }
    }

    /// Over the candidates of both.
    pub fn merge(self, other: Self) -> Self {
        Self {
            candidates: self.candidates + other.candidates,
            ratio_sum: self.ratio_sum + other.ratio_sum,
            best_ratio: self.best_ratio.max(other.best_ratio),
        }
    }

    /// That it is the candidate with this ratio.
    pub fn probability(self, ratio: f64, prior: Prior) -> f64 {
        ratio / (self.ratio_sum + self.nobody_weight(prior))
    }

    /// That it is the likeliest candidate.
    pub fn best_probability(self, prior: Prior) -> f64 {
        self.probability(self.best_ratio, prior)
    }

    /// That it is none of them.
    pub fn nobody_probability(self, prior: Prior) -> f64 {
        self.probability(self.nobody_weight(prior), prior)
    }

    /// Whether the likeliest candidate is likelier than nobody.
    pub fn names_someone(self, prior: Prior) -> bool {
        self.best_ratio > self.nobody_weight(prior)
    }

    /// What stands for nobody, beside the candidates' ratios.
    fn nobody_weight(self, prior: Prior) -> f64 {
        let candidates = self.candidates.max(1) as f64;
        let mean_ratio = (self.ratio_sum / candidates).max(f64::MIN_POSITIVE);
        let odds_of_nobody = (1.0 - prior.probability) / prior.probability;
        candidates * odds_of_nobody * mean_ratio.powf(1.0 - prior.evidence_power)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent(probability: f64) -> f64 {
        (100.0 * probability).round()
    }

    fn bayes(probability: f64) -> Prior {
        Prior { probability, evidence_power: 1.0 }
    }

    #[test]
    fn matches_a_case_worked_by_hand() {
        // Beforehand each of the two has 0.1 and nobody 0.8. Afterwards they stand as 1.0 to 0.2 to 0.8.
        let posterior = Posterior::single(10.0).merge(Posterior::single(2.0));
        assert_eq!(percent(posterior.probability(10.0, bayes(0.2))), 50.0);
        assert_eq!(percent(posterior.probability(2.0, bayes(0.2))), 10.0);
        assert_eq!(percent(posterior.nobody_probability(bayes(0.2))), 40.0);
        assert!(posterior.names_someone(bayes(0.2)));
        assert!(!posterior.names_someone(bayes(0.1)));
    }

    #[test]
    fn a_lower_power_doubts_that_it_is_anybody_and_not_who_it_is() {
        // The mean ratio is 16, and its root makes the odds 4 to 1.
        let posterior = Posterior::single(24.0).merge(Posterior::single(8.0));
        let prior = Prior { probability: 0.5, evidence_power: 0.5 };
        assert_eq!(percent(posterior.nobody_probability(prior)), 20.0);
        assert_eq!(percent(posterior.best_probability(prior)), 60.0);
        assert_eq!(percent(Posterior::default().nobody_probability(prior)), 100.0);
    }
}
