//! A gallery's folder: a manifest, a copy of the model, and files of profiles.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use chessprint_models::ModelContext;
use chessprint_store::{
    Location, file,
    folder::{self, Kind},
};
use serde::{Deserialize, Serialize};

use super::{
    model_file::StyleModelFile,
    profile::Profile,
    profile_file::{ProfileFile, ProfileStore},
    profiler::Profiler,
};
use crate::names::NameSearch;

pub(super) const MANIFEST_FILE: &str = "gallery.json";
pub(super) const PROFILE_FILE_PREFIX: &str = "players-";
const MODEL_FILE_PREFIX: &str = "model-";
const CHECKSUM_DIGITS: usize = 16;

/// Enrolled players, with the model that made their vectors. [`identify`](Self::identify) is in `search.rs`.
pub struct Gallery {
    /// Queries must be embedded by this model.
    pub file: StyleModelFile,
    pub(super) store: ProfileStore,
    pub(super) manifest: Manifest,
}

/// `gallery.json`.
#[derive(Serialize, Deserialize)]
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

    fn model_file_name(&self) -> String {
        let checksum = self.model.replace(|c: char| !c.is_ascii_hexdigit(), "");
        format!("{MODEL_FILE_PREFIX}{checksum}.safetensors")
    }

    /// Makes files that are in `folder` its gallery. A gallery that was there stays whole until that moment.
    pub fn publish(&self, folder: &Location, model: &StyleModelFile) -> Result<()> {
        let model_file_name = self.model_file_name();
        folder.join(&model_file_name).write(&model.bytes)?;
        folder.join(MANIFEST_FILE).write(file::to_json(self)?.as_bytes())?;
        for name in folder.list()? {
            let is_current = name == model_file_name || self.files.contains(&name);
            if is_gallery_file(&name) && !is_current {
                folder.join(&name).remove()?;
            }
        }
        Ok(())
    }
}

/// The files of one enrolment are named `players-KEY-NUMBER`, until one is written anew without someone.
fn enrolment_key_in(file_name: &str) -> Option<&str> {
    let (key, _number) = file_name.strip_prefix(PROFILE_FILE_PREFIX)?.split_once('-')?;
    Some(key)
}

/// Whether this is a name that an enrolment gives to a file of profiles or to a model, or does while it writes one.
fn is_gallery_file(name: &str) -> bool {
    let finished =
        name.strip_suffix(file::UNFINISHED).and_then(|rest| rest.strip_suffix('.')).unwrap_or(name);
    is_profile_file(finished) || is_model_file(finished)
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

impl Gallery {
    /// Opens a gallery, or the one inside a project folder.
    pub fn open(path: &Path, context: ModelContext) -> Result<Self> {
        let folder = Self::find(path)?;
        let manifest = Manifest::read(&folder)?;
        let model_file = folder.join(&manifest.model_file_name());
        let file = StyleModelFile::read(&model_file, context)?;
        ensure!(
            file.checksum == manifest.model,
            "{model_file} is damaged: it is not the model that made the gallery"
        );
        Ok(Self { store: ProfileStore { folder, width: file.model.width() }, file, manifest })
    }

    /// The folder that [`open`](Self::open) would read.
    pub fn find(path: &Path) -> Result<Location> {
        folder::find(&Location::parse(path)?, Kind::Gallery, MANIFEST_FILE)
    }

    /// Where it is.
    pub fn folder(&self) -> &Location {
        &self.store.folder
    }

    /// How many are enrolled.
    pub fn players(&self) -> usize {
        self.manifest.players
    }

    /// Each player's first this many moves are ignored.
    pub fn skip_moves(&self) -> u32 {
        self.manifest.skip_moves
    }

    /// Whether vectors made with this model and this many skipped moves can be compared with its own.
    pub fn is_compatible(&self, file: &StyleModelFile, skip_moves: u32) -> bool {
        file.checksum == self.file.checksum && skip_moves == self.skip_moves()
    }

    /// Makes profiles that can be compared with this gallery's.
    pub fn profiler<'a>(&'a self, only: Option<&'a str>) -> Profiler<'a> {
        Profiler { model: &self.file.model, skip_moves: self.skip_moves(), only }
    }

    /// An enrolled player.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        let mut search = NameSearch::new(name)?;
        for file in self.profile_files() {
            let file = file?;
            for row in file.rows() {
                search.consider(file.names.value(row), || file.profile(row));
            }
            if search.is_done() {
                break;
            }
        }
        search.finish().map_err(|suggestions| {
            let advice = suggestions.question().unwrap_or("give a SOURCE with their games".into());
            anyhow!("{name:?} is not enrolled in {}: {advice}", self.folder())
        })
    }

    pub(crate) fn store(&self) -> &ProfileStore {
        &self.store
    }

    /// Of the files of profiles.
    pub(crate) fn file_names(&self) -> &[String] {
        &self.manifest.files
    }

    /// Opens them one at a time, so that a gallery may be larger than memory.
    pub(crate) fn profile_files(&self) -> impl Iterator<Item = Result<ProfileFile>> {
        self.manifest.files.iter().map(|name| self.store.open(name))
    }
}
