//! The first stage: integer sums for each player, speed and month, from tags alone.
//!
//! Nothing here depends on the criteria, so other thresholds need no new census.

mod row;

use std::{
    mem,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use chessprint_config as config;
use chessprint_dataset::{ScanEvent, Source, pgn::Games, scan};
use chessprint_games::Side;
use foldhash::HashMap;

pub use row::{Group, Kind, Row, Sums};

use crate::{
    roster::Roster,
    stage_file::{StageReader, StageWriter},
};

/// A census is cut by player into this many sections, which threads can fill and read apart.
pub const SECTIONS: usize = 128;

type Table = Vec<Mutex<HashMap<Group, Sums>>>;

/// Takes the census of each source, and saves it at its path as soon as the source ends.
#[tracing::instrument(name = "census", level = "debug", skip_all)]
pub fn take(
    sources: &[Source],
    paths: &[PathBuf],
    settings: &config::Sources,
    roster: &Roster,
) -> Result<()> {
    let tables: Vec<Table> =
        sources.iter().map(|_| (0..SECTIONS).map(|_| Mutex::default()).collect()).collect();
    let map = |source: usize, games: &mut Games<'_>| count(games, roster, &tables[source]);
    scan("census", sources, settings, map, |source, scanned| {
        let ScanEvent::End { .. } = scanned else { return Ok(()) };
        let mut file = StageWriter::create(&paths[source])?;
        for section in &tables[source] {
            let section = mem::take(&mut *section.lock().unwrap_or_else(PoisonError::into_inner));
            file.section(&section.into_iter().map(|(group, sums)| Row { group, sums }).collect::<Vec<_>>())?;
        }
        file.commit()
    })
}

fn count(games: &mut Games<'_>, roster: &Roster, table: &Table) {
    // Gathered first, so that each section is locked once and stays in the cache while it is filled.
    let mut sections = vec![Vec::new(); SECTIONS];
    let mut scratch = String::new();
    for record in games.filter(|record| record.check().is_ok()) {
        let tags = &record.tags;
        let (people, is_self_play) = roster.people(tags, &mut scratch);
        let (date, outcome, kind) = (tags.date(), tags.outcome(), Kind::of(tags, is_self_play));
        for (side, person) in Side::BOTH.into_iter().zip(people) {
            let Some(person) = person else { continue };
            let group = Group {
                player: person.key,
                month: date.month(),
                kind: kind.played_by_bot(tags.is_bot(side)),
            };
            let sums = Sums::of_game(date, side, outcome, tags.rating(side));
            sections[person.key.0[0] as usize % SECTIONS].push(Row { group, sums });
        }
    }
    for (rows, section) in sections.iter().zip(table) {
        let mut section = section.lock().unwrap_or_else(PoisonError::into_inner);
        for row in rows {
            section.entry(row.group).and_modify(|sums| sums.add(&row.sums)).or_insert(row.sums);
        }
    }
}

/// A saved census, open for reading section by section.
pub struct Census {
    path: PathBuf,
    positions: Vec<u64>,
}

impl Census {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut file = StageReader::open(&path, 0)?;
        let mut position = |_| {
            let position = file.position();
            file.skip().map(|()| position)
        };
        Ok(Self { positions: (0..SECTIONS).map(&mut position).collect::<Result<_>>()?, path })
    }

    /// Replaces `rows` with one section's, in no particular order.
    pub fn read(&self, section: usize, rows: &mut Vec<Row>) -> Result<()> {
        StageReader::open(&self.path, self.positions[section])?.section(rows)
    }
}
