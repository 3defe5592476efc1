use std::{collections::BTreeMap, ffi::OsStr, path::Path};

use chessprint_config::Settings;
use chessprint_dataset::{Source, pgn::SkipReason};
use chessprint_ingest::{Ingest, IngestSummary};
use chessprint_store::Run;
use serde::Serialize;

use crate::{Options, Result};

/// What [`ingest`] did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ingested {
    /// Skipped ones included.
    pub games_read: u64,
    /// In the dataset.
    pub games_kept: u64,
    /// Named in the sources.
    pub players_seen: u64,
    /// In the dataset.
    pub players_selected: u64,
    /// How many games were skipped for each [reason](crate::Skipped::reason).
    pub skipped: BTreeMap<String, u64>,
}

/// Selects players from `sources` by the `select.` settings, and writes their games as a dataset in `out`.
///
/// A source is a file, a folder, a dataset, an http(s) or s3 URL, `lichess:2018-01..2022-12`, `hf:2022-03`,
/// `lichess:@NAME` or `chesscom:@NAME`. `out` is a folder or an S3 URL.
/// Stages that are already saved there are not done again.
pub fn ingest(sources: &[impl AsRef<OsStr>], out: impl AsRef<Path>, options: &Options) -> Result<Ingested> {
    options.run(|| {
        let settings = options.settings()?;
        let sources = Source::resolve(sources, &settings.sources)?;
        let summary = run_all_stages(&sources, &settings, out.as_ref(), None)?;
        Ok(Ingested {
            games_read: summary.games_read,
            games_kept: summary.games_kept,
            players_seen: summary.players_seen,
            players_selected: summary.players_selected,
            skipped: by_reason_name(&summary.skipped),
        })
    })
}

/// If `needed_by` is a run that has begun, only the dataset that it was trained on may be written.
pub fn run_all_stages(
    sources: &[Source],
    settings: &Settings,
    out: &Path,
    needed_by: Option<&Run>,
) -> anyhow::Result<IngestSummary> {
    let fingerprint = match needed_by {
        Some(run) if run.has_progress()? => Some(run.info()?.fingerprint),
        _ => None,
    };
    Ingest::new(sources, &settings.sources, &settings.select, out)?.requiring(fingerprint).run()
}

pub fn by_reason_name(counts: &BTreeMap<SkipReason, u64>) -> BTreeMap<String, u64> {
    counts.iter().map(|(reason, &games)| (reason.key().into(), games)).collect()
}
