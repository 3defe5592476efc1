use std::{
    ffi::{OsStr, OsString},
    path::Path,
    sync::Arc,
};

use chessprint_config::{Sources, misuse};
use chessprint_dataset::{Dataset, Source};

/// The games that a model is asked about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Games {
    /// Files, folders, URLs and the rest, as for [`ingest`](crate::ingest).
    Sources(Vec<OsString>),
    /// The content of one file, in any form that a file of games may have.
    Bytes(Arc<[u8]>),
}

impl Games {
    /// From any kind of path or text.
    pub fn from_sources(sources: &[impl AsRef<OsStr>]) -> Self {
        Self::Sources(sources.iter().map(|source| source.as_ref().into()).collect())
    }

    /// From PGN, for example.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bytes(bytes.as_ref().into())
    }

    /// Fails unless `data` is a dataset.
    pub(crate) fn of_dataset(data: &Path) -> anyhow::Result<Self> {
        Ok(Self::from_sources(&[Dataset::open_players(data)?.folder().absolute()?]))
    }

    pub(crate) fn resolve(&self, settings: &Sources) -> anyhow::Result<Vec<Source>> {
        match self {
            Self::Sources(sources) if sources.is_empty() => misuse!("give at least one source of games"),
            Self::Sources(sources) => Source::resolve(sources, settings),
            Self::Bytes(bytes) => Ok(vec![Source::from_bytes(&self.name(), bytes.clone(), settings)?]),
        }
    }

    /// In messages.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Sources(sources) => sources.join(OsStr::new(", ")).display().to_string(),
            Self::Bytes(_) => "the input".into(),
        }
    }
}
