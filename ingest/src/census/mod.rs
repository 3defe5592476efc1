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
use chessprint_dataset::{ScanEvent, Source, pgn::Games, scan_tags};
use chessprint_games::Side;
use foldhash::HashMap;

pub use self::row::{CensusRow, GameKind, GameStats, GroupKey};
use crate::{
    name_policy::NamePolicy,
    stage_file::{StageReader, StageWriter},
};

/// A census is partitioned by player into this many sections, which threads can fill and read independently.
pub const SECTIONS: usize = 128;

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
        // Rows are gathered first, so that each section is locked once and stays in the cache while it is filled.
        let rows_by_section = rows_by_section(games, names);
        for (rows, section) in rows_by_section.iter().zip(&self.sections) {
            let mut section = section.lock().unwrap_or_else(PoisonError::into_inner);
            for row in rows {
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

/// One row for each named player of each readable game.
fn rows_by_section(games: &mut Games<'_>, names: &NamePolicy) -> Vec<Vec<CensusRow>> {
    let mut sections = vec![Vec::new(); SECTIONS];
    let mut scratch = String::new();
    for record in games.filter(|record| record.check().is_ok()) {
        let tags = &record.tags;
        let players = names.players(tags, &mut scratch);
        let date = tags.date();
        let outcome = tags.outcome();
        let kind = GameKind::of(&record, players.is_self_play);
        for (side, player) in Side::BOTH.into_iter().zip(players.by_side) {
            let Some(player) = player else { continue };
            let group = GroupKey {
                player: player.key,
                month: date.month(),
                kind: kind.played_by_bot(tags.is_bot(side)),
            };
            let stats = GameStats::of_game(date, side, outcome, tags.rating(side));
            sections[player.key.short_hash() as usize % SECTIONS].push(CensusRow { group, stats });
        }
    }
    sections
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
