//! The fourth stage: from every extraction, one dataset.
//!
//! Games are numbered in the order of the input, and four sorts on disk do the rest, so that memory
//! follows the number of players: by identity to drop duplicates, by player and time to trim each list,
//! by number to copy the games, and back by player to write the seats.

mod people;
mod sorter;

use std::{collections::BTreeMap, iter, mem, path::PathBuf, thread};

use anyhow::{Context, Result, anyhow, bail};
use bytemuck::{Pod, Zeroable};
use chessprint_config::Select;
use chessprint_dataset::{
    DatasetWriter, GameRows, Player, Seat,
    pgn::{Reason, SkipTally},
};
use chessprint_games::{Moment, Side};
use chessprint_telemetry::counted;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use self::{people::People, sorter::Sorter};
use crate::{
    Funnel,
    extraction::{self, Standing, keeps_nameless},
    funnel::Removal,
    selection::Selection,
};

/// In place of a player's number or row.
const NOBODY: u32 = u32::MAX;
/// Threads that encode and write files of games. More would only wait for the disk.
const WRITERS: usize = 3;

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
    pub skipped: BTreeMap<Reason, u64>,
    /// How many players each rule removed.
    pub funnel: Funnel,
}

/// Declares records that sort by their fields, in order.
macro_rules! records {
    ($($record:item)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
        #[repr(C)]
        $record
    )*};
}

records! {
    struct ByIdentity { identity: [u64; 2], game: u64, began: Moment, people: [u32; 2] }
    // `rank` is the player's place by name. `seat` is twice the game's number, plus 1 for Black.
    struct ByPlayer { rank: u64, began: Moment, seat: u64 }
    // `player` is a row of the players table, and `place` the seat's among that player's.
    struct ByGame { seat: u64, player: u32, place: u32 }
    struct ByRow { player: u32, place: u32, game: u32, side: u32 }
}

pub struct Merge<'a> {
    pub extractions: &'a [PathBuf],
    pub select: &'a Select,
    pub selection: Option<&'a Selection>,
    pub writer: &'a DatasetWriter,
}

