//! Search that reads few of a gallery's vectors.
//!
//! Every player's score is estimated from a [code](quantiser) of a sixteenth of their vector's size, which is in memory.
//! Those who may be among the nearest, and those with most of the probability, are then read and scored exactly.

mod file;
mod quantiser;
mod shortlist;

use std::fs::File;

use anyhow::{Context, Result};
use arrow_array::StringArray;
use chessprint_dataset::ipc;
use chessprint_models::SampleInfo;
use chessprint_telemetry::{Progress, Unit};
use foldhash::HashMap;
use rayon::prelude::*;

pub use self::shortlist::{Scored, Shortlist};
use self::{file::IndexFile, quantiser::Quantiser};
use super::manifest::Companion;
use crate::{
    opening_lines::OpeningLines,
    style::profile_file::{ProfileStore, sample_info},
};

/// A gallery of no more players is quicker to search whole.
pub const MAX_PLAYERS_WITHOUT: usize = 4096;

/// The codes of all a gallery's players. It keeps their files open, and so outlasts the gallery's replacement.
pub struct Index {
    store: ProfileStore,
    quantiser: Quantiser,
    parts: Vec<Part>,
    /// Each different sample of games that a player has.
    samples: Vec<SampleInfo>,
    /// For each player, through all the parts, an index into `samples`.
    sample_of: Vec<u32>,
}

/// For one file of profiles.
struct Part {
    name: String,
    profiles: File,
    index: IndexFile,
    /// The number of its first player, counting through all the parts.
    first: usize,
}

/// What is done about a file of profiles whose index is missing or damaged.
#[derive(Clone, Copy, PartialEq)]
pub enum WhenMissing {
    /// It is made in memory, which takes several times as long as one exact search.
    Build,
    GiveUp,
}

/// Writes the index of each file of profiles that has none, or a damaged one.
pub fn write_missing(store: &ProfileStore, profile_files: &[String]) -> Result<()> {
    let quantiser = Quantiser::new(store.width);
    let present = store.folder.list()?;
    let progress = Progress::new("index", Unit::Items("files"), 0, profile_files.len() as u64);
    profile_files.par_iter().try_for_each(|name| {
        if !matches!(read(store, name, &present, &quantiser), Some(Ok(_))) {
            let bytes = ipc::encode(&file::build(store, name, &quantiser)?, Vec::new())?;
            store.write_bytes(&Companion::Index.stem(name), &bytes)?;
        }
        Ok(progress.advance(1)?)
    })
}

/// `None` if the file of profiles has no index among the names that are `present`.
fn read(
    store: &ProfileStore,
    profile_file: &str,
    present: &[String],
    quantiser: &Quantiser,
) -> Option<Result<IndexFile>> {
    let name = Companion::Index.find(profile_file, present)?;
    Some(store.read(name, |batch| IndexFile::new(batch, quantiser)))
}

impl Index {
    /// `None` if the gallery is on S3, or if it gives up.
    pub fn open(
        store: &ProfileStore,
        profile_files: &[String],
        when_missing: WhenMissing,
    ) -> Result<Option<Self>> {
        let Some(folder) = store.folder.path() else { return Ok(None) };
        let quantiser = Quantiser::new(store.width);
        let present = store.folder.list()?;
        let indexes = profile_files.par_iter().map(|name| {
            match read(store, name, &present, &quantiser) {
                Some(Ok(index)) => return Ok(Some(index)),
                Some(Err(error)) => {
                    tracing::warn!("{error:#}; searching is slower until the gallery is next changed")
                }
                None => {}
            }
            if when_missing == WhenMissing::GiveUp {
                return Ok(None);
            }
            Ok(IndexFile::new(&file::build(store, name, &quantiser)?, &quantiser))
        });
        let Some(indexes) = indexes.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };

        let mut whole = Self {
            store: store.clone(),
            quantiser,
            parts: Vec::new(),
            samples: Vec::new(),
            sample_of: Vec::new(),
        };
        let mut sample_indices = HashMap::default();
        for (name, index) in profile_files.iter().zip(indexes) {
            let first = whole.sample_of.len();
            for (&games, &clocks) in index.games.values().iter().zip(index.clocks.values()) {
                let sample = *sample_indices.entry((games, clocks)).or_insert_with(|| {
                    whole.samples.push(sample_info(games, clocks));
                    whole.samples.len() as u32 - 1
                });
                whole.sample_of.push(sample);
            }
            let profiles = File::open(folder.join(name)).with_context(|| store.unreadable(name))?;
            whole.parts.push(Part { name: name.clone(), profiles, index, first });
        }
        Ok(Some(whole))
    }

    /// The players of one file of profiles.
    pub fn names(&self, file: usize) -> &StringArray {
        &self.parts[file].index.names
    }

    /// Reads those of the player with this number.
    pub fn vector_and_lines(&self, player: usize) -> Result<(Vec<f32>, OpeningLines)> {
        let (Part { name, profiles, index, .. }, row) = self.locate(player);
        let stored =
            index.read_row(profiles, row, self.store.width).with_context(|| self.store.unreadable(name))?;
        let lines = index.read_lines(profiles, row).with_context(|| self.store.unreadable(name))?;
        Ok((stored.vector, lines))
    }

    /// The part that has the player with this number, and their row in it.
    fn locate(&self, player: usize) -> (&Part, usize) {
        let part = &self.parts[self.parts.partition_point(|part| part.first <= player) - 1];
        (part, player - part.first)
    }
}
