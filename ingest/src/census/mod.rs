//! The first stage: integer sums for each player, speed and month, from tags alone.
//!
//! Nothing here depends on the criteria, so other thresholds need no new census.

mod row;

use std::{
    mem,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use chessprint_config as config;
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, RawGame},
    scan_tags,
};
use chessprint_games::Side;
use foldhash::HashMap;

pub use self::row::{CensusRow, GameKind, GameStats, GroupKey};
use crate::{
    name_policy::NamePolicy,
    stage_file::{StageReader, StageWriter},
};

/// A census is partitioned by player into this many sections, which threads can fill and read independently.
pub const SECTIONS: usize = 128;

/// The rows of this many games stay in the processor's cache while they are gathered.
const GATHERED_GAMES: usize = 4096;

/// Takes the census of each source, and saves it at its path as soon as the source ends.
#[tracing::instrument(name = "census", level = "debug", skip_all)]
pub fn run(
    sources: &[Source],
    paths: &[PathBuf],
    settings: &config::Sources,
    names: &NamePolicy,
) -> Result<()> {
    let builders: Vec<_> = sources.iter().map(|_| CensusBuilder::new()).collect();
    scan_tags(
        "census",
        sources,
        settings,
        |source, games| builders[source].count(games, names),
        |source, event| match event {
            ScanEvent::Games { .. } => Ok(()),
            ScanEvent::End { .. } => builders[source].save(&paths[source]),
        },
    )
}

/// The census of one source, while threads add to it.
struct CensusBuilder {
    sections: Vec<Mutex<HashMap<GroupKey, GameStats>>>,
}

impl CensusBuilder {
    fn new() -> Self {
        Self { sections: (0..SECTIONS).map(|_| Mutex::default()).collect() }
    }

    fn count(&self, games: &mut Games<'_>, names: &NamePolicy) {
        // Rows are gathered first, so that each section is locked once for many of them.
        let mut rows_by_section = vec![Vec::new(); SECTIONS];
        let mut scratch = String::new();
        let mut gathered = 0;
        games.visit(|record| {
            push_rows(record, names, &mut scratch, &mut rows_by_section);
            gathered += 1;
            if gathered % GATHERED_GAMES == 0 {
                self.add(&mut rows_by_section);
            }
        });
        self.add(&mut rows_by_section);
    }

    /// Leaves each list of rows empty.
    fn add(&self, rows_by_section: &mut [Vec<CensusRow>]) {
        for (rows, section) in rows_by_section.iter_mut().zip(&self.sections) {
            let mut section = section.lock().unwrap_or_else(PoisonError::into_inner);
            for row in rows.drain(..) {
                section.entry(row.group).and_modify(|stats| stats.add(&row.stats)).or_insert(row.stats);
            }
        }
    }

    /// Writes the sections, and frees each as it goes.
    fn save(&self, path: &Path) -> Result<()> {
        let mut file = StageWriter::create(path)?;
        for section in &self.sections {
            let groups = mem::take(&mut *section.lock().unwrap_or_else(PoisonError::into_inner));
            let rows: Vec<_> = groups.into_iter().map(|(group, stats)| CensusRow { group, stats }).collect();
            file.write_section(&rows)?;
        }
        file.commit()
    }
}

/// One row for each named player, if the game is readable.
fn push_rows(
    record: &RawGame<'_>,
    names: &NamePolicy,
    scratch: &mut String,
    sections: &mut [Vec<CensusRow>],
) {
    if record.check().is_err() {
        return;
    }
    let tags = &record.tags;
    let players = names.players(tags, scratch);
    let date = tags.date();
    let outcome = tags.outcome();
    let kind = GameKind::of(record, players.is_self_play);
    for side in Side::BOTH {
        let Some(player) = &players.by_side[side as usize] else { continue };
        let group =
            GroupKey { player: player.key, month: date.month(), kind: kind.played_by_bot(tags.is_bot(side)) };
        let stats = GameStats::of_game(date, side, outcome, tags.rating(side));
        sections[player.key.short_hash() as usize % SECTIONS].push(CensusRow { group, stats });
    }
}

/// A saved census, open for reading section by section.
pub struct Census {
    path: PathBuf,
    /// The byte at which each section starts.
    positions: Vec<u64>,
}

impl Census {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut file = StageReader::open(&path, 0)?;
        let mut positions = Vec::with_capacity(SECTIONS);
        for _ in 0..SECTIONS {
            positions.push(file.position());
            file.skip_section()?;
        }
        Ok(Self { path, positions })
    }

    /// Replaces `rows` with one section's, in no particular order.
    pub fn read_section(&self, section: usize, rows: &mut Vec<CensusRow>) -> Result<()> {
        StageReader::open(&self.path, self.positions[section])?.read_section(rows)
    }
}
