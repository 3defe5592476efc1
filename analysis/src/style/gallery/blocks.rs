//! A block is a file of profiles with the file of its players' sums. Someone who has too few games is only in the latter.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch, StringArray};
use chessprint_dataset::{
    Forgotten,
    ipc::{self, column},
};
use chessprint_games::PlayerId;
use chessprint_store::file;
use foldhash::HashSet;

use super::manifest::{Companion, PROFILE_FILE_PREFIX};
use crate::style::{profile::Profile, profile_file::ProfileStore};

/// Players in one block.
pub const BLOCK_PLAYERS: usize = 2048;
/// Players whose games one thread embeds together.
pub const TASK_PLAYERS: usize = 16;

pub type PlayerIds = HashSet<Option<PlayerId>>;

/// One player of a block.
pub struct Member {
    pub name: String,
    /// A [`History`](super::history::History).
    pub history: Vec<u8>,
    pub profile: Option<Profile>,
}

/// A block's file of sums.
pub struct SumsFile {
    pub names: StringArray,
    pub histories: LargeBinaryArray,
}

/// Who is in some blocks.
#[derive(Default)]
pub struct Roster {
    /// Those with a vector.
    pub enrolled: PlayerIds,
    /// Also those with too few games.
    pub everyone: PlayerIds,
}

/// The blocks in one folder, as it was when this was made. Each is known by the name of its file of profiles.
pub struct Blocks<'a> {
    store: &'a ProfileStore,
    present: Vec<String>,
}

impl<'a> Blocks<'a> {
    pub fn list(store: &'a ProfileStore) -> Result<Self> {
        Ok(Self { store, present: store.folder.list()? })
    }

    /// An undamaged block with this stem, and with nobody who is forgotten.
    pub fn find(&self, stem: &str, forgotten: &Forgotten) -> Option<String> {
        let is_usable = |name: &&String| match self.sums(name) {
            Ok(Some(sums)) => {
                self.store.open(name).is_ok()
                    && !sums.names.iter().flatten().any(|name| forgotten.contains(name))
            }
            Ok(None) | Err(_) => false,
        };
        ProfileStore::names_with_stem(stem, &self.present).find(is_usable).cloned()
    }

    pub fn has_sums(&self, block: &str) -> bool {
        Companion::Sums.find(block, &self.present).is_some()
    }

    /// `None` if the block has none, as in format version 1.
    pub fn sums(&self, block: &str) -> Result<Option<SumsFile>> {
        let columns = |batch: &RecordBatch| {
            Some(SumsFile { names: column(batch, "player")?, histories: column(batch, "history")? })
        };
        Companion::Sums.find(block, &self.present).map(|name| self.store.read(name, columns)).transpose()
    }

    /// Returns the block's name. Without a `stem`, that follows from its content.
    pub fn write(&self, stem: Option<&str>, members: Vec<Member>) -> Result<String> {
        let names = StringArray::from_iter_values(members.iter().map(|member| &member.name));
        let histories = LargeBinaryArray::from_iter_values(members.iter().map(|member| &member.history));
        let profiles: Vec<_> = members.into_iter().filter_map(|member| member.profile).collect();
        self.write_files(stem, &profiles, Some(SumsFile { names, histories }))
    }

    fn write_files(
        &self,
        stem: Option<&str>,
        profiles: &[Profile],
        sums: Option<SumsFile>,
    ) -> Result<String> {
        let Some(SumsFile { names, histories }) = sums else {
            return self.store.write(&format!("{PROFILE_FILE_PREFIX}kept"), profiles);
        };
        let batch = RecordBatch::try_from_iter([
            ("player", Arc::new(names) as ArrayRef),
            ("history", Arc::new(histories)),
        ])?;
        let sums = ipc::encode(&batch, Vec::new())?;
        // Two blocks may have equal profiles and different sums.
        let own_stem = format!("{PROFILE_FILE_PREFIX}kept{}", file::checksum(&sums));
        let block = self.store.write(stem.unwrap_or(&own_stem), profiles)?;
        self.store.write_bytes(&Companion::Sums.stem(&block), &sums)?;
        Ok(block)
    }

    pub fn remove(&self, blocks: &[String]) -> Result<()> {
        for block in blocks {
            for name in Companion::Sums.find(block, &self.present).into_iter().chain([block]) {
                self.store.folder.join(name).remove()?;
            }
        }
        Ok(())
    }

    pub fn roster(&self, blocks: &[String]) -> Result<Roster> {
        let mut roster = Roster::default();
        for block in blocks {
            roster.enrolled.extend(self.store.open(block)?.names.iter().flatten().map(PlayerId::new));
            if let Some(sums) = self.sums(block)? {
                roster.everyone.extend(sums.names.iter().flatten().map(PlayerId::new));
            }
        }
        roster.everyone.extend(roster.enrolled.iter().cloned());
        Ok(roster)
    }

    /// Blocks with the same players, less those whose names are `is_removed`. Only one that loses someone is written anew.
    pub fn without(&self, blocks: &[String], is_removed: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut remaining = Vec::new();
        for block in blocks {
            let file = self.store.open(block)?;
            let sums = self.sums(block)?;
            let names = sums.as_ref().map_or(&file.names, |sums| &sums.names);
            let kept: Vec<_> =
                (0..).zip(names.iter().flatten()).filter(|(_, name)| !is_removed(name)).collect();
            if kept.is_empty() {
                continue;
            }
            if kept.len() == names.iter().len() {
                remaining.push(block.clone());
                continue;
            }
            let rows = file.rows().filter(|&row| !is_removed(file.names.value(row)));
            let profiles: Vec<_> = rows.map(|row| file.profile(row)).collect();
            let sums = sums.as_ref().map(|sums| SumsFile {
                names: StringArray::from_iter_values(kept.iter().map(|&(_, name)| name)),
                histories: LargeBinaryArray::from_iter_values(
                    kept.iter().map(|&(row, _)| sums.histories.value(row)),
                ),
            });
            remaining.push(self.write_files(None, &profiles, sums)?);
        }
        Ok(remaining)
    }
}
