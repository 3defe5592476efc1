//! From games to a player's profile.

use std::mem;

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_games::{Game, Hidden, Side, Span, Turn, Windows};
use chessprint_models::{EmbeddingSum, Opening, StyleModel};
use foldhash::HashMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::profile::Profile;
use crate::{batcher::Batcher, game_marks::UNIQUE_PLIES, opening_lines::OpeningLines};

/// Games that go through the network together.
pub const BATCH_GAMES: usize = 32;
/// The baseline counts this many of a player's first moves.
const BASELINE_MOVES: usize = 5;

/// What is kept of one game, or of several added up, until their player's profile is made.
#[derive(Default)]
pub struct EmbeddedGames {
    pub embedding_sum: EmbeddingSum,
    pub game_hashes: Vec<u64>,
    pub opening_paths: Vec<u16>,
    pub lines: OpeningLines,
}

impl EmbeddedGames {
    pub fn add(&mut self, later: &Self) {
        self.embedding_sum.add(&later.embedding_sum);
        self.game_hashes.extend(&later.game_hashes);
        self.opening_paths.extend(&later.opening_paths);
        self.lines.extend(&later.lines);
    }
}

/// Some games of one of a dataset's players.
pub struct PlayerGames {
    pub player: usize,
    pub ordinals: Vec<u32>,
}

/// What one model has made of some inputs, by their hash, for games that are embedded again under other conditions.
#[derive(Default)]
pub struct EmbeddingCache(HashMap<u128, EmbeddingSum>);

/// For one model. Each input is some games, and its output has a sum for each.
pub type EmbeddingBatcher = Batcher<Windows, Vec<EmbeddingSum>>;

/// A model, and how much of each game it is shown.
#[derive(Clone, Copy)]
pub struct Embedder<'a> {
    pub model: &'a StyleModel,
    pub span: Span,
}

impl<'a> Embedder<'a> {
    /// Shows the model everything but the player's first so many moves.
    pub fn skipping(model: &'a StyleModel, moves: u32) -> Self {
        Self { model, span: Span { skip: moves, ..Span::default() } }
    }

    /// The profile that some games make, which come oldest first.
    pub fn profile<'g>(self, name: &str, games: impl IntoIterator<Item = &'g EmbeddedGames>) -> Profile {
        let mut sum = EmbeddedGames::default();
        for game in games {
            sum.add(game);
        }
        self.profile_from_sum(name, sum)
    }

    /// The same for games that are already added up.
    pub fn profile_from_sum(self, name: &str, sum: EmbeddedGames) -> Profile {
        let opening = Opening::after_skipping(self.span.skip);
        Profile {
            name: name.into(),
            player_embedding: self.model.player_embedding(&sum.embedding_sum, opening),
            game_hashes: sum.game_hashes,
            opening_paths: sum.opening_paths,
            lines: sum.lines.latest(),
        }
    }

    /// Embeds each of the chosen games. The result is by player, then game.
    pub fn embed_players(self, dataset: &Dataset, chosen: &[PlayerGames]) -> Result<Vec<Vec<EmbeddedGames>>> {
        self.embed_players_with(dataset, chosen, None)
    }

    /// The same. A game whose inputs are in the `cache` does not go through the network, and any other is added.
    pub fn embed_players_with(
        self,
        dataset: &Dataset,
        chosen: &[PlayerGames],
        cache: Option<&mut EmbeddingCache>,
    ) -> Result<Vec<Vec<EmbeddedGames>>> {
        let mut queue = EmbeddingQueue { cache, ..EmbeddingQueue::new(self) };
        for PlayerGames { player, ordinals } in chosen {
            for &ordinal in ordinals {
                let (game, side) = dataset.game(*player, ordinal)?;
                queue.push(&game.as_game(), side)?;
            }
        }
        let mut games = queue.finish()?.into_iter();
        Ok(chosen.iter().map(|player| games.by_ref().take(player.ordinals.len()).collect()).collect())
    }

    /// Embeds each of these games of one player.
    pub fn embed_player(
        self,
        dataset: &Dataset,
        player: usize,
        ordinals: Vec<u32>,
    ) -> Result<Vec<EmbeddedGames>> {
        Ok(self.embed_players(dataset, &[PlayerGames { player, ordinals }])?.swap_remove(0))
    }
}

