//! A weighted mean of several predictions' logits. Networks that err differently do better together than apart.

use chessprint_games::PackedMove;
use chessprint_nn::simd::softmax;

/// The sum so far, for one position.
pub struct Blend {
    logits: Vec<(PackedMove, f32)>,
}

fn logit(probability: f32) -> f32 {
    probability.max(f32::MIN_POSITIVE).ln()
}

impl Blend {
    /// Of one prediction, with a weight of 1.
    pub fn new(moves: &[(PackedMove, f32)]) -> Self {
        Self { logits: moves.iter().map(|&(played, probability)| (played, logit(probability))).collect() }
    }

    /// Multiplies the weight of all that it has.
    pub fn scale(&mut self, factor: f32) {
        for (_, sum) in &mut self.logits {
            *sum *= factor;
        }
    }

    /// `moves` has the same moves, in any order.
    pub fn add(&mut self, moves: &[(PackedMove, f32)], weight: f32) {
        for (played, sum) in &mut self.logits {
            if let Some(&(_, probability)) = moves.iter().find(|(other, _)| other == played) {
                *sum += weight * logit(probability);
            }
        }
    }

    /// Each move with its probability.
    pub fn finish(self) -> Vec<(PackedMove, f32)> {
        let (moves, mut values): (Vec<_>, Vec<_>) = self.logits.into_iter().unzip();
        if !values.is_empty() {
            softmax(&mut values);
        }
        moves.into_iter().zip(values).collect()
    }
}
