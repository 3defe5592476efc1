//! The fourth stage: from every extraction, one dataset.
//!
//! Games are numbered in the order of the input, and four external sorts do the rest, so that memory
//! follows the number of players: by identity to drop duplicates, by player and time to trim each list,
//! by number to copy the games, and back by player to write the seats.

mod copy;
mod duplicates;
mod players;
mod progress;
mod records;
mod sorter;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail};
use chessprint_config::Select;
use chessprint_dataset::{
    DatasetWriter, Player,
    pgn::{SkipReason, SkipTally},
};
use chessprint_games::Side;
use chessprint_telemetry::{Progress, counted};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use self::{
    duplicates::UniqueGames,
    players::PlayerRegistry,
    progress::CancelCheck,
    records::{GameByIdentity, NO_PLAYER, SeatByGame, SeatByPlayer, SeatId},
    sorter::ExternalSorter,
};
use crate::{
    extraction::{GameEntry, ReadMode, SeatStatus, keeps_nameless_games, read_blocks},
    funnel::{Funnel, RemovalReason},
    name_policy::NamePolicy,
    selection::Selection,
};

/// What an ingest did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IngestSummary {
    /// Skipped ones included.
    pub games_read: u64,
    /// In the dataset.
    pub games_kept: u64,
    /// Named in the sources.
    pub players_seen: u64,
    /// In the dataset.
    pub players_selected: u64,
    /// Illegal moves are found only in the games of selected players.
    pub skipped: BTreeMap<SkipReason, u64>,
    /// How many players each rule removed.
    pub funnel: Funnel,
}

/// Writes the dataset's tables, which the caller then publishes. It fails between blocks if the job is cancelled.
#[tracing::instrument(name = "merge", level = "debug", skip_all)]
pub fn run(
    extractions: &[PathBuf],
    select: &Select,
    names: &NamePolicy,
    selection: Option<&Selection>,
    writer: &DatasetWriter,
) -> Result<IngestSummary> {
    let mut merge = Merge {
        select,
        selection,
        writer,
        progress: &progress::start(extractions),
        players: PlayerRegistry::default(),
        games_read: 0,
        needs_flags: false,
        skipped: SkipTally::default(),
    };
    let games = merge.find_games(extractions)?;
    if selection.is_none() {
        names.warn_of_unmatched_lines(|player| merge.players.contains(player));
    }
    let stopped_early = merge.players_stopped_early();
    let mut ranked = merge.rank_players();

    let mut kept_seats = ExternalSorter::new(writer.scratch());
    let seats = merge.drop_duplicates(games, &mut ranked, &mut kept_seats)?;
    merge.check_early_stop(&ranked, &stopped_early)?;
    let kept_players = merge.trim(seats, &ranked, &mut kept_seats)?;
    merge.skipped.warn();

    merge.write_players(&kept_players)?;
    let games_kept =
        copy::write_games_and_seats(extractions, kept_seats, merge.needs_flags, writer, merge.progress)?;
    Ok(merge.into_summary(games_kept, kept_players.len() as u64))
}

/// What the passes share.
struct Merge<'a> {
    select: &'a Select,
    selection: Option<&'a Selection>,
    writer: &'a DatasetWriter,
    progress: &'a Progress,
    players: PlayerRegistry,
    games_read: u64,
    /// Whether any wanted game does.
    needs_flags: bool,
    skipped: SkipTally,
}

/// How many games a player has.
struct PlayerGames {
    /// In the [`PlayerRegistry`].
    number: u32,
    games: u32,
}

