//! The merge's last passes: copying the games that are kept into the dataset, and writing their seats.

use std::{iter::Peekable, mem, path::PathBuf, thread};

use anyhow::{Context, Result, anyhow};
use chessprint_dataset::{DatasetWriter, GameRows, Seat};
use chessprint_games::Side;
use chessprint_telemetry::Progress;
use crossbeam_channel::{Receiver, Sender};

use super::{
    progress::CancelCheck,
    records::{NO_PLAYER, SeatByGame, SeatByRow},
    sorter::{ExternalSorter, Sorted},
};
use crate::extraction::{Block, ReadMode, read_blocks};

/// Threads that encode and write files of games. More would only wait for the disk.
const WRITER_THREADS: usize = 3;

/// One file of the dataset's table of games.
struct GamesFile {
    index: usize,
    rows: GameRows,
}

/// Writes the games that have one of `seats`, in the order of the input, and then the seats. Returns how many games.
pub fn write_games_and_seats(
    extractions: &[PathBuf],
    seats: ExternalSorter<SeatByGame>,
    has_flags: bool,
    writer: &DatasetWriter,
    progress: &Progress,
) -> Result<u64> {
    thread::scope(|scope| {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        let mut threads = Vec::new();
        for _ in 0..WRITER_THREADS {
            let receiver = receiver.clone();
            threads.push(scope.spawn(move || write_files(receiver, writer)));
        }
        // Now sending fails, and does not block, once every thread has failed.
        drop(receiver);

        // This drops the sender however it ends, also when it is cancelled, and the threads then end.
        let games = copy_all(extractions, seats, has_flags, sender, writer, progress);
        // A thread's error comes first, since it is the cause of a failure to send.
        for thread in threads {
            thread.join().map_err(|_| anyhow!("a writing thread stopped"))??;
        }
        games
    })
}

fn write_files(files: Receiver<GamesFile>, writer: &DatasetWriter) -> Result<()> {
    for file in files {
        writer.games(file.index, file.rows)?;
    }
    Ok(())
}

fn copy_all(
    extractions: &[PathBuf],
    seats: ExternalSorter<SeatByGame>,
    has_flags: bool,
    files: Sender<GamesFile>,
    writer: &DatasetWriter,
    progress: &Progress,
) -> Result<u64> {
    let mut copier = GameCopier {
        kept_seats: seats.into_sorted()?.peekable(),
        written_seats: ExternalSorter::new(writer.scratch()),
        has_flags,
        rows: GameRows::new(has_flags),
        files,
        files_sent: 0,
        games_seen: 0,
        games_kept: 0,
    };
    for path in extractions {
        read_blocks(path, ReadMode::WithMoves, progress, |block| copier.copy_block(block))?;
    }
    let games_kept = copier.games_kept;
    write_seats(copier.finish()?, writer, progress)?;
    Ok(games_kept.into())
}

fn write_seats(seats: ExternalSorter<SeatByRow>, writer: &DatasetWriter, progress: &Progress) -> Result<()> {
    let mut cancel_check = CancelCheck::new(progress);
    writer.seats(seats.into_sorted()?.map(|record| {
        cancel_check.count_record()?;
        let SeatByRow { player_row, game_row, side, .. } = record?;
        Ok(Seat { player: player_row, game: game_row, side: Side::BOTH[side as usize] })
    }))
}

/// Walks the extractions and the kept seats together, since both are in the order of the games' numbers.
struct GameCopier {
    kept_seats: Peekable<Sorted<SeatByGame>>,
    /// The seats of the games that have been copied, now with those games' rows.
    written_seats: ExternalSorter<SeatByRow>,
    has_flags: bool,
    /// The file that is being filled.
    rows: GameRows,
    files: Sender<GamesFile>,
    files_sent: usize,
    /// Also the number of the next game.
    games_seen: u64,
    /// Also the row of the next game that is kept.
    games_kept: u32,
}

impl GameCopier {
    fn copy_block(&mut self, block: &Block) -> Result<()> {
        let mut unread_moves = &block.moves[..];
        let mut unread_clocks = &block.clocks[..];
        for entry in &block.entries {
            let moves = unread_moves.split_off(..entry.move_count as usize).unwrap_or_default();
            let clocks = unread_clocks.split_off(..entry.clock_count as usize).unwrap_or_default();
            let game_number = self.games_seen;
            self.games_seen += 1;
            let Some(players) = self.take_seats(game_number)? else { continue };
            self.rows.push(entry.facts, players, moves, clocks);
            self.games_kept =
                self.games_kept.checked_add(1).context("a dataset holds at most 4.29 billion games")?;
            if self.rows.is_full() {
                self.send_file()?;
            }
        }
        Ok(())
    }

    /// Takes a game's seats, and returns its players' rows by [`Side`]. `None` if the game is not kept.
    fn take_seats(&mut self, game_number: u64) -> Result<Option<[Option<u32>; 2]>> {
        let mut is_kept = false;
        let mut players = [None; 2];
        while let Some(record) = self.kept_seats.next_if(|record| match record {
            Ok(record) => record.seat.game_number() == game_number,
            // An error is taken, to be returned.
            Err(_) => true,
        }) {
            let SeatByGame { seat, player_row, ordinal } = record?;
            is_kept = true;
            if player_row != NO_PLAYER {
                let side = seat.side();
                players[side as usize] = Some(player_row);
                let game_row = self.games_kept;
                self.written_seats.push(SeatByRow { player_row, ordinal, game_row, side: side as u32 })?;
            }
        }
        Ok(is_kept.then_some(players))
    }

    fn send_file(&mut self) -> Result<()> {
        let file = GamesFile {
            index: self.files_sent,
            rows: mem::replace(&mut self.rows, GameRows::new(self.has_flags)),
        };
        self.files_sent += 1;
        self.files.send(file).map_err(|_| anyhow!("no file can be written"))
    }

    /// Sends the last file, and returns the seats of all games.
    fn finish(mut self) -> Result<ExternalSorter<SeatByRow>> {
        if !self.rows.is_empty() {
            self.send_file()?;
        }
        Ok(self.written_seats)
    }
}
