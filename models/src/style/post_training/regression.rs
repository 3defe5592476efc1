//! Multinomial logistic regression: the linear function of some scores that best serves as a log likelihood ratio.

use nalgebra::{SMatrix, SVector};

/// Weak, and there to keep the fit finite when every player is told apart.
const L2_PENALTY: f64 = 1e-3;
/// The weight of the questions to which "nobody" may be the answer, beside 1 for that of which candidate it is.
///
/// Some strangers resemble many people at once. With more weight, the slopes flatten to allow for them, and every answer
/// is then too timid. So these questions decide the offset, and little else.
const OPEN_SET_WEIGHT: f64 = 0.1;
const MAX_ITERATIONS: usize = 60;
/// Fitting stops when a step is expected to lower the loss by less than this.
const TOLERANCE: f64 = 1e-3;

/// A slope for each of `N - 1` kinds of score, and last an offset.
///
/// They best predict the right answers when each query is asked three times: which of the candidates it is; the
/// same, where it may be nobody; and that again without its player among them.
/// Each kind of score is (players, players), with the right answers on the diagonal.
pub fn fit<const N: usize>(scores: &[Vec<f32>], players: usize) -> [f32; N] {
    let scores = Scores { kinds: scores, players };
    let mut coefficients = SVector::zeros();
    let mut loss = Loss::<N>::at(coefficients, scores);
    // Newton's method on a convex loss. A step that overshoots is halved.
    let mut step_size = 1.0;
    for _ in 0..MAX_ITERATIONS {
        let step = loss.hessian.try_inverse().unwrap_or(SMatrix::zeros()) * loss.gradient;
        if step_size * step.dot(&loss.gradient) < TOLERANCE {
            break;
        }
        let candidate = coefficients - step_size * step;
        let candidate_loss = Loss::at(candidate, scores);
        if candidate_loss.value.is_finite() && candidate_loss.value < loss.value {
            coefficients = candidate;
            loss = candidate_loss;
            step_size = 1.0;
        } else {
            step_size /= 2.0;
        }
    }
    std::array::from_fn(|index| coefficients[index] as f32)
}

#[derive(Clone, Copy)]
struct Scores<'a> {
    /// Each is (queries, candidates).
    kinds: &'a [Vec<f32>],
    players: usize,
}

impl Scores<'_> {
    /// The regression's inputs for one pair: each kind of score, and then a 1 for the offset.
    #[inline]
    fn inputs<const N: usize>(self, query: usize, candidate: usize) -> SVector<f64, N> {
        SVector::from_fn(|kind, _| match self.kinds.get(kind) {
            Some(scores) => scores[query * self.players + candidate].into(),
            None => 1.0,
        })
    }
}

/// The cross-entropy of the right answers, and its derivatives.
struct Loss<const N: usize> {
    value: f64,
    gradient: SVector<f64, N>,
    hessian: SMatrix<f64, N, N>,
}

impl<const N: usize> Loss<N> {
    fn at(coefficients: SVector<f64, N>, scores: Scores<'_>) -> Self {
        let mut loss = Self {
            value: L2_PENALTY * coefficients.norm_squared() / 2.0,
            gradient: L2_PENALTY * coefficients,
            hessian: L2_PENALTY * SMatrix::identity(),
        };
        for query in 0..scores.players {
            let mut impostors = SMatrix::zeros();
            for candidate in 0..scores.players {
                if candidate != query {
                    impostors += weighted_moments(&coefficients, scores.inputs(query, candidate));
                }
            }
            let right_answer = scores.inputs(query, query);
            let everyone = impostors + weighted_moments(&coefficients, right_answer);
            loss.value -= (1.0 + OPEN_SET_WEIGHT) * coefficients.dot(&right_answer);
            loss.gradient -= (1.0 + OPEN_SET_WEIGHT) * right_answer;
            // The answer "nobody" has a likelihood ratio of 1, and the prior of all the candidates together.
            let candidates = scores.players as f64;
            loss.add_log_partition(1.0, everyone, 0.0);
            loss.add_log_partition(OPEN_SET_WEIGHT, everyone, candidates);
            loss.add_log_partition(OPEN_SET_WEIGHT, impostors, candidates - 1.0);
        }
        loss
    }

    /// Adds the logarithm of a softmax's denominator, given the sum of its candidates' [`weighted_moments`] and the term
    /// for "nobody".
    fn add_log_partition(&mut self, weight: f64, moments: SMatrix<f64, N, N>, nobody: f64) {
        let partition = moments[(N - 1, N - 1)] + nobody;
        let mean = moments.column(N - 1) / partition;
        self.value += weight * partition.ln();
        self.gradient += weight * mean;
        self.hessian += weight * (moments / partition - mean * mean.transpose());
    }
}

/// A candidate's likelihood ratio times the outer product of its inputs. As the last input is 1, the last column has
/// the first moments, and the corner has the ratio itself.
#[inline]
fn weighted_moments<const N: usize>(
    coefficients: &SVector<f64, N>,
    inputs: SVector<f64, N>,
) -> SMatrix<f64, N, N> {
    coefficients.dot(&inputs).exp() * inputs * inputs.transpose()
}

#[cfg(test)]
mod tests {
    use chessprint_store::Seed;
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;

    /// (players, players), with `value` on the diagonal and zeros elsewhere.
    fn diagonal(players: usize, value: f32) -> Vec<f32> {
        (0..players * players).map(|at| if at / players == at % players { value } else { 0.0 }).collect()
    }

    /// For normal scores with means 0 and m and deviation d, the log ratio is (m s - m² / 2) / d². Those of
    /// independent scores add up.
    #[test]
    fn finds_the_likelihood_ratio_of_normal_scores() {
        let players = 1000;
        let mut rng = Seed(0).rng();
        let mut scores = [diagonal(players, 0.3), diagonal(players, 0.1)];
        for score in scores.iter_mut().flatten() {
            *score += 0.1 * rng.sample::<f32, _>(StandardNormal);
        }
        let [strong, weak, offset] = fit(&scores, players);
        assert!((strong - 30.0).abs() < 1.5, "{strong}");
        assert!((weak - 10.0).abs() < 1.5, "{weak}");
        assert!((offset + 5.0).abs() < 0.4, "{offset}");
    }

    #[test]
    fn perfect_scores_give_a_finite_slope() {
        let [slope, offset] = fit(&[diagonal(20, 1.0)], 20);
        assert!(slope + offset > 5.0, "{slope} {offset}");
        assert!(offset < -3.0, "{offset}");
        assert!(slope < 100.0, "{slope}");
    }

    #[test]
    fn useless_scores_give_a_ratio_of_one() {
        let [slope, offset] = fit(&[vec![0.5; 400]], 20);
        assert!((0.5 * slope + offset).abs() < 0.05, "{slope} {offset}");
    }
}
