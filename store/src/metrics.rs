use std::{
    fs::{File, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::file;

/// One line of `metrics.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// From 1.
    pub step: u64,
    /// Before this step's update.
    pub loss: f32,
    /// The share of the batch's examples that the network got right.
    pub accuracy: f32,
    /// Before clipping.
    pub gradient_norm: f32,
    /// As the schedule had it.
    pub learning_rate: f32,
    /// The whole step.
    pub seconds: f32,
    /// The part of it spent waiting for data.
    pub wait_seconds: f32,
}

/// A run's `metrics.jsonl`, open for appending.
pub struct MetricsLog {
    file: File,
    path: PathBuf,
}

impl MetricsLog {
    /// Opens the log and drops what it has after `step`, since those steps will be taken again.
    pub fn resume(path: &Path, step: u64) -> Result<Self> {
        let mut kept = String::new();
        for record in Self::read(path)?.iter().filter(|record| record.step <= step) {
            kept += &line(record)?;
        }
        file::write(path, kept.as_bytes())?;
        let file = OpenOptions::new().append(true).open(path).with_context(|| cannot_write(path))?;
        Ok(Self { file, path: path.into() })
    }

    /// Every whole line; none if there is no log yet.
    pub fn read(path: &Path) -> Result<Vec<StepRecord>> {
        let bytes = if path.exists() { file::read(path)? } else { Vec::new() };
        Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Adds a line, which readers see at once.
    pub fn append(&mut self, record: &StepRecord) -> Result<()> {
        self.file.write_all(line(record)?.as_bytes()).with_context(|| cannot_write(&self.path))
    }

    /// Puts the lines so far on disk, as a checkpoint that follows them needs.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| cannot_write(&self.path))
    }
}

fn line(record: &StepRecord) -> Result<String> {
    Ok(serde_json::to_string(record)? + "\n")
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