/// Takes games one at a time, and runs the network on them in batches.
pub struct EmbeddingQueue<'a> {
    embedder: Embedder<'a>,
    /// The inputs of those of `games` that still lack their embeddings, and their indices.
    pending: Windows,
    pending_games: Vec<usize>,
    games: Vec<EmbeddedGames>,
    cache: Option<&'a mut EmbeddingCache>,
    /// Through which other threads' games join its passes.
    pub batcher: Option<&'a EmbeddingBatcher>,
}

impl<'a> EmbeddingQueue<'a> {
    pub fn new(embedder: Embedder<'a>) -> Self {
        Self {
            embedder,
            pending: Windows::default(),
            pending_games: Vec::new(),
            games: Vec::new(),
            cache: None,
            batcher: None,
        }
    }

    /// A game in which no move is shown gives an empty result.
    pub fn push(&mut self, game: &Game<'_>, side: Side) -> Result<()> {
        let span = self.embedder.span;
        self.pending.push(game, side, span)?;

        let mut embedded = EmbeddedGames::default();
        if game.moves_by(side) > span.skip as usize {
            embedded.game_hashes = vec![game_hash(game, side)];
        }
        if !span.hidden.intersects(Hidden::BOARD) {
            embedded.opening_paths = baseline_paths(game, side, span.skip);
        }
        if span.skip == 0 {
            embedded.lines = OpeningLines::of(game, side);
        }
        if let Some(EmbeddingCache(cache)) = &self.cache
            && let Some(sum) = cache.get(&input_hash(self.pending.last()))
        {
            embedded.embedding_sum = sum.clone();
            self.pending.pop();
        } else {
            self.pending_games.push(self.games.len());
        }
        self.games.push(embedded);

        if self.pending.lengths().len() == BATCH_GAMES {
            self.embed_pending()?;
        }
        Ok(())
    }

    /// One for each game, in the order in which they were pushed.
    pub fn finish(mut self) -> Result<Vec<EmbeddedGames>> {
        if !self.pending.lengths().is_empty() {
            self.embed_pending()?;
        }
        Ok(self.games)
    }

    fn embed_pending(&mut self) -> Result<()> {
        let inputs = mem::take(&mut self.pending);
        let model = self.embedder.model;
        let sums = match self.batcher {
            Some(batcher) => {
                batcher.run(vec![inputs.clone()], |parts| embed_together(model, parts))?.concat()
            }
            None => model.embedding_sums(&inputs)?,
        };
        for ((game, sum), turns) in self.pending_games.drain(..).zip(sums).zip(inputs.iter()) {
            if let Some(EmbeddingCache(cache)) = &mut self.cache {
                cache.insert(input_hash(turns), sum.clone());
            }
            self.games[game].embedding_sum = sum;
        }
        Ok(())
    }
}

/// The sums of each part's games.
fn embed_together(model: &StyleModel, parts: &[Windows]) -> Result<Vec<Vec<EmbeddingSum>>> {
    let mut sums = model.embedding_sums(&Windows::joined(parts))?.into_iter();
    Ok(parts.iter().map(|part| sums.by_ref().take(part.lengths().len()).collect()).collect())
}

/// What the baseline counts: the paths of the player's first moves after those that are skipped.
pub fn baseline_paths(game: &Game<'_>, side: Side, skip_moves: u32) -> Vec<u16> {
    let shown_moves = game.moves.iter().skip(side as usize).step_by(2).skip(skip_moves as usize);
    shown_moves.take(BASELINE_MOVES).map(|played| played.path()).collect()
}

fn input_hash(turns: &[Turn]) -> u128 {
    xxh3_128(bytemuck::cast_slice(turns))
}

fn game_hash(game: &Game<'_>, side: Side) -> u64 {
    let mut hasher = Xxh3::with_seed(side as u64);
    hasher.update(bytemuck::cast_slice(game.moves));
    if game.moves.len() < UNIQUE_PLIES {
        hasher.update(bytemuck::cast_slice(game.clocks));
    }
    hasher.digest()
}