impl Merge<'_> {
    /// Writes the tables.
    #[tracing::instrument(name = "merge", level = "debug", skip_all)]
    pub fn run(&self) -> Result<IngestSummary> {
        let (mut people, mut skipped) = (People::default(), SkipTally::default());
        let (games_read, by_identity) = self.gather(&mut people, &mut skipped)?;
        let stopped = self
            .selection
            .map_or(HashSet::default(), |selection| people.numbers(|key| selection.stops_early(key)));
        let by_name = people.wanted_by_name();
        let mut by_game = Sorter::new(self.writer.scratch());
        let (counts, by_player) =
            self.drop_duplicates(by_identity, &by_name, people.len(), &mut by_game, &mut skipped)?;
        let needed = self.select.max_games.max(self.select.min_games);
        let short = by_name
            .iter()
            .zip(&counts)
            .filter(|&(number, &games)| games < needed && stopped.contains(number))
            .count();
        if short > 0 {
            bail!(
                "so many games of {} are duplicates or illegal that extraction stopped too early: add --set select.stop_early=false",
                counted(short, "player")
            );
        }
        let kept = self.trim(by_player, &counts, &mut by_game)?;
        skipped.warn();

        let player =
            |&(rank, games): &(u32, u32)| Player { name: people.name(by_name[rank as usize]), games };
        self.writer.players(kept.iter().map(player))?;
        let games_kept = self.copy_games(by_game)?;

        let mut funnel = self.selection.map(|selection| selection.funnel.clone()).unwrap_or_else(|| {
            let mut funnel = Funnel::default();
            funnel.seen = people.len() as u64;
            funnel.remove(Removal::Bot, people.count(Standing::Bot));
            funnel.remove(Removal::Name, people.count(Standing::Unwanted));
            funnel
        });
        let players_selected = kept.len() as u64;
        funnel.remove(Removal::TooFewKept, funnel.left().saturating_sub(players_selected));
        Ok(IngestSummary {
            games_read,
            games_kept,
            players_seen: funnel.seen,
            players_selected,
            skipped: skipped.counts,
            funnel,
        })
    }

    /// Reads every head. Returns the games that the sources held, and the wanted ones.
    fn gather(&self, people: &mut People, skipped: &mut SkipTally) -> Result<(u64, Sorter<ByIdentity>)> {
        let mut by_identity = Sorter::new(self.writer.scratch());
        let (mut games_read, mut numbers) = (0, 0..);
        for path in self.extractions {
            let counts = extraction::read(path, false, |block| {
                let mut names = &block.names[..];
                for (head, game) in block.heads.iter().zip(&mut numbers) {
                    let seats = Side::BOTH.map(|side| {
                        let name = names
                            .split_off(..usize::from(head.name_lengths[side as usize]))
                            .unwrap_or_default();
                        let (key, standing) = (head.players[side as usize], head.standing(side));
                        let is_met = standing == Standing::Wanted
                            || standing != Standing::Nobody && !self.select.needs_census();
                        let number = if is_met { people.meet(key, name, standing) } else { NOBODY };
                        if standing == Standing::Wanted { number } else { NOBODY }
                    });
                    let is_nameless = Side::BOTH.map(|side| head.standing(side)) == [Standing::Nobody; 2];
                    if seats != [NOBODY; 2] || is_nameless && keeps_nameless(self.select) {
                        by_identity.push(ByIdentity {
                            identity: head.facts.identity,
                            game,
                            began: head.facts.began,
                            people: seats,
                        })?;
                    }
                }
                Ok(())
            })?;
            games_read += counts.games;
            skipped.absorb(&counts.skipped);
        }
        Ok((games_read, by_identity))
    }

    /// Keeps the first of each game. Returns the games of each player by rank, and their seats.
    fn drop_duplicates(
        &self,
        games: Sorter<ByIdentity>,
        by_name: &[u32],
        people: usize,
        nameless: &mut Sorter<ByGame>,
        skipped: &mut SkipTally,
    ) -> Result<(Vec<u32>, Sorter<ByPlayer>)> {
        let mut ranks = vec![NOBODY; people];
        (0..).zip(by_name).for_each(|(rank, &number)| ranks[number as usize] = rank);
        let (mut counts, mut seats) = (vec![0; by_name.len()], Sorter::new(self.writer.scratch()));
        let mut previous = None;
        for entry in games.sorted()? {
            let ByIdentity { identity, game, began, people } = entry?;
            if previous.replace(identity) == Some(identity) {
                skipped.count(Reason::Duplicate, 1);
                continue;
            }
            if people == [NOBODY; 2] {
                nameless.push(ByGame { seat: 2 * game, player: NOBODY, place: 0 })?;
            }
            for (seat, number) in (2 * game..).zip(people) {
                if let Some(&rank) = ranks.get(number as usize).filter(|&&rank| rank != NOBODY) {
                    counts[rank as usize] += 1;
                    seats.push(ByPlayer { rank: rank.into(), began, seat })?;
                }
            }
        }
        Ok((counts, seats))
    }

    /// Keeps the earliest games of the players who still have enough. Returns their ranks and counts.
    fn trim(
        &self,
        seats: Sorter<ByPlayer>,
        counts: &[u32],
        by_game: &mut Sorter<ByGame>,
    ) -> Result<Vec<(u32, u32)>> {
        let most = if self.select.max_games == 0 { u32::MAX } else { self.select.max_games };
        let (mut seats, mut kept) = (seats.sorted()?, Vec::new());
        for (rank, &count) in (0..).zip(counts) {
            let games = if count >= self.select.min_games { count.min(most) } else { 0 };
            for (place, entry) in (0..count).zip(&mut seats) {
                let seat = entry?.seat;
                if place < games {
                    by_game.push(ByGame { seat, player: kept.len() as u32, place })?;
                }
            }
            kept.extend((games > 0).then_some((rank, games)));
        }
        Ok(kept)
    }

    /// Writes the games that have a seat, in the order of the input, and then the seats.
    fn copy_games(&self, seats: Sorter<ByGame>) -> Result<u64> {
        thread::scope(|scope| {
            let (files, queue) = crossbeam_channel::bounded(0);
            let write = |queue: crossbeam_channel::Receiver<_>| {
                scope.spawn(|| queue.into_iter().try_for_each(|(index, rows)| self.writer.games(index, rows)))
            };
            let writers: Vec<_> = iter::repeat_n(queue, WRITERS).map(write).collect();
            let mut indices = 0..;
            let gathered = self.fill_files(seats, move |rows| {
                files
                    .send((indices.next().unwrap_or_default(), rows))
                    .map_err(|_| anyhow!("no file can be written"))
            });
            let games = gathered.and_then(|(games, by_row)| {
                let seat =
                    |ByRow { player, game, side, .. }| Seat { player, game, side: Side::BOTH[side as usize] };
                self.writer.seats(by_row.sorted()?.map(|entry| entry.map(seat))).map(|()| games)
            });
            for writer in writers {
                writer.join().map_err(|_| anyhow!("a writing thread stopped"))??;
            }
            games
        })
    }

    fn fill_files(
        &self,
        seats: Sorter<ByGame>,
        mut write: impl FnMut(GameRows) -> Result<()>,
    ) -> Result<(u64, Sorter<ByRow>)> {
        let (mut seats, mut by_row) = (seats.sorted()?.peekable(), Sorter::new(self.writer.scratch()));
        let (mut rows, mut kept, mut numbers) = (GameRows::default(), 0_u32, 0..);
        for path in self.extractions {
            extraction::read(path, true, |block| {
                let (mut moves, mut clocks) = (&block.moves[..], &block.clocks[..]);
                for (head, number) in block.heads.iter().zip(&mut numbers) {
                    let moves = moves.split_off(..head.moves as usize).unwrap_or_default();
                    let clocks = clocks.split_off(..head.clocks as usize).unwrap_or_default();
                    let mut players = None;
                    while let Some(entry) =
                        seats.next_if(|entry| !entry.as_ref().is_ok_and(|entry| entry.seat / 2 != number))
                    {
                        let ByGame { seat, player, place } = entry?;
                        let players = players.get_or_insert([None; 2]);
                        if player != NOBODY {
                            players[seat as usize % 2] = Some(player);
                            by_row.push(ByRow { player, place, game: kept, side: (seat % 2) as u32 })?;
                        }
                    }
                    let Some(players) = players else { continue };
                    rows.push(head.facts, players, moves, clocks);
                    kept = kept.checked_add(1).context("a dataset holds at most 4.29 billion games")?;
                    if rows.is_full() {
                        write(mem::take(&mut rows))?;
                    }
                }
                Ok(())
            })?;
        }
        if !rows.is_empty() {
            write(rows)?;
        }
        Ok((kept.into(), by_row))
    }
}
