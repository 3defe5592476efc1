//! A gallery's folder: a manifest, a copy of the model, and files of profiles. Beside each of those is a file of its
//! players' sums, for merging, and in a large gallery one of their codes, for searching.

mod added_players;
mod blocks;
mod enrolment;
mod forgetting;
mod history;
mod index;
mod manifest;
mod merge;
mod search;

use std::{path::Path, sync::OnceLock};

use anyhow::{Result, anyhow, ensure};
use arrow_array::StringArray;
use chessprint_models::ModelContext;
use chessprint_store::{
    Location,
    folder::{self, Kind},
};

pub use self::{
    enrolment::{Enrolment, EnrolmentCounts, ExistingGallery},
    history::Rules,
    merge::MergeCounts,
    search::{Identification, Match, Reasons},
};
use self::{
    manifest::{MANIFEST_FILE, Manifest},
    search::Searchable,
};
use super::{
    model_file::StyleModelFile,
    profile::Profile,
    profile_file::{ProfileFile, ProfileStore},
    profiler::Profiler,
};
use crate::names::NameSearch;

/// Enrolled players, with the model that made their vectors. It is searched in `search.rs`, and changed in `merge.rs`
/// and `forgetting.rs`.
pub struct Gallery {
    /// Queries must be embedded by this model.
    pub file: StyleModelFile,
    pub(super) store: ProfileStore,
    manifest: Manifest,
    /// Read at the first search.
    searchable: OnceLock<Searchable>,
}

/// A row of a gallery's list of players.
pub struct EnrolledPlayer {
    /// As first spelled.
    pub name: String,
    /// Behind their vector.
    pub games: u32,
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
        Ok(Self {
            store: ProfileStore { folder, width: file.model.width() },
            file,
            manifest,
            searchable: OnceLock::new(),
        })
    }

    /// The folder that [`open`](Self::open) would read.
    pub fn find(path: &Path) -> Result<Location> {
        folder::find(&Location::parse(path)?, Kind::Gallery, MANIFEST_FILE)
    }

    /// The file that is replaced whenever the gallery in `folder` changes.
    pub fn manifest_in(folder: &Location) -> Location {
        folder.join(MANIFEST_FILE)
    }

    /// Everyone who is enrolled, in the order of the files. It needs no model.
    pub fn list(folder: &Location) -> Result<Vec<EnrolledPlayer>> {
        let store = ProfileStore { folder: folder.clone(), width: 0 };
        let mut players = Vec::new();
        for file in Manifest::read(folder)?.files {
            let (names, games) = store.names_and_games(&file)?;
            let rows = names.iter().flatten().zip(games.values());
            players.extend(rows.map(|(name, &games)| EnrolledPlayer { name: name.into(), games }));
        }
        Ok(players)
    }

    /// Which games make a vector, if the gallery says.
    pub fn rules(&self) -> Option<Rules> {
        self.manifest.rules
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
        Profiler { model: &self.file.model, skip_moves: self.skip_moves(), only, batcher: None }
    }

    /// An enrolled player.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        let mut search = NameSearch::new(name)?;
        for (index, file_name) in self.manifest.files.iter().enumerate() {
            let names = self.names(index)?;
            for (row, name) in names.iter().flatten().enumerate() {
                search.consider(name, || (file_name, row));
            }
            if search.is_done() {
                break;
            }
        }
        let (file_name, row) = search.finish().map_err(|suggestions| {
            let advice = suggestions.question().unwrap_or("give a SOURCE with their games".into());
            anyhow!("{name:?} is not enrolled in this gallery: {advice}")
        })?;
        Ok(self.store.open(file_name)?.profile(row))
    }

    /// The players of one of its files of profiles.
    pub(crate) fn names(&self, file: usize) -> Result<StringArray> {
        match self.searchable()?.names(file) {
            Some(names) => Ok(names.clone()),
            None => self.store.names(&self.manifest.files[file]),
        }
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
