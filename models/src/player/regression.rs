//! The linear function of some scores that best serves as a log likelihood ratio.

use nalgebra::{SMatrix, SVector};

/// A weak pull toward zero, which keeps the fit finite when every player is told apart.
const PULL: f64 = 1e-3;

/// A slope for each kind of score, and last an offset. They best predict the answers when each query is asked once
/// with its player among the candidates and once without. Each of the `N - 1` kinds is (players, players), with the
/// right answers on the diagonal.
pub fn fit<const N: usize>(scores: &[Vec<f32>], players: usize) -> [f32; N] {
    let (mut line, mut best) = (SVector::zeros(), Loss::<N>::at(SVector::zeros(), scores, players));
    // Newton's method on a convex loss. A step that overshoots is halved.
    let mut stride = 1.0;
    for _ in 0..60 {
        let step = best.curvature.try_inverse().unwrap_or(SMatrix::zeros()) * best.gradient;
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
    std::array::from_fn(|at| line[at] as f32)
}

/// The cross-entropy of the answers, and its derivatives.
struct Loss<const N: usize> {
    value: f64,
    gradient: SVector<f64, N>,
    curvature: SMatrix<f64, N, N>,
}

impl<const N: usize> Loss<N> {
    fn at(line: SVector<f64, N>, scores: &[Vec<f32>], players: usize) -> Self {
        let mut loss = Self {
            value: PULL * line.norm_squared() / 2.0,
            gradient: PULL * line,
            curvature: PULL * SMatrix::identity(),
        };
        for player in 0..players {
            let inputs = |other: usize| {
                SVector::<f64, N>::from_fn(|kind, _| {
                    scores.get(kind).map_or(1.0, |scores| scores[player * players + other].into())
                })
            };
            // Over some candidates, the sum of each one's likelihood ratio times the outer square of its inputs. As the
            // last input is 1, the last column has the first moments, and the corner the plain sum.
            let moments = |other: usize| {
                let inputs = inputs(other);
                line.dot(&inputs).exp() * inputs * inputs.transpose()
            };
            let others = (0..players)
                .filter(|&other| other != player)
                .map(moments)
                .fold(SMatrix::zeros(), |sum, term| sum + term);
            loss.value -= line.dot(&inputs(player));
            loss.gradient -= inputs(player);
            // "Nobody" has a ratio of 1, and is as likely beforehand as all the candidates together.
            for (sums, candidates) in [(others, players - 1), (others + moments(player), players)] {
                let total = sums[(N - 1, N - 1)] + candidates as f64;
                let mean = sums.column(N - 1) / total;
                loss.value += total.ln();
                loss.gradient += mean;
                loss.curvature += sums / total - mean * mean.transpose();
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

    /// For normal scores with means 0 and m and deviation d, the log ratio is (m s - m² / 2) / d². Those of
    /// independent scores add up.
    #[test]
    fn finds_the_likelihood_ratio_of_normal_scores() {
        let (players, mut rng) = (1000, Seed(0).rng());
        let scores = [0.3, 0.1].map(|mean| {
            let score = |at: usize| {
                0.1 * rng.sample::<f32, _>(StandardNormal)
                    + if at / players == at % players { mean } else { 0.0 }
            };
            (0..players * players).map(score).collect()
        });
        let [strong, weak, offset] = fit(&scores, players);
        assert!(
            (strong - 30.0).abs() < 1.5 && (weak - 10.0).abs() < 1.5 && (offset + 5.0).abs() < 0.4,
            "{strong} {weak} {offset}"
        );
    }

    #[test]
    fn perfect_and_useless_scores_give_finite_lines() {
        let [slope, offset] = fit(&[(0..400).map(|at| (at / 20 == at % 20).into()).collect()], 20);
        assert!(slope + offset > 5.0 && offset < -3.0 && slope < 100.0, "{slope} {offset}");
        let [slope, offset] = fit(&[vec![0.5; 400]], 20);
        assert!((0.5 * slope + offset).abs() < 0.05, "{slope} {offset}");
    }
}
