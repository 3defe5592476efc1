//! The file that holds the games extracted from one source.
//!
//! It is blocks of four sections (entries, names, moves, clocks), then an empty section and the [`SourceCounts`].

use std::path::Path;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use chessprint_dataset::{
    GameMetadata,
    pgn::{Skip, SkipTally},
};
use chessprint_games::{Clock, PackedMove, Side};
use chessprint_telemetry::Progress;
use serde::{Deserialize, Serialize};

use crate::{
    name_policy::PlayerKey,
    stage_file::{StageReader, StageWriter},
};

/// Whether the dataset wants the player on one side of a game. The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum SeatStatus {
    /// The game names nobody on this side.
    Nameless = 0,
    Wanted = 1,
    /// Turned away for being a bot.
    Bot = 2,
    /// Turned away by the selection or by the user's lists.
    Unwanted = 3,
}

impl SeatStatus {
    const BY_NUMBER: [Self; 4] = [Self::Nameless, Self::Wanted, Self::Bot, Self::Unwanted];
}

/// The fixed-size part of a game, which is all that the merge sorts by. Its arrays are indexed by [`Side`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GameEntry {
    pub facts: GameMetadata,
    pub players: [PlayerKey; 2],
    pub move_count: u32,
    pub clock_count: u32,
    /// In bytes. Only the names of wanted players are kept.
    pub name_lengths: [u16; 2],
    /// Each the number of a [`SeatStatus`].
    statuses: [u16; 2],
}

impl GameEntry {
    /// One with no facts, moves or names yet.
    pub fn new(players: [PlayerKey; 2], statuses: [SeatStatus; 2]) -> Self {
        Self { players, statuses: statuses.map(|status| status as u16), ..Self::zeroed() }
    }

    pub fn status(&self, side: Side) -> SeatStatus {
        SeatStatus::BY_NUMBER[usize::from(self.statuses[side as usize]) % SeatStatus::BY_NUMBER.len()]
    }

    /// Whether the game names neither player.
    pub fn is_nameless(&self) -> bool {
        Side::BOTH.into_iter().all(|side| self.status(side) == SeatStatus::Nameless)
    }
}

/// Consecutive games of one source. Their names, moves and clocks lie back to back, in the order of the entries.
#[derive(Default)]
pub struct Block {
    pub entries: Vec<GameEntry>,
    pub names: Vec<u8>,
    pub moves: Vec<PackedMove>,
    pub clocks: Vec<Clock>,
}

/// What was read in one source.
#[derive(Default, Serialize, Deserialize)]
pub struct SourceCounts {
    /// Skipped ones included.
    pub games: u64,
    pub skipped: SkipTally,
}

pub struct ExtractionWriter {
    file: StageWriter,
    skipped: SkipTally,
}

impl ExtractionWriter {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { file: StageWriter::create(path)?, skipped: SkipTally::default() })
    }

    /// `game` counts from 0 in its source.
    pub fn note_skipped(&mut self, source_name: &str, game: u64, skip: &Skip) {
        self.skipped.note(source_name, game, skip);
    }

    pub fn write_block(&mut self, block: &Block) -> Result<()> {
        // An empty section of entries would be read as the end of the blocks.
        if block.entries.is_empty() {
            return Ok(());
        }
        self.file.write_section(&block.entries)?;
        self.file.write_section(&block.names)?;
        self.file.write_section(&block.moves)?;
        self.file.write_section(&block.clocks)
    }

    /// `games` is how many the source held.
    pub fn commit(mut self, games: u64) -> Result<()> {
        self.file.write_section::<GameEntry>(&[])?;
        self.file.write_json(&SourceCounts { games, skipped: self.skipped })?;
        self.file.commit()
    }
}

/// How much of each block to read.
#[derive(Clone, Copy)]
pub enum ReadMode {
    /// Only entries and names.
    WithoutMoves,
    /// Also moves and clocks.
    WithMoves,
}

/// Gives `visit` each block of a saved extraction.
///
/// `progress` advances by the file's size in bytes, a block at a time, so a cancelled job stops between blocks.
pub fn read_blocks(
    path: &Path,
    mode: ReadMode,
    progress: &Progress,
    mut visit: impl FnMut(&Block) -> Result<()>,
) -> Result<SourceCounts> {
    let mut file = StageReader::open(path, 0)?;
    let mut block = Block::default();
    let mut reported_bytes = 0;
    while block.read_next(&mut file, mode)? {
        visit(&block)?;
        progress.advance(file.position() - reported_bytes)?;
        reported_bytes = file.position();
    }
    let counts = file.read_json()?;
    progress.add(file.file_length() - reported_bytes);
    Ok(counts)
}

impl Block {
    /// Replaces this block with the file's next. Returns false after the last.
    fn read_next(&mut self, file: &mut StageReader, mode: ReadMode) -> Result<bool> {
        file.read_section(&mut self.entries)?;
        if self.entries.is_empty() {
            return Ok(false);
        }
        file.read_section(&mut self.names)?;
        let name_bytes = self.total(|entry| entry.name_lengths.map(usize::from).iter().sum());
        ensure!(name_bytes == self.names.len(), file.damage());
        match mode {
            ReadMode::WithoutMoves => {
                file.skip_section()?;
                file.skip_section()?;
            }
            ReadMode::WithMoves => {
                file.read_section(&mut self.moves)?;
                file.read_section(&mut self.clocks)?;
                let move_count = self.total(|entry| entry.move_count as usize);
                let clock_count = self.total(|entry| entry.clock_count as usize);
                ensure!(move_count == self.moves.len(), file.damage());
                ensure!(clock_count == self.clocks.len(), file.damage());
            }
        }
        Ok(true)
    }

    fn total(&self, length: impl Fn(&GameEntry) -> usize) -> usize {
        self.entries.iter().map(length).sum()
    }
}
