//! From files of games to a profile of each named player, in memory.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use chessprint_config::{self as config, misuse};
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Reason, Replayer, Skip, SkipTally},
    scan,
};
use chessprint_games::{PlayerId, Side};
use chessprint_models::StyleModel;
use chessprint_telemetry::counted;
use rayon::prelude::*;

use crate::{
    Profile,
    names::Suggestions,
    profile::{Lens, Record, RecordBuilder},
};

/// How games are turned into profiles.
pub struct Profiler<'a> {
    /// Gives the vectors.
    pub model: &'a StyleModel,
    /// Each player's first this many moves are ignored.
    pub skip_moves: u32,
    /// Profile the player of this name alone.
    pub only: Option<&'a str>,
}

/// At least one, in order of appearance.
pub struct Profiles(pub Vec<Profile>);

/// What one piece of a source gave.
struct Piece {
    /// For each record, its game's identity, the side, the player and their name's spelling.
    seats: Vec<(u128, Side, PlayerId, String)>,
    records: Vec<Record>,
    skips: Vec<(u64, Skip)>,
    others: Suggestions,
}

impl Profiler<'_> {
    /// Everyone who made a move that is not ignored. Duplicates count once.
    #[tracing::instrument(name = "profile", level = "debug", skip_all)]
    pub fn profiles(&self, sources: &[Source], settings: &config::Sources) -> Result<Profiles> {
        let only = self.only.and_then(PlayerId::new);
        if self.only.is_some() && only.is_none() {
            misuse!("a player needs a name: `?` and an empty one stand for nobody");
        }
        let (mut players, mut rows) = (Vec::<(String, Record)>::new(), HashMap::new());
        let (mut seen, mut skipped, mut others) = (HashSet::new(), SkipTally::default(), self.suggestions());
        let consume = |source: usize, scanned: ScanEvent<Result<Piece>>| {
            let ScanEvent::Games { first, output } = scanned else { return Ok(()) };
            let piece = output?;
            piece
                .skips
                .iter()
                .for_each(|(game, skip)| skipped.note(sources[source].name(), first + game, skip));
            others.absorb(piece.others);
            let mut last_duplicate = None;
            for ((game, side, player, name), record) in piece.seats.into_iter().zip(piece.records) {
                if seen.insert(game ^ side as u128) {
                    let row = *rows.entry(player).or_insert(players.len());
                    players.extend((row == players.len()).then(|| (name, Record::default())));
                    players[row].1.add(&record);
                } else {
                    let is_second_seat = last_duplicate.replace((game, side)) == Some((game, Side::White))
                        && side == Side::Black;
                    skipped.count(Reason::Duplicate, u64::from(!is_second_seat));
                }
            }
            Ok(())
        };
        scan("embed", sources, settings, |_, games| self.embed(games, only.as_ref()), consume)?;
        skipped.warn();
        if players.is_empty() {
            bail!(
                "no readable game has {} with more than {}: {}",
                self.only.map_or("a named player".into(), |name| format!("{name:?}")),
                counted(self.skip_moves, "move"),
                others.question().unwrap_or("`chessprint games` shows the names".into())
            );
        }
        Ok(Profiles(
            players.into_par_iter().map(|(name, record)| self.lens().profile(&name, record)).collect(),
        ))
    }

    fn lens(&self) -> Lens<'_> {
        Lens::skipping(self.model, self.skip_moves)
    }

    fn suggestions(&self) -> Suggestions {
        Suggestions::to(self.only.unwrap_or_default())
    }

    fn embed(&self, games: &mut Games<'_>, only: Option<&PlayerId>) -> Result<Piece> {
        let (mut seats, mut skips, mut others) = (Vec::new(), Vec::new(), self.suggestions());
        let (mut observer, mut replayer) = (RecordBuilder::new(self.lens()), Replayer::default());
        for (number, record) in (0..).zip(games) {
            let players = Side::BOTH.map(|side| {
                let name = record.tags.name(side)?;
                let player = PlayerId::new(&name)?;
                if only.is_some_and(|only| *only != player) {
                    others.consider(&name);
                    return None;
                }
                Some((player, name))
            });
            if players.iter().all(Option::is_none) {
                continue;
            }
            let game = match record.replay(&mut replayer) {
                Ok(played) => played.game,
                Err(skip) => {
                    skips.push((number, skip));
                    continue;
                }
            };
            let identity = record.identity(&game);
            for (side, player) in Side::BOTH.into_iter().zip(players) {
                if let Some((player, name)) =
                    player.filter(|_| game.moves_by(side) > self.skip_moves as usize)
                {
                    observer.push(&game, side)?;
                    seats.push((identity, side, player, name.into()));
                }
            }
        }
        Ok(Piece { seats, records: observer.finish()?, skips, others })
    }
}

impl Profiles {
    /// The one with the most games, as in an export of one account. If two share that, the error names `flag`.
    pub fn main_player(mut self, flag: &str) -> Result<Profile> {
        self.0.sort_by_key(|profile| std::cmp::Reverse(profile.games()));
        if let [first, second, ..] = &self.0[..]
            && first.games() == second.games()
        {
            misuse!(
                "{:?} and {:?} have the same number of games: choose one with {flag}",
                first.name,
                second.name
            );
        }
        Ok(self.0.swap_remove(0))
    }
}
