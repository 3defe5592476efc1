//! A [`Source`], and the places that its bytes can be in.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result};
use chessprint_store::file::{self, Checksummed};
use tempfile::{NamedTempFile, TempPath};

use super::{
    download::{self, Download},
    remote_file::RemoteFile,
    sidecar::{SidecarEntry, Sidecars},
};

/// One file of games, which can be read any number of times.
#[derive(Clone)]
pub struct Source {
    name: String,
    content_id: String,
    size: Option<u64>,
    sidecar: SidecarEntry,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    File(PathBuf),
    /// A copy of a stream, removed when the last source that needs it is dropped.
    Spool(Arc<TempPath>),
    Remote {
        file: RemoteFile,
        /// Where its local copy is kept, if there is a cache.
        cache_path: Option<PathBuf>,
    },
}

impl Source {
    /// A regular file.
    pub(crate) fn local(path: &Path, sidecars: &mut Sidecars) -> Result<Self> {
        let name = path.display().to_string();
        let cannot_read = || format!("cannot read {name}");
        let canonical = fs::canonicalize(path).with_context(cannot_read)?;
        let metadata = fs::metadata(&canonical).with_context(cannot_read)?;
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self {
            name,
            content_id: format!("{canonical:?} {} {modified:?}", metadata.len()),
            size: Some(metadata.len()),
            sidecar: sidecars.look_up_local(path)?,
            origin: Origin::File(path.into()),
        })
    }

    /// A stream, which `write` copies to a temporary file, since a source may be read twice.
    pub(crate) fn spool(name: String, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut output = Checksummed::new(NamedTempFile::new().context("cannot make a temporary file")?);
        write(&mut output)?;
        let (spool, checksum) = output.finish();
        Ok(Self {
            name,
            content_id: checksum,
            size: Some(spool.as_file().metadata()?.len()),
            sidecar: SidecarEntry::default(),
            origin: Origin::Spool(spool.into_temp_path().into()),
        })
    }

    /// A file on a server. With a `cache_folder`, it is saved there as it is first read.
    pub(crate) fn remote(file: RemoteFile, cache_folder: Option<&Path>) -> Self {
        let content_id = file.version();
        let cache_name = format!("{}-{}", file::checksum(content_id.as_bytes()), file.local_name());
        Self {
            name: file.name(),
            content_id,
            size: file.size,
            sidecar: file.sidecar.clone(),
            origin: Origin::Remote { file, cache_path: cache_folder.map(|folder| folder.join(cache_name)) },
        }
    }

    /// Its name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A cache key for work on this source. It changes when the content does, or its listed checksum or count.
    pub fn version(&self) -> String {
        format!("{} {:?} {:?}", self.content_id, self.sidecar.sha256, self.sidecar.games)
    }

    /// In bytes as stored, if known.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Equal for a file that is given twice. It changes when the content does.
    pub(crate) fn content_id(&self) -> &str {
        &self.content_id
    }

    /// `None` for a remote source.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Spool(path) => Some(path),
            Origin::Remote { .. } => None,
        }
    }

    /// Whether a `sha256sums.txt` or a `counts.txt` beside it names it.
    pub(crate) fn is_listed(&self) -> bool {
        self.sidecar.sha256.is_some() || self.sidecar.games.is_some()
    }

    /// Its number of games according to a `counts.txt` beside it.
    pub(crate) fn listed_games(&self) -> Option<u64> {
        self.sidecar.games
    }

    /// Its bytes as stored. A wrong checksum shows as an error of the kind `InvalidData` at the end.
    pub(crate) fn open(&self) -> Result<Box<dyn Read>> {
        let opened = match &self.origin {
            Origin::File(path) => self.open_local(path),
            Origin::Spool(path) => self.open_local(path),
            Origin::Remote { file, cache_path: None } => Ok(self.sidecar.verify(Download::new(file, 0))),
            Origin::Remote { file, cache_path: Some(path) } => download::read_and_save(file, path),
        };
        opened.with_context(|| format!("cannot read {}", self.name))
    }

    fn open_local(&self, path: &Path) -> Result<Box<dyn Read>> {
        Ok(self.sidecar.verify(File::open(path)?))
    }
}
