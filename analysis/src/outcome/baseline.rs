//! Forecasts that never see the board.

use chessprint_games::{Header, Side};
use chessprint_models::outcome::OutcomeProbabilities;
use chessprint_nn::simd::softmax;

/// Steps of full-batch gradient descent, at a learning rate of 1.
const STEPS: usize = 300;
const FEATURES: usize = 4;
const CLASSES: usize = 3;

// These bring the features to about unit size.
const GAP_SCALE: f32 = 300.0;
const MAX_SCALED_GAP: f32 = 3.0;
const RATING_CENTRE: f32 = 2200.0;
const RATING_SCALE: f32 = 500.0;

/// The share of each result, and a logistic regression on the ratings.
pub struct Baseline {
    /// With add-one smoothing.
    pub shares: OutcomeProbabilities,
    weights: [[f32; FEATURES]; CLASSES],
}

struct Example<'a> {
    header: &'a Header,
    class: usize,
}

/// A bias, the gap in rating, its size, and the mean rating. If a rating is unknown there is only the bias.
fn features(header: &Header) -> [f32; FEATURES] {
    if header.ratings.contains(&0) {
        return [1.0, 0.0, 0.0, 0.0];
    }
    let [white, black] = header.ratings.map(f32::from);
    let gap = ((white - black) / GAP_SCALE).clamp(-MAX_SCALED_GAP, MAX_SCALED_GAP);
    [1.0, gap, gap.abs(), (white.midpoint(black) - RATING_CENTRE) / RATING_SCALE]
}

impl Baseline {
    /// More games than this would fit it no better.
    pub const MAX_GAMES: usize = 50_000;

    pub fn fit(games: &[Header]) -> Self {
        let mut examples = Vec::new();
        for header in games {
            if let Some(class) = header.class_for(Side::White) {
                examples.push(Example { header, class: class as usize });
            }
        }
        let shares = std::array::from_fn(|class| {
            let count = examples.iter().filter(|example| example.class == class).count();
            (count as f32 + 1.0) / (examples.len() + CLASSES) as f32
        });
        let mut baseline = Self { shares, weights: Default::default() };
        for _ in 0..STEPS {
            baseline.descend(&examples);
        }
        baseline
    }

    /// One step down the gradient of the mean cross-entropy.
    fn descend(&mut self, examples: &[Example<'_>]) {
        let mut next = self.weights;
        for example in examples {
            let probabilities = self.by_ratings(example.header);
            let features = features(example.header);
            for (class, weights) in next.iter_mut().enumerate() {
                let error =
                    (probabilities[class] - f32::from(class == example.class)) / examples.len() as f32;
                for (weight, feature) in weights.iter_mut().zip(features) {
                    *weight -= error * feature;
                }
            }
        }
        self.weights = next;
    }

    /// The regression's forecast.
    pub fn by_ratings(&self, header: &Header) -> OutcomeProbabilities {
        let features = features(header);
        let mut forecast = self
            .weights
            .map(|weights| weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum());
        softmax(&mut forecast);
        forecast
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn game(ratings: [u16; 2], white_half_points: u32) -> Header {
        Header { ratings, white_half_points, ..Header::UNKNOWN }
    }

    #[test]
    fn the_regression_finds_each_gaps_shares() {
        let white_stronger = [2, 2, 1, 0].map(|points| game([2350, 2050], points));
        let black_stronger = [0, 0, 1, 2].map(|points| game([2050, 2350], points));
        let forecast =
            Baseline::fit(&[white_stronger, black_stronger].concat()).by_ratings(&white_stronger[0]);
        for (found, expected) in forecast.iter().zip([0.5, 0.25, 0.25]) {
            assert!((found - expected).abs() < 0.01, "{forecast:?}");
        }
    }
}
