//! Where games come from.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result, bail};
use chessprint_store::{file, misuse, settings};
use tempfile::TempPath;

use crate::read::{NoGames, probe};

/// One file of games, which can be read any number of times.
#[derive(Clone)]
pub struct Source {
    name: String,
    /// Changes when the content does.
    version: String,
    size: Option<u64>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    File(PathBuf),
    /// A copy of a stream, removed when the last source that needs it is dropped.
    Spool(Arc<TempPath>),
}

impl Source {
    /// The sources that command-line arguments stand for, in order, each once, and each seen to hold games.
    pub fn resolve(arguments: &[impl AsRef<OsStr>], _settings: &settings::Sources) -> Result<Vec<Self>> {
        let mut sources = Vec::new();
        let mut seen = HashSet::new();
        for argument in arguments {
            for source in Self::expand(argument.as_ref())? {
                if seen.insert(source.version.clone()) {
                    sources.push(source);
                } else {
                    tracing::warn!("{} is given twice, and is read once", source.name);
                }
            }
        }
        Ok(sources)
    }

    fn expand(argument: &OsStr) -> Result<Vec<Self>> {
        let path = Path::new(argument);
        let cannot_read = || format!("cannot read {}", path.display());
        let source = if argument == "-" {
            if io::stdin().is_terminal() {
                misuse!("`-` reads games from standard input, which is a terminal: pipe a file in");
            }
            Self::spool("standard input", &mut io::stdin())?
        } else {
            match fs::metadata(path).with_context(cannot_read)?.file_type() {
                kind if kind.is_dir() => return Self::folder(path),
                kind if kind.is_file() => Self::file(path)?,
                _ => Self::spool(
                    &path.display().to_string(),
                    &mut File::open(path).with_context(cannot_read)?,
                )?,
            }
        };
        probe(&source)?;
        Ok(vec![source])
    }

    fn folder(folder: &Path) -> Result<Vec<Self>> {
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut sources = Vec::new();
        for entry in walkdir::WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_visible)
        {
            let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
            if entry.file_type().is_file() && entry.path().extension() != Some(OsStr::new(file::UNFINISHED)) {
                let source = Self::file(entry.path())?;
                match probe(&source) {
                    Ok(()) => sources.push(source),
                    Err(error) if error.is::<NoGames>() => {
                        tracing::warn!("passing over {}: {}", source.name, error.root_cause())
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if sources.is_empty() {
            bail!("the folder {} holds no file of games", folder.display());
        }
        Ok(sources)
    }

    fn file(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let described = fs::canonicalize(path).and_then(|real| Ok((fs::metadata(&real)?, real)));
        let (metadata, real) = described.with_context(|| format!("cannot read {name}"))?;
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let version = format!("{real:?} {} {modified:?}", metadata.len());
        Ok(Self { name, version, size: Some(metadata.len()), place: Place::File(path.into()) })
    }

    fn spool(name: &str, input: &mut dyn Read) -> Result<Self> {
        let mut spool =
            file::Checksummed::new(tempfile::NamedTempFile::new().context("cannot make a temporary file")?);
        let size =
            io::copy(input, &mut spool).with_context(|| format!("cannot copy {name} to a temporary file"))?;
        let (spool, version) = spool.finish();
        Ok(Self {
            name: name.into(),
            version,
            size: Some(size),
            place: Place::Spool(spool.into_temp_path().into()),
        })
    }

    /// As the user would know it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Text that is the same for as long as the source is, under which work on it can be saved.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// In bytes as stored, if known.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => Some(path),
            Place::Spool(path) => Some(path),
        }
    }

    pub(crate) fn miscount(&self, _games: u64) -> Option<String> {
        None
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Read>> {
        let path = self.path().context("no path")?;
        Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", self.name))?))
    }
}
