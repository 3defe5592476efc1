//! Whether two sets of games are one player's.

use chessprint_models::{Opening, StyleModel};
use chessprint_nn::simd::dot;
use foldhash::HashSet;

use super::{
    posterior::{Posterior, Prior, likelihood_ratio},
    profile::Profile,
};

/// The answer to "is this the same person?".
pub struct Verification {
    /// The cosine of the two vectors.
    pub score: f32,
    /// That it is. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// The games that are in both sets.
    pub shared_games: usize,
}

impl Verification {
    /// Compares two profiles that `model` made with so many first moves ignored.
    pub fn new(first: &Profile, second: &Profile, model: &StyleModel, skip_moves: u32, prior: f64) -> Self {
        let score = dot(&first.player_embedding.vector, &second.player_embedding.vector);
        let calibration =
            model.likelihood_ratios(first.player_embedding.sample, Opening::after_skipping(skip_moves));
        let probability = calibration.map(|calibration| {
            let ratio = likelihood_ratio(calibration.log_ratio(score, second.player_embedding.sample));
            let prior = Prior { probability: prior, evidence_power: calibration.evidence_power() };
            Posterior::single(ratio).probability(ratio, prior)
        });
        let second_games: HashSet<_> = second.game_hashes.iter().collect();
        let shared_games = first.game_hashes.iter().filter(|hash| second_games.contains(hash)).count();
        Self { score, probability, shared_games }
    }
}
