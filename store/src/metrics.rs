use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Location, Run, appender::Appender, tensorboard};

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
    /// On one fixed batch of held-out players, at every `validate.every` steps and before the update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<f32>,
    /// Likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_accuracy: Option<f32>,
}

/// A run's `metrics.jsonl` and its copy for TensorBoard, open for appending.
pub struct MetricsLog {
    lines: Appender,
    events: Appender,
    /// The last step in it, or 0.
    pub step: u64,
}

impl MetricsLog {
    /// Opens the log and drops what it has after `step`, since those steps will be taken again.
    pub fn resume(run: &Run, step: u64) -> Result<Self> {
        let mut records = Self::read(&run.metrics())?;
        records.retain(|record| record.step <= step);
        // The log has no times of day, so the steps so far are laid out as if they had just ended.
        let mut time = now() - records.iter().map(|record| f64::from(record.seconds)).sum::<f64>();
        let (mut lines, mut events) = (Vec::new(), tensorboard::header(time));
        for record in &records {
            time += f64::from(record.seconds);
            lines.extend(line(record)?);
            events.extend(tensorboard::event(record, time));
        }
        // Under a new name, since TensorBoard does not read a file again.
        let folder = run.folder().join("tensorboard");
        folder
            .list()?
            .iter()
            .filter(|name| name.contains(".chessprint"))
            .try_for_each(|old| folder.join(old).remove())?;
        Ok(Self {
            lines: Appender::start(run.metrics(), lines)?,
            events: Appender::start(
                folder.join(&format!("events.out.tfevents.{:.3}.chessprint", now())),
                events,
            )?,
            step: records.last().map_or(0, |record| record.step),
        })
    }

    /// Every whole line; none if there is no log yet.
    pub fn read(location: &Location) -> Result<Vec<StepRecord>> {
        let bytes = if location.exists()? { location.read()? } else { Vec::new() };
        Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Adds a step.
    pub fn append(&mut self, record: &StepRecord) -> Result<()> {
        self.step = record.step;
        self.lines.append(&line(record)?)?;
        self.events.append(&tensorboard::event(record, now()))
    }

    /// Makes the steps so far last, as a checkpoint that follows them needs.
    pub fn sync(&mut self) -> Result<()> {
        self.lines.sync().and_then(|()| self.events.sync())
    }
}

fn line(record: &StepRecord) -> Result<Vec<u8>> {
    Ok((serde_json::to_string(record)? + "\n").into())
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
