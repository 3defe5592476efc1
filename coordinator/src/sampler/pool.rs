//! Weighted sampling of players, without replacement.

use std::ops::Range;

use rand::{Rng, distr::weighted::WeightedIndex};

/// A player, and which of their games may be drawn.
#[derive(Clone, PartialEq)]
pub struct PlayerGames {
    pub player: u32,
    /// Positions in the player's games, which are in the order of time.
    pub ordinals: Range<u32>,
}

pub struct PlayerPool {
    players: Vec<PlayerGames>,
    weights: WeightedIndex<usize>,
}

impl PlayerPool {
    /// A player's weight is their number of games, up to `max_weight`. `None` if nobody has any.
    pub fn new(mut players: Vec<PlayerGames>, max_weight: usize) -> Option<Self> {
        players.retain(|player| !player.ordinals.is_empty());
        let weights =
            WeightedIndex::new(players.iter().map(|player| player.ordinals.len().min(max_weight))).ok()?;
        Some(Self { players, weights })
    }

    pub fn len(&self) -> usize {
        self.players.len()
    }

    /// So many different players, or all that there are.
    pub fn sample(&self, count: usize, rng: &mut impl Rng) -> Vec<&PlayerGames> {
        let mut chosen = Vec::new();
        while chosen.len() < count.min(self.len()) {
            let candidate = &self.players[rng.sample(&self.weights)];
            if !chosen.contains(&candidate) {
                chosen.push(candidate);
            }
        }
        chosen
    }
}
