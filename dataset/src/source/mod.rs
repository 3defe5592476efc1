//! Where games come from.

mod account;
mod download;
mod fetch;
mod http;
mod lists;
mod remote;
mod resolve;
mod retry;
mod s3;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tempfile::TempPath;

pub use fetch::{Fetch, Fetched};

use self::{lists::Listed, remote::RemoteFile};

/// One file of games, which can be read any number of times.
#[derive(Clone)]
pub struct Source {
    name: String,
    /// Changes when the content does.
    version: String,
    size: Option<u64>,
    listed: Listed,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    File(PathBuf),
    /// A copy of a stream, removed when the last source that needs it is dropped.
    Spool(Arc<TempPath>),
    /// With the path at which it is cached, if it is to be.
    Remote(RemoteFile, Option<PathBuf>),
}

impl Source {
    /// As the user would know it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Text that is the same for as long as the source is, under which work on it can be saved.
    pub fn version(&self) -> String {
        format!("{} {:?} {:?}", self.version, self.listed.sha256, self.listed.games)
    }

    /// In bytes as stored, if known.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Spool(path) => Some(path),
            Origin::Remote(..) => None,
        }
    }

    /// The games that a `counts.txt` beside it promises.
    pub(crate) fn listed_games(&self) -> Option<u64> {
        self.listed.games
    }

    /// A wrong checksum shows as an error of the kind `InvalidData` at the end.
    pub(crate) fn open(&self) -> Result<Box<dyn Read>> {
        let local = |path: &Path| Ok(self.listed.verifying(File::open(path)?));
        let opened: Result<_> = match &self.origin {
            Origin::File(path) => local(path),
            Origin::Spool(path) => local(path),
            Origin::Remote(file, None) => Ok(self.listed.verifying(file.download(0))),
            Origin::Remote(file, Some(cached)) => file.saving_to(cached, &self.listed),
        };
        opened.with_context(|| format!("cannot read {}", self.name))
    }
}