impl Merge<'_> {
    /// Reads every game's entry, registers the players, and returns the games that are wanted.
    fn find_games(&mut self, extractions: &[PathBuf]) -> Result<ExternalSorter<GameByIdentity>> {
        let mut games = ExternalSorter::new(self.writer.scratch());
        let mut game_number = 0;
        for path in extractions {
            let counts = read_blocks(path, ReadMode::WithoutMoves, self.progress, |block| {
                let mut names = &block.names[..];
                for entry in &block.entries {
                    let player_numbers = Side::BOTH.map(|side| self.register_player(entry, side, &mut names));
                    let has_wanted_player = player_numbers != [NO_PLAYER; 2];
                    if has_wanted_player || (entry.is_nameless() && keeps_nameless_games(self.select)) {
                        self.needs_flags |=
                            entry.facts.needs_flags(player_numbers.map(|number| number != NO_PLAYER));
                        let identity = entry.facts.identity;
                        let began = entry.facts.began;
                        games.push(GameByIdentity { identity, game_number, began, player_numbers })?;
                    }
                    game_number += 1;
                }
                Ok(())
            })?;
            self.games_read += counts.games;
            self.skipped.absorb(&counts.skipped);
        }
        Ok(games)
    }

    /// Takes one side's name from the front of `names`. Returns the player's number if they are wanted.
    fn register_player(&mut self, entry: &GameEntry, side: Side, names: &mut &[u8]) -> u32 {
        let name = names.split_off(..usize::from(entry.name_lengths[side as usize])).unwrap_or_default();
        let key = entry.players[side as usize];
        let status = entry.status(side);
        match status {
            SeatStatus::Wanted => self.players.register(key, name, status),
            SeatStatus::Nameless => NO_PLAYER,
            SeatStatus::Bot | SeatStatus::Unwanted => {
                // With no census, nothing else has counted them for the funnel.
                if !self.select.needs_census() {
                    self.players.register(key, name, status);
                }
                NO_PLAYER
            }
        }
    }

    /// The numbers of the players whose later games may not have been extracted.
    fn players_stopped_early(&self) -> HashSet<u32> {
        match self.selection {
            Some(selection) => self.players.numbers_where(|key| selection.stops_early(key)),
            None => HashSet::default(),
        }
    }

    /// The wanted players in the order of their names, with no games counted yet.
    fn rank_players(&mut self) -> Vec<PlayerGames> {
        self.players.wanted_by_name().into_iter().map(|number| PlayerGames { number, games: 0 }).collect()
    }

    /// Keeps the first copy of each game, counts it in `ranked`, and returns the seats of the wanted players.
    /// Nameless games are in no player's list, so they go straight to `kept_seats`.
    fn drop_duplicates(
        &mut self,
        games: ExternalSorter<GameByIdentity>,
        ranked: &mut [PlayerGames],
        kept_seats: &mut ExternalSorter<SeatByGame>,
    ) -> Result<ExternalSorter<SeatByPlayer>> {
        let mut rank_by_number = vec![NO_PLAYER; self.players.len()];
        for (rank, player) in (0..).zip(&*ranked) {
            rank_by_number[player.number as usize] = rank;
        }
        let mut seats = ExternalSorter::new(self.writer.scratch());
        let mut cancel_check = CancelCheck::new(self.progress);
        let mut unique_games = UniqueGames::new(games.into_sorted()?);
        while let Some(GameByIdentity { game_number, began, player_numbers, .. }) = unique_games.next()? {
            cancel_check.count_record()?;
            if player_numbers == [NO_PLAYER; 2] {
                let seat = SeatId::new(game_number, Side::White);
                kept_seats.push(SeatByGame { seat, player_row: NO_PLAYER, ordinal: 0 })?;
            }
            for (side, number) in Side::BOTH.into_iter().zip(player_numbers) {
                let rank = rank_by_number.get(number as usize).copied().unwrap_or(NO_PLAYER);
                if rank != NO_PLAYER {
                    ranked[rank as usize].games += 1;
                    let seat = SeatId::new(game_number, side);
                    seats.push(SeatByPlayer { player_rank: rank.into(), began, seat })?;
                }
            }
        }
        self.skipped.count(SkipReason::Duplicate, unique_games.duplicates);
        Ok(seats)
    }

    /// Fails if a player is short of games, and more of theirs may have been left unextracted.
    fn check_early_stop(&self, ranked: &[PlayerGames], stopped_early: &HashSet<u32>) -> Result<()> {
        let needed = self.select.max_games.max(self.select.min_games);
        let short_of_games = ranked
            .iter()
            .filter(|player| player.games < needed && stopped_early.contains(&player.number))
            .count();
        if short_of_games > 0 {
            bail!(
                "so many games of {} are duplicates or illegal that extraction stopped too early: add --set select.stop_early=false",
                counted(short_of_games, "player")
            );
        }
        Ok(())
    }

    /// Keeps the earliest games of the players who still have enough. Returns those players, in the order of their rows.
    fn trim(
        &self,
        seats: ExternalSorter<SeatByPlayer>,
        ranked: &[PlayerGames],
        kept_seats: &mut ExternalSorter<SeatByGame>,
    ) -> Result<Vec<PlayerGames>> {
        let max_games = if self.select.max_games == 0 { u32::MAX } else { self.select.max_games };
        let mut seats = seats.into_sorted()?;
        let mut cancel_check = CancelCheck::new(self.progress);
        let mut kept_players = Vec::new();
        for player in ranked {
            let player_row = kept_players.len() as u32;
            let games = if player.games >= self.select.min_games { player.games.min(max_games) } else { 0 };
            // The range comes first in the zip, so that it takes no seat of the next player.
            for (ordinal, record) in (0..player.games).zip(&mut seats) {
                cancel_check.count_record()?;
                let seat = record?.seat;
                if ordinal < games {
                    kept_seats.push(SeatByGame { seat, player_row, ordinal })?;
                }
            }
            if games > 0 {
                kept_players.push(PlayerGames { number: player.number, games });
            }
        }
        Ok(kept_players)
    }

    fn write_players(&self, kept: &[PlayerGames]) -> Result<()> {
        let rows = kept.iter().map(|kept| Player { name: self.players.name(kept.number), games: kept.games });
        self.writer.players(rows)
    }

    fn into_summary(self, games_kept: u64, players_selected: u64) -> IngestSummary {
        let mut funnel = match self.selection {
            Some(selection) => selection.funnel.clone(),
            None => {
                let mut funnel = Funnel::new(self.players.len() as u64);
                funnel.remove(RemovalReason::Bot, self.players.count(SeatStatus::Bot));
                funnel.remove(RemovalReason::Name, self.players.count(SeatStatus::Unwanted));
                funnel
            }
        };
        funnel.remove(RemovalReason::TooFewKept, funnel.remaining().saturating_sub(players_selected));
        IngestSummary {
            games_read: self.games_read,
            games_kept,
            players_seen: funnel.seen,
            players_selected,
            skipped: self.skipped.counts,
            funnel,
        }
    }
}
