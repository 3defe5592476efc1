//! Forecasts that never see the board.

use chessprint_games::{Header, Side};
use chessprint_models::outcome::OutcomeProbabilities;
use chessprint_nn::simd::softmax;

/// The games that are fitted on, and the rounds of descent.
const GAMES: usize = 50_000;
const ROUNDS: usize = 300;
const INPUTS: usize = 4;

/// The share of each result, and a logistic regression on the ratings.
pub struct Baseline {
    pub shares: OutcomeProbabilities,
    weights: [[f32; INPUTS]; 3],
}

/// One, the gap in rating, its size, and the mean rating.
fn inputs(header: &Header) -> [f32; INPUTS] {
    let [white, black] = header.ratings.map(f32::from);
    let gap = ((white - black) / 300.0).clamp(-3.0, 3.0);
    if header.ratings.contains(&0) {
        [1.0, 0.0, 0.0, 0.0]
    } else {
        [1.0, gap, gap.abs(), (white.midpoint(black) - 2200.0) / 500.0]
    }
}

impl Baseline {
    pub fn fit(games: &[Header]) -> Self {
        let games: Vec<_> = games
            .iter()
            .take(GAMES)
            .filter_map(|game| Some((game, game.class_for(Side::White)? as usize)))
            .collect();
        let count = |class| games.iter().filter(|game| game.1 == class).count() as f32;
        let shares = [0, 1, 2].map(|class| (count(class) + 1.0) / (games.len() + 3) as f32);
        let mut baseline = Self { shares, weights: Default::default() };
        for _ in 0..ROUNDS {
            let mut next = baseline.weights;
            for &(game, result) in &games {
                for (class, (weights, chance)) in next.iter_mut().zip(baseline.by_ratings(game)).enumerate() {
                    let error = (chance - f32::from(class == result)) / games.len() as f32;
                    weights.iter_mut().zip(inputs(game)).for_each(|(weight, input)| *weight -= error * input);
                }
            }
            baseline.weights = next;
        }
        baseline
    }

    pub fn by_ratings(&self, header: &Header) -> OutcomeProbabilities {
        let mut chances = self
            .weights
            .map(|weights| weights.iter().zip(inputs(header)).map(|(weight, input)| weight * input).sum());
        softmax(&mut chances);
        chances
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_regression_finds_each_gaps_shares() {
        let game = |ratings, white_half_points| Header { ratings, white_half_points, ..Header::UNKNOWN };
        let games = [
            [2, 2, 1, 0].map(|points| game([2350, 2050], points)),
            [0, 0, 1, 2].map(|points| game([2050, 2350], points)),
        ];
        let found = Baseline::fit(games.as_flattened()).by_ratings(&games[0][0]);
        assert!(
            found.iter().zip([0.5, 0.25, 0.25]).all(|(found, expected)| (found - expected).abs() < 0.01),
            "{found:?}"
        );
    }
}
