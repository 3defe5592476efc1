use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use arrow_ipc::writer::FileWriter;
use chessprint_config::misuse;
use chessprint_store::file::AtomicFile;
use serde::Serialize;

use super::owned_sources;
use crate::{Games, Options, Result, StyleModel};

/// What [`embed`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EmbedRequest {
    /// The games, as for [`ingest`](crate::ingest)...
    pub sources: Vec<OsString>,
    /// ...or in their place a dataset, of which only the selected players' seats count.
    pub data: Option<PathBuf>,
    /// A finished style run.
    pub model: PathBuf,
    /// The file to write, ending in `.arrow`.
    pub out: PathBuf,
}

impl EmbedRequest {
    /// For both seats of each game of some sources.
    pub fn from_sources(
        sources: &[impl AsRef<OsStr>],
        model: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self { sources: owned_sources(sources), data: None, model: model.into(), out: out.into() }
    }

    /// For each seat of a dataset.
    pub fn from_dataset(
        data: impl Into<PathBuf>,
        model: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self { sources: Vec::new(), data: Some(data.into()), model: model.into(), out: out.into() }
    }
}

/// What [`embed`] wrote.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Embedded {
    /// Its path.
    pub file: String,
    /// Its rows.
    pub seats: usize,
}

/// Writes an Arrow file with a row for each seat: its game's key, its player, whether it is Black's, and its vector.
///
/// A vector is the network's embedding of that player's moves, whitened and at unit length, or zero if they made none.
pub fn embed(request: &EmbedRequest, options: &Options) -> Result<Embedded> {
    options.run(|| {
        let games = match &request.data {
            Some(data) if request.sources.is_empty() => Games::of_dataset(data)?,
            None => Games::from_sources(&request.sources),
            Some(_) => misuse!("give either sources or a dataset to embed"),
        };
        let extension = request.out.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "arrow" && extension != "feather" {
            misuse!("{} must end in .arrow", request.out.display());
        }
        let model = StyleModel::open(&request.model, options)?;
        let mut writer = FileWriter::try_new(AtomicFile::create(&request.out)?, &model.no_seats()?.schema())?;
        let mut seats = 0;
        model.each_batch(&games, request.data.is_some(), options, |batch| {
            seats += batch.num_rows();
            Ok(writer.write(&batch)?)
        })?;
        writer.into_inner()?.commit()?;
        Ok(Embedded { file: request.out.display().to_string(), seats })
    })
}
