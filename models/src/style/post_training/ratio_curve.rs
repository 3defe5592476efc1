//! The log likelihood ratio as a function of the score, for one kind of comparison.

use super::regression;

/// `offset + slope x score + curvature x score²`, where a negative score has no square.
///
/// A player's own scores spread wider than strangers' do, so the curve steepens. A straight line is flattened by the few
/// players who have changed, and is then too timid about high scores.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RatioCurve {
    pub(super) offset: f32,
    pub(super) slope: f32,
    pub(super) curvature: f32,
}

impl RatioCurve {
    /// `scores` are (queries, references), with each player's own pair on the diagonal.
    pub(super) fn fit(scores: Vec<f32>, players: usize) -> Self {
        let squares = scores.iter().copied().map(positive_square).collect();
        let inputs = [scores, squares];
        let [slope, curvature, offset] = regression::fit(&inputs, players);
        if slope >= 0.0 && curvature >= 0.0 {
            return Self { offset, slope, curvature };
        }
        // That curve would fall somewhere.
        let [slope, offset] = regression::fit(&inputs[..1], players);
        Self { offset, slope, curvature: 0.0 }
    }

    /// The logarithm of how much likelier `score` is from one player than from two.
    pub fn log_ratio(self, score: f32) -> f32 {
        self.offset + self.slope * score + self.curvature * positive_square(score)
    }

    /// The derivative of [`log_ratio`](Self::log_ratio).
    pub fn slope_at(self, score: f32) -> f32 {
        self.slope + 2.0 * self.curvature * score.max(0.0)
    }

    pub(super) fn add_scaled(&mut self, weight: f32, other: Self) {
        self.offset += weight * other.offset;
        self.slope += weight * other.slope;
        self.curvature += weight * other.curvature;
    }

    /// Without the downward bend that extrapolating from two curves can give.
    pub(super) fn clamped(self) -> Self {
        Self { curvature: self.curvature.max(0.0), ..self }
    }
}

fn positive_square(score: f32) -> f32 {
    score.max(0.0).powi(2)
}

#[cfg(test)]
mod tests {
    use chessprint_store::Seed;
    use rand::Rng;
    use rand_distr::Normal;

    use super::*;

    const PLAYERS: usize = 600;

    /// Strangers' scores have a mean of 0 and a deviation of 0.05.
    fn fit_to(own_scores: Normal<f32>) -> RatioCurve {
        let strangers_scores = Normal::new(0.0, 0.05).unwrap();
        let mut rng = Seed(0).rng();
        let mut scores = Vec::new();
        for query in 0..PLAYERS {
            for reference in 0..PLAYERS {
                scores.push(rng.sample(if query == reference { own_scores } else { strangers_scores }));
            }
        }
        RatioCurve::fit(scores, PLAYERS)
    }

    /// The log ratio of these two normal densities is 150 s² + 15 s - 1.82.
    #[test]
    fn bends_where_own_scores_spread_wider() {
        let curve = fit_to(Normal::new(0.15, 0.1).unwrap());
        for (score, log_ratio) in [(0.0, -1.82), (0.1, 1.18), (0.2, 7.18)] {
            assert!((curve.log_ratio(score) - log_ratio).abs() < 0.5, "{curve:?} at {score}");
        }
        assert!((curve.slope_at(0.15) - 60.0).abs() < 6.0, "{curve:?}");
    }

    #[test]
    fn stays_straight_where_a_bend_would_make_it_fall() {
        let curve = fit_to(Normal::new(0.1, 0.02).unwrap());
        assert_eq!(curve.curvature, 0.0);
        assert!(curve.slope > 0.0);
    }
}
