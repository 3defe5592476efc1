//! From files of games to a profile of each named player, in memory.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use anyhow::{Result, anyhow};
use chessprint_config::{self as config, misuse};
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Replayer, Skip, SkipReason, SkipTally},
    scan,
};
use chessprint_games::{PlayerId, Side};
use chessprint_models::StyleModel;
use chessprint_telemetry::counted;
use rayon::prelude::*;

use super::{
    embedder::{EmbeddedGames, Embedder, EmbeddingBatcher, EmbeddingQueue},
    profile::Profile,
};
use crate::names::{Suggestions, asked_player};

/// How games are turned into profiles.
pub struct Profiler<'a> {
    /// The model that gives the vectors.
    pub model: &'a StyleModel,
    /// Each player's first this many moves are ignored.
    pub skip_moves: u32,
    /// Profile the player of this name alone.
    pub only: Option<&'a str>,
    /// With one, threads that profile at once share the network's passes.
    pub batcher: Option<&'a EmbeddingBatcher>,
}

impl Profiler<'_> {
    /// Everyone who made a move that is not ignored, in order of appearance. It fails if there is nobody. Duplicate
    /// games count once.
    #[tracing::instrument(name = "profile", level = "debug", skip_all)]
    pub fn profiles(&self, sources: &[Source], settings: &config::Sources) -> Result<Vec<Profile>> {
        let only = self.only.map(asked_player).transpose()?;
        let mut totals = Totals::new(self.suggestions());
        let consume = |source: usize, event: ScanEvent<Result<EmbeddedChunk>>| {
            if let ScanEvent::Games { first, output } = event {
                totals.add(output?, &sources[source], first);
            }
            Ok(())
        };
        scan("embed", sources, settings, |_, games| self.embed_chunk(games, only.as_ref()), consume)?;

        totals.skipped.warn();
        if totals.players.is_empty() {
            return Err(self.nobody_found(&totals));
        }
        let embedder = self.embedder();
        let players = totals.players.into_par_iter();
        Ok(players.map(|player| embedder.profile_from_sum(&player.name, player.games)).collect())
    }

    /// The player with the most games, as in an export of one account. If two share that, the error names `flag`.
    pub fn main_player(&self, sources: &[Source], settings: &config::Sources, flag: &str) -> Result<Profile> {
        let mut profiles = self.profiles(sources, settings)?;
        profiles.sort_by_key(|profile| Reverse(profile.games()));
        if let [first, second, ..] = &profiles[..]
            && first.games() == second.games()
        {
            misuse!(
                "{:?} and {:?} have the same number of games: choose one with {flag}",
                first.name,
                second.name
            );
        }
        Ok(profiles.swap_remove(0))
    }

    fn nobody_found(&self, totals: &Totals) -> anyhow::Error {
        let player = self.only.map_or("a named player".into(), |name| format!("{name:?}"));
        let wanted = match self.skip_moves {
            0 => format!("a move by {player}"),
            moves => format!("{player} with more than {}", counted(moves, "move")),
        };
        let advice = match (totals.skipped.summary(), totals.suggestions.question()) {
            (Some(skipped), _) => format!("{skipped}, and `chessprint games` shows where"),
            (None, Some(question)) => question,
            (None, None) => "`chessprint games` shows the names".into(),
        };
        anyhow!("no readable game has {wanted}: {advice}")
    }

    fn embedder(&self) -> Embedder<'_> {
        Embedder::skipping(self.model, self.skip_moves)
    }

    fn suggestions(&self) -> Suggestions {
        Suggestions::to(self.only.unwrap_or_default())
    }

    /// Runs on any thread. A game is replayed only if it has a wanted player.
    fn embed_chunk(&self, games: &mut Games<'_>, only: Option<&PlayerId>) -> Result<EmbeddedChunk> {
        let mut seats = Vec::new();
        let mut skips = Vec::new();
        let mut suggestions = self.suggestions();
        let mut queue = EmbeddingQueue::new(self.embedder());
        queue.batcher = self.batcher;
        let mut replayer = Replayer::default();
        for (number, record) in (0..).zip(games) {
            let players =
                Side::BOTH.map(|side| wanted_player(record.tags.name(side)?, only, &mut suggestions));
            if players.iter().all(Option::is_none) {
                continue;
            }
            let game = match record.replay(&mut replayer) {
                Ok(replayed) => replayed.game,
                Err(skip) => {
                    skips.push(SkippedGame { number, skip });
                    continue;
                }
            };
            let identity = record.identity(&game);
            for (side, player) in Side::BOTH.into_iter().zip(players) {
                if let Some(NamedPlayer { id, name }) = player
                    && game.moves_by(side) > self.skip_moves as usize
                {
                    queue.push(&game, side)?;
                    seats.push(Seat { game: identity, side, player: id, name: name.into() });
                }
            }
        }
        Ok(EmbeddedChunk { seats, games: queue.finish()?, skips, suggestions })
    }
}

