//! `gallery.json`, and the names of the files beside it.

use anyhow::Result;
use chessprint_store::{Location, file};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{history::Rules, index};
use crate::style::{model_file::StyleModelFile, profile_file::ProfileStore};

pub const MANIFEST_FILE: &str = "gallery.json";
pub const PROFILE_FILE_PREFIX: &str = "players-";
const MODEL_FILE_PREFIX: &str = "model-";
const CHECKSUM_DIGITS: usize = 16;

/// A file that belongs to a file of profiles, and is named after it.
#[derive(Clone, Copy)]
pub enum Companion {
    /// What a merge needs of its players.
    Sums,
    /// What a search needs.
    Index,
}

impl Companion {
    const BOTH: [Self; 2] = [Self::Sums, Self::Index];

    fn prefix(self) -> &'static str {
        match self {
            Self::Sums => "sums-",
            Self::Index => "index-",
        }
    }

    pub fn stem(self, profile_file: &str) -> String {
        format!("{}{}", self.prefix(), file::checksum(profile_file.as_bytes()))
    }

    /// Its name, if it is among the names that are `present`.
    pub fn find<'a>(self, profile_file: &str, present: &'a [String]) -> Option<&'a String> {
        ProfileStore::names_with_stem(&self.stem(profile_file), present).next()
    }
}

/// `gallery.json`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The checksum of the model file, which is also in that file's name.
    pub model: String,
    pub skip_moves: u32,
    pub players: usize,
    /// The names of the files of profiles.
    #[serde(rename = "sheets")]
    pub files: Vec<String>,
    /// Those of `files` that were added to the gallery after it was made. Format version 1 does not say.
    pub added_sheets: Option<Vec<String>>,
    /// A hash of the model, the games and the flags that it was made from. Format version 1 does not say.
    pub made_from: Option<String>,
    /// A hash of the request that made it, which stays the same when the files that it names change.
    pub made_by: Option<String>,
    /// Which games make a vector, for the players whom a merge brings. Format version 1 does not say.
    pub rules: Option<Rules>,
    /// Whether games have been merged into it since it was made.
    #[serde(default)]
    pub has_merged: bool,
}

impl Manifest {
    pub fn read(folder: &Location) -> Result<Self> {
        file::read_json(&folder.join(MANIFEST_FILE))
    }

    /// The files of the players who were added.
    pub fn added_files(&self) -> Vec<String> {
        if let Some(added) = &self.added_sheets {
            return added.clone();
        }
        let Some(first_key) = self.enrolment_key() else { return self.files.clone() };
        self.files.iter().filter(|name| enrolment_key_in(name) != Some(first_key)).cloned().collect()
    }

    /// Equal for enrolments that make the same gallery. `None` if format version 1 has lost it with a replaced player.
    pub fn enrolment_key(&self) -> Option<&str> {
        // The files of the first enrolment come first.
        self.made_from.as_deref().or_else(|| enrolment_key_in(self.files.first()?))
    }

    pub fn model_file_name(&self) -> String {
        let checksum = self.model.replace(|c: char| !c.is_ascii_hexdigit(), "");
        format!("{MODEL_FILE_PREFIX}{checksum}.safetensors")
    }

    /// Makes files that are in the store its gallery. A gallery that was there stays whole until that moment.
    pub fn publish(&self, store: &ProfileStore, model: &StyleModelFile) -> Result<()> {
        let folder = &store.folder;
        if self.players > index::MAX_PLAYERS_WITHOUT {
            index::write_missing(store, &self.files)?;
        }
        folder.join(&self.model_file_name()).write(&model.bytes)?;
        folder.join(MANIFEST_FILE).write(file::to_json(self)?.as_bytes())?;
        self.remove_other_files(folder)
    }

    /// Removes what earlier galleries and stopped jobs have left in `folder`.
    pub fn remove_other_files(&self, folder: &Location) -> Result<()> {
        let present = folder.list()?;
        let mut current = HashSet::from_iter(self.files.iter().cloned());
        current.insert(self.model_file_name());
        for name in &self.files {
            current.extend(
                Companion::BOTH.iter().filter_map(|companion| companion.find(name, &present)).cloned(),
            );
        }
        for name in present.iter().filter(|&name| is_gallery_file(name) && !current.contains(name)) {
            folder.join(name).remove()?;
        }
        Ok(())
    }
}

/// The files of one enrolment are named `players-KEY-NUMBER`, until one is written anew without someone.
fn enrolment_key_in(file_name: &str) -> Option<&str> {
    let (key, _number) = file_name.strip_prefix(PROFILE_FILE_PREFIX)?.split_once('-')?;
    Some(key)
}

/// Whether this is a name that an enrolment gives to one of its files, or does while it writes one.
fn is_gallery_file(name: &str) -> bool {
    let finished =
        name.strip_suffix(file::UNFINISHED).and_then(|rest| rest.strip_suffix('.')).unwrap_or(name);
    let is_companion =
        Companion::BOTH.iter().any(|companion| has_checksummed_name(finished, companion.prefix(), ".arrow"));
    is_companion || is_profile_file(finished) || is_model_file(finished)
}

pub(super) fn is_profile_file(name: &str) -> bool {
    has_checksummed_name(name, PROFILE_FILE_PREFIX, ".arrow")
}

pub(super) fn is_model_file(name: &str) -> bool {
    has_checksummed_name(name, MODEL_FILE_PREFIX, ".safetensors")
}

fn has_checksummed_name(name: &str, prefix: &str, extension: &str) -> bool {
    let Some(middle) = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(extension)) else {
        return false;
    };
    let checksum = middle.rsplit('.').next().unwrap_or_default();
    checksum.len() == CHECKSUM_DIGITS && checksum.bytes().all(|byte| byte.is_ascii_hexdigit())
}
