//! A [`Source`], and the places that its bytes can be in.

use std::{
    fs::{self, File},
    io::{Cursor, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result, bail, ensure};
use chessprint_store::{
    ScratchFolder,
    file::{self, Checksummed},
};
use tempfile::{NamedTempFile, TempPath};

use super::{
    download::{self, Download},
    remote_file::RemoteFile,
    server::ByteRange,
    sidecar::{SidecarEntry, Sidecars},
    unchanged::{CHANGED, RepeatedReader, StampedReader},
};
use crate::{arrow::DatasetSource, stamp::FileStamp};

/// One file of games or one dataset, which can be read any number of times. Reading fails if it has changed meanwhile.
#[derive(Clone)]
pub struct Source {
    name: String,
    content_id: String,
    size: Option<u64>,
    sidecar: SidecarEntry,
    origin: Origin,
    /// The checksum of its bytes, once it or a clone has been read to the end.
    first_pass: Arc<OnceLock<u64>>,
}

#[derive(Clone)]
enum Origin {
    File {
        path: PathBuf,
        stamp: FileStamp,
    },
    /// A copy of a stream, removed when the last source that needs it is dropped.
    Spool(Arc<Spool>),
    Memory(Arc<[u8]>),
    Remote {
        file: RemoteFile,
        /// Where its local copy is kept, if there is a cache.
        cache_path: Option<PathBuf>,
    },
    Dataset(Arc<DatasetSource>),
}

struct Spool {
    path: TempPath,
    _folder: ScratchFolder,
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
            origin: Origin::File { path: path.into(), stamp: FileStamp::of(&metadata) },
            first_pass: Arc::default(),
        })
    }

    /// A stream, which `write` copies to a temporary file, since a source may be read twice.
    pub(crate) fn spool(name: String, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let folder = ScratchFolder::new()?;
        let spool = NamedTempFile::new_in(folder.path()).context("cannot make a temporary file")?;
        let mut output = Checksummed::new(spool);
        write(&mut output)?;
        let (spool, checksum) = output.finish();
        Ok(Self {
            name,
            content_id: checksum,
            size: Some(spool.as_file().metadata()?.len()),
            sidecar: SidecarEntry::default(),
            origin: Origin::Spool(Arc::new(Spool { path: spool.into_temp_path(), _folder: folder })),
            first_pass: Arc::default(),
        })
    }

    /// The content of a file, which is in memory.
    pub(crate) fn in_memory(name: &str, bytes: Arc<[u8]>) -> Self {
        Self {
            name: name.into(),
            content_id: file::checksum(&bytes),
            size: Some(bytes.len() as u64),
            sidecar: SidecarEntry::default(),
            origin: Origin::Memory(bytes),
            first_pass: Arc::default(),
        }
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
            first_pass: Arc::default(),
        }
    }

    /// The games of a dataset.
    pub(crate) fn of_dataset(name: String, dataset: DatasetSource) -> Self {
        Self {
            name,
            content_id: format!("dataset {}", dataset.dataset().fingerprint()),
            size: Some(dataset.file_sizes().sum()),
            sidecar: SidecarEntry::default(),
            origin: Origin::Dataset(dataset.into()),
            first_pass: Arc::default(),
        }
    }

    /// `None` unless it is a dataset.
    pub fn dataset(&self) -> Option<&Arc<DatasetSource>> {
        let Origin::Dataset(dataset) = &self.origin else { return None };
        Some(dataset)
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

    /// `None` unless it is a local file.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File { path, .. } => Some(path),
            Origin::Spool(spool) => Some(&spool.path),
            Origin::Memory(_) | Origin::Remote { .. } | Origin::Dataset(_) => None,
        }
    }

    /// Whether a `sha256sums.txt` or a `counts.txt` beside it names it.
    pub(crate) fn is_listed(&self) -> bool {
        self.sidecar.sha256.is_some() || self.sidecar.games.is_some()
    }

    /// Its number of games according to a `counts.txt` beside it. That is only a count of lines, so it is ignored where
    /// a SHA-256 is checked.
    pub(crate) fn listed_games(&self) -> Option<u64> {
        if self.sidecar.sha256.is_some() { None } else { self.sidecar.games }
    }

    /// Fails if it is a local file that has been rewritten, replaced or removed.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if let Origin::File { path, stamp } = &self.origin {
            let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", self.name))?;
            ensure!(FileStamp::of(&metadata) == *stamp, "cannot read {}: {CHANGED}", self.name);
        }
        Ok(())
    }

    /// Its bytes as stored. A wrong checksum shows as an error of the kind `InvalidData` at the end.
    pub(crate) fn open(&self) -> Result<Box<dyn Read>> {
        let input = self.open_origin().with_context(|| format!("cannot read {}", self.name))?;
        Ok(Box::new(RepeatedReader::new(input, self.first_pass.clone())))
    }

    /// Where a cache has its copy, which is then read in its place.
    pub(crate) fn cached_copy(&self) -> Option<&Path> {
        let Origin::Remote { cache_path, .. } = &self.origin else { return None };
        cache_path.as_deref().filter(|path| path.exists())
    }

    /// Whether it is remote, and has or will get a copy in the cache.
    pub(crate) fn is_cached(&self) -> bool {
        matches!(self.origin, Origin::Remote { cache_path: Some(_), .. })
    }

    /// `None` if reading it needs no server.
    pub(super) fn download_url(&self) -> Option<&str> {
        let Origin::Remote { file, .. } = &self.origin else { return None };
        self.cached_copy().is_none().then_some(&file.url)
    }

    /// Whether its size is known, and [`open_range`](Self::open_range) costs no more than the range.
    pub(crate) fn serves_ranges(&self) -> Result<bool> {
        match &self.origin {
            Origin::Remote { file, .. } if self.cached_copy().is_none() => Ok(file.serves_ranges()?),
            _ => Ok(self.size.is_some()),
        }
    }

    /// Some of its bytes as stored, which no checksum covers.
    pub(crate) fn open_range(&self, range: Range<u64>) -> Result<Box<dyn Read>> {
        if let Some(path) = self.path().or(self.cached_copy()) {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(range.start))?;
            return Ok(Box::new(file.take(range.end - range.start)));
        }
        if let Origin::Memory(bytes) = &self.origin {
            let mut cursor = Cursor::new(bytes.clone());
            cursor.set_position(range.start);
            return Ok(Box::new(cursor.take(range.end - range.start)));
        }
        let Origin::Remote { file, .. } = &self.origin else { bail!("a dataset is not one file") };
        Ok(Box::new(Download::new(file, ByteRange { start: range.start, end: Some(range.end) })))
    }

    fn open_origin(&self) -> Result<Box<dyn Read>> {
        Ok(match &self.origin {
            Origin::File { path, stamp } => {
                self.sidecar.verify(StampedReader { file: File::open(path)?, stamp: *stamp })
            }
            Origin::Spool(spool) => Box::new(File::open(&spool.path)?),
            Origin::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            Origin::Remote { file, cache_path: None } => {
                self.sidecar.verify(Download::new(file, ByteRange::WHOLE))
            }
            Origin::Remote { file, cache_path: Some(path) } => download::read_and_save(file, path)?,
            Origin::Dataset(_) => bail!("a dataset is not one file"),
        })
    }
}
