//! Making one game of its copies.

use std::iter::Peekable;

use anyhow::Result;

use super::{
    records::{GameByIdentity, NO_PLAYER},
    sorter::Sorted,
};

/// The first copy of each game.
pub struct UniqueGames {
    games: Peekable<Sorted<GameByIdentity>>,
    /// How many other copies have been passed.
    pub duplicates: u64,
}

impl UniqueGames {
    pub fn new(games: Sorted<GameByIdentity>) -> Self {
        Self { games: games.peekable(), duplicates: 0 }
    }

    pub fn next(&mut self) -> Result<Option<GameByIdentity>> {
        let Some(mut game) = self.games.next().transpose()? else { return Ok(None) };
        let identity = game.identity;
        // The high half is 0 in a copy from a dataset, which therefore sorts before any other.
        let is_from_dataset = identity[1] == 0;
        let is_copy = |other: &Result<GameByIdentity>| match other {
            Ok(other) if is_from_dataset => other.identity[0] == identity[0],
            Ok(other) => other.identity == identity,
            Err(_) => false,
        };
        while let Some(copy) = self.games.next_if(is_copy) {
            self.duplicates += 1;
            if is_from_dataset {
                game = combine(game, copy?);
            }
        }
        Ok(Some(game))
    }
}

/// The earlier of two copies. A dataset names only the players who were selected, so the other copy may name more.
fn combine(first: GameByIdentity, second: GameByIdentity) -> GameByIdentity {
    let (mut kept, other) =
        if first.game_number < second.game_number { (first, second) } else { (second, first) };
    for (player, other_player) in kept.player_numbers.iter_mut().zip(other.player_numbers) {
        if *player == NO_PLAYER {
            *player = other_player;
        }
    }
    kept
}
