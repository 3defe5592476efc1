use std::path::Path;

use anyhow::{Result, bail};
use chessprint_games::PlayerId;
use chessprint_models::ModelContext;
use chessprint_store::{
    Location, file,
    folder::{self, Kind},
};
use serde::{Deserialize, Serialize};

use crate::{
    Profile, Profiler, StyleModelFile,
    names::Suggestions,
    sheet::{Binder, Sheet},
};

const MANIFEST: &str = "gallery.json";
/// What the name of each of a gallery's sheets starts with.
pub(crate) const SHEET: &str = "players-";
const MODEL: &str = "model-";

/// Enrolled players, with the model that made their vectors.
pub struct Gallery {
    /// Queries must be embedded by this model.
    pub file: StyleModelFile,
    pub(crate) binder: Binder,
    pub(crate) manifest: Manifest,
}

/// `gallery.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The checksum of the model file, which is also in that file's name.
    pub model: String,
    pub skip_moves: u32,
    pub players: usize,
    pub sheets: Vec<String>,
}

impl Manifest {
    fn model_name(&self) -> String {
        format!("{MODEL}{}.safetensors", self.model.replace(|c: char| !c.is_ascii_hexdigit(), ""))
    }

    /// Makes sheets that are in `folder` its gallery. One that was there stays whole until that moment.
    pub fn publish(&self, folder: &Location, model: &StyleModelFile) -> Result<()> {
        let model_name = self.model_name();
        folder.join(&model_name).write(&model.bytes)?;
        folder.join(MANIFEST).write(file::to_json(self)?.as_bytes())?;
        let is_outdated = |name: &String| {
            let is_own = |prefix, extension| {
                let stem = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(extension));
                stem.and_then(|stem| stem.rsplit('.').next()).is_some_and(is_checksum)
            };
            (is_own(SHEET, ".arrow") || is_own(MODEL, ".safetensors"))
                && *name != model_name
                && !self.sheets.contains(name)
        };
        folder.list()?.into_iter().filter(is_outdated).try_for_each(|name| folder.join(&name).remove())
    }
}

fn is_checksum(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Gallery {
    /// Opens a gallery, or the one inside a project folder.
    pub fn open(path: &Path, context: ModelContext) -> Result<Self> {
        let folder = folder::find(&Location::parse(path)?, Kind::Gallery, MANIFEST)?;
        let manifest: Manifest = file::read_json(&folder.join(MANIFEST))?;
        let file = StyleModelFile::read(&folder.join(&manifest.model_name()), context)?;
        Ok(Self { binder: Binder { folder, width: file.model.width() }, file, manifest })
    }

    /// Where it is.
    pub fn folder(&self) -> &Location {
        &self.binder.folder
    }

    /// How many are enrolled.
    pub fn players(&self) -> usize {
        self.manifest.players
    }

    /// Each player's first this many moves are ignored.
    pub fn skip_moves(&self) -> u32 {
        self.manifest.skip_moves
    }

    /// Whether vectors made so can be compared with its own.
    pub fn takes(&self, file: &StyleModelFile, skip_moves: u32) -> bool {
        file.checksum == self.file.checksum && skip_moves == self.skip_moves()
    }

    /// Makes profiles that can be compared with this gallery's.
    pub fn profiler<'a>(&'a self, only: Option<&'a str>) -> Profiler<'a> {
        Profiler { model: &self.file.model, skip_moves: self.skip_moves(), only }
    }

    /// An enrolled player.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        let (wanted, mut others) = (PlayerId::new(name), Suggestions::to(name));
        for sheet in self.sheets() {
            let sheet = sheet?;
            if let Some(row) = sheet.rows().find(|&row| PlayerId::new(sheet.names.value(row)) == wanted) {
                return Ok(sheet.profile(row));
            }
            sheet.names.iter().flatten().for_each(|name| others.consider(name));
        }
        let advice = others.question().unwrap_or("give a SOURCE with their games".into());
        bail!("{name:?} is not enrolled in {}: {advice}", self.folder())
    }

    /// One at a time, so that a gallery may be larger than memory.
    pub(crate) fn sheets(&self) -> impl Iterator<Item = Result<Sheet>> {
        self.manifest.sheets.iter().map(|name| self.binder.open(name))
    }
}