struct NamedPlayer<'a> {
    id: PlayerId,
    name: Cow<'a, str>,
}

/// `None` if the name stands for nobody, or for someone other than `only`, who is then a possible suggestion.
fn wanted_player<'a>(
    name: Cow<'a, str>,
    only: Option<&PlayerId>,
    suggestions: &mut Suggestions,
) -> Option<NamedPlayer<'a>> {
    let id = PlayerId::new(&name)?;
    if only.is_some_and(|only| *only != id) {
        suggestions.consider(&name);
        return None;
    }
    Some(NamedPlayer { id, name })
}

/// What some consecutive games of a source gave.
struct EmbeddedChunk {
    seats: Vec<Seat>,
    /// One for each seat.
    games: Vec<EmbeddedGames>,
    skips: Vec<SkippedGame>,
    suggestions: Suggestions,
}

/// One player's side of one game.
struct Seat {
    /// The same for every copy of the game.
    game: u128,
    side: Side,
    player: PlayerId,
    /// As this game spells it.
    name: String,
}

struct SkippedGame {
    /// From 0 in its chunk.
    number: u64,
    skip: Skip,
}

/// The chunks so far, added up in the order of the sources.
struct Totals {
    players: Vec<PlayerTotal>,
    /// Into `players`.
    indices: HashMap<PlayerId, usize>,
    seen_seats: HashSet<u128>,
    skipped: SkipTally,
    suggestions: Suggestions,
}

struct PlayerTotal {
    name: String,
    games: EmbeddedGames,
}

impl Totals {
    fn new(suggestions: Suggestions) -> Self {
        Self {
            players: Vec::new(),
            indices: HashMap::new(),
            seen_seats: HashSet::new(),
            skipped: SkipTally::default(),
            suggestions,
        }
    }

    /// `first_game` is the number of the chunk's first game in its source.
    fn add(&mut self, chunk: EmbeddedChunk, source: &Source, first_game: u64) {
        for SkippedGame { number, skip } in &chunk.skips {
            self.skipped.note(source.name(), first_game + number, skip);
        }
        self.suggestions.merge(chunk.suggestions);

        // The game of the last duplicate seat, if that seat was White's.
        let mut white_duplicate = None;
        for (seat, game) in chunk.seats.into_iter().zip(chunk.games) {
            if self.seen_seats.insert(seat.game ^ seat.side as u128) {
                self.add_game(seat, &game);
                continue;
            }
            // A duplicate game counts once, even if both of its seats are wanted.
            let is_counted_already = seat.side == Side::Black && white_duplicate == Some(seat.game);
            self.skipped.count(SkipReason::Duplicate, u64::from(!is_counted_already));
            white_duplicate = (seat.side == Side::White).then_some(seat.game);
        }
    }

    fn add_game(&mut self, seat: Seat, game: &EmbeddedGames) {
        let index = *self.indices.entry(seat.player).or_insert(self.players.len());
        if index == self.players.len() {
            self.players.push(PlayerTotal { name: seat.name, games: EmbeddedGames::default() });
        }
        self.players[index].games.add(game);
    }
}
