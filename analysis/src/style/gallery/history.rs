//! All that a gallery keeps of a player's games, so that more can be added without the earlier ones being read again.

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_models::EmbeddingSum;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::{
    opening_lines::{self, OpeningLines},
    style::{
        embedder::{EmbeddedGames, Embedder, PlayerGames},
        profile::Profile,
    },
};

/// Which of a player's games make their vector.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// With fewer games they have no vector yet.
    pub min_games: u32,
    /// Only their latest so many count; `None` for all.
    pub latest: Option<u32>,
}

impl Rules {
    /// How many of a player's latest games can matter.
    fn games_needed(self) -> usize {
        self.latest.map_or(usize::MAX, |latest| latest.max(self.min_games) as usize)
    }
}

/// One player's. It is stored as it is, so its fields must not change.
#[derive(Serialize, Deserialize)]
pub struct History {
    rules: Rules,
    /// Oldest first. Of those that began together, the one that came first.
    games: Vec<PastGame>,
    /// Of all those games, unless only the latest count.
    total: EmbeddingSum,
    /// The keys of the games that were dropped though they began with one that was kept. Any other is known by its age.
    dropped_keys: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct PastGame {
    key: u64,
    began: u64,
    /// A hash of its moves.
    mark: u64,
    /// Empty once the game is too old for a repertoire.
    line: OpeningLines,
    /// Only if the game may have to be dropped.
    sum: Option<EmbeddingSum>,
}

/// A player of a dataset, and the history that their games there are to be added to.
pub struct Addition<'a> {
    pub player: usize,
    pub history: &'a mut History,
}

/// One of a dataset's games that a history lacks.
struct NewGame {
    ordinal: u32,
    key: u64,
    began: u64,
}

impl History {
    /// With no games.
    pub fn new(rules: Rules) -> Self {
        Self { rules, games: Vec::new(), total: EmbeddingSum::default(), dropped_keys: Vec::new() }
    }

    /// `None` unless the bytes are a history whose summed vectors have this length.
    pub fn decode(bytes: &[u8], width: usize) -> Option<Self> {
        let history: Self = postcard::from_bytes(bytes).ok()?;
        let sums = history.games.iter().filter_map(|game| game.sum.as_ref());
        let fits = sums.chain([&history.total]).all(|sum| sum.has_width(width));
        fits.then_some(history)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(self)?)
    }

    pub fn is_empty(&self) -> bool {
        self.games.is_empty()
    }

    /// `None` if the player has too few games.
    pub fn profile(&self, name: &str, embedder: Embedder<'_>) -> Option<Profile> {
        if self.is_empty() || self.games.len() < self.rules.min_games as usize {
            return None;
        }
        let counted = self.rules.latest.map_or(usize::MAX, |latest| latest as usize);
        let mut sum = EmbeddedGames { embedding_sum: self.total.clone(), ..EmbeddedGames::default() };
        for game in &self.games[self.games.len().saturating_sub(counted)..] {
            if let Some(own) = &game.sum {
                sum.embedding_sum.add(own);
            }
            sum.game_hashes.push(game.mark);
            sum.lines.extend(&game.line);
        }
        Some(embedder.profile_from_sum(name, sum))
    }

    /// Embeds together the games that some histories lack, and adds them. Returns how many each has gained.
    pub fn add_games(
        additions: &mut [Addition<'_>],
        dataset: &Dataset,
        embedder: Embedder<'_>,
    ) -> Result<Vec<usize>> {
        let mut all_new = Vec::new();
        let mut chosen = Vec::new();
        for Addition { player, history } in &mut *additions {
            let new = history.choose_games(dataset, *player, embedder.span.skip)?;
            chosen.push(PlayerGames {
                player: *player,
                ordinals: new.iter().map(|game| game.ordinal).collect(),
            });
            all_new.push(new);
        }
        let gains = all_new.iter().map(Vec::len).collect();
        let embedded = embedder.embed_players(dataset, &chosen)?;
        for (addition, (new, embedded)) in additions.iter_mut().zip(all_new.into_iter().zip(embedded)) {
            addition.history.insert(new, embedded);
        }
        Ok(gains)
    }

    /// The player's games that are new, have a move that is not ignored, and are late enough to matter. Oldest first.
    /// Those that only just fail to matter are noted as dropped.
    fn choose_games(&mut self, dataset: &Dataset, player: usize, skip_moves: u32) -> Result<Vec<NewGame>> {
        let known: HashSet<u64> =
            self.games.iter().map(|game| game.key).chain(self.dropped_keys.clone()).collect();
        let mut new = Vec::<NewGame>::new();
        for ordinal in (0..dataset.games_per_player()[player]).rev() {
            let seat = dataset.seat(player, ordinal)?;
            let (key, began) = dataset.key_and_start(seat.game)?;
            let began = bytemuck::cast(began);
            let later_games =
                new.len() + self.games.len() - self.games.partition_point(|game| game.began <= began);
            if later_games >= self.rules.games_needed() {
                if new.last().is_none_or(|oldest| oldest.began != began) {
                    break;
                }
                if !known.contains(&key) {
                    self.dropped_keys.push(key);
                }
            } else if !known.contains(&key)
                && dataset.game_at(seat.game)?.as_game().moves_by(seat.side) > skip_moves as usize
            {
                new.push(NewGame { ordinal, key, began });
            }
        }
        new.reverse();
        Ok(new)
    }

    fn insert(&mut self, new: Vec<NewGame>, embedded: Vec<EmbeddedGames>) {
        for (NewGame { key, began, .. }, game) in new.into_iter().zip(embedded) {
            let mut sum = Some(game.embedding_sum);
            if let Some(sum) = sum.take_if(|_| self.rules.latest.is_none()) {
                self.total.add(&sum);
            }
            let mark = game.game_hashes.first().copied().unwrap_or(0);
            self.games.push(PastGame { key, began, mark, line: game.lines, sum });
        }
        self.games.sort_by_key(|game| game.began);
        self.drop_old_games();
    }

    fn drop_old_games(&mut self) {
        let excess = self.games.len().saturating_sub(self.rules.games_needed());
        if excess > 0 {
            let oldest_kept = self.games[excess].began;
            let dropped = self.games.drain(..excess).filter(|game| game.began == oldest_kept);
            self.dropped_keys.extend(dropped.map(|game| game.key));
        }
        for game in self.games.iter_mut().rev().skip(opening_lines::MAX_GAMES) {
            game.line = OpeningLines::default();
        }
    }
}
