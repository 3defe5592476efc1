use std::{
    fs::{File, OpenOptions},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Place;

/// An object cannot be appended to, so it is written whole: this often, plus a second for each 100 kB.
const REWRITE_PERIOD: Duration = Duration::from_secs(10);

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
    place: Place,
    sink: Sink,
    /// The last step in it, or 0.
    pub step: u64,
}

enum Sink {
    File(File),
    Object { text: String, written: Instant },
}

impl MetricsLog {
    /// Opens the log and drops what it has after `step`, since those steps will be taken again.
    pub fn resume(place: &Place, step: u64) -> Result<Self> {
        let (mut text, mut last) = (String::new(), 0);
        for record in Self::read(place)?.iter().filter(|record| record.step <= step) {
            (text, last) = (text + &line(record)?, record.step);
        }
        place.write(text.as_bytes())?;
        let sink = match place.path() {
            Some(path) => {
                Sink::File(OpenOptions::new().append(true).open(path).with_context(|| cannot_write(place))?)
            }
            None => Sink::Object { text, written: Instant::now() },
        };
        Ok(Self { place: place.clone(), sink, step: last })
    }

    /// Every whole line; none if there is no log yet.
    pub fn read(place: &Place) -> Result<Vec<StepRecord>> {
        let bytes = if place.exists()? { place.read()? } else { Vec::new() };
        Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Adds a line, which readers of a disk see at once.
    pub fn append(&mut self, record: &StepRecord) -> Result<()> {
        self.step = record.step;
        match &mut self.sink {
            Sink::File(file) => {
                file.write_all(line(record)?.as_bytes()).with_context(|| cannot_write(&self.place))
            }
            Sink::Object { text, written } => {
                *text += &line(record)?;
                let is_due =
                    written.elapsed() > REWRITE_PERIOD + Duration::from_secs(text.len() as u64 / 100_000);
                if is_due { self.sync() } else { Ok(()) }
            }
        }
    }

    /// Makes the lines so far last, as a checkpoint that follows them needs.
    pub fn sync(&mut self) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.sync_data().with_context(|| cannot_write(&self.place)),
            Sink::Object { text, written } => {
                self.place.write(text.as_bytes()).map(|()| *written = Instant::now())
            }
        }
    }
}

fn line(record: &StepRecord) -> Result<String> {
    Ok(serde_json::to_string(record)? + "\n")
}

fn cannot_write(place: &Place) -> String {
    format!("cannot write {place}")
}
