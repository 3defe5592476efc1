use std::time::SystemTime;

use anyhow::Result;

use crate::{Location, Run, StepRecord, appender::Appender, tensorboard};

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
        let total_seconds: f64 = records.iter().map(|record| f64::from(record.seconds)).sum();
        let mut time = unix_seconds() - total_seconds;
        let mut lines = Vec::new();
        let mut events = tensorboard::header(time);
        for record in &records {
            time += f64::from(record.seconds);
            lines.extend(json_line(record)?);
            events.extend(tensorboard::event(record, time));
        }
        let event_file = replace_event_file(run)?;
        Ok(Self {
            lines: Appender::create(run.metrics(), lines)?,
            events: Appender::create(event_file, events)?,
            step: records.last().map_or(0, |record| record.step),
        })
    }

    /// The record of every line that is whole and in order; none if there is no log yet.
    pub fn read(location: &Location) -> Result<Vec<StepRecord>> {
        if !location.exists()? {
            return Ok(Vec::new());
        }
        Ok(parse(&location.read()?))
    }

    /// Adds a step.
    pub fn append(&mut self, record: &StepRecord) -> Result<()> {
        self.step = record.step;
        self.lines.append(&json_line(record)?)?;
        self.events.append(&tensorboard::event(record, unix_seconds()))
    }

    /// Makes the steps so far durable, which they must be before a checkpoint follows them.
    pub fn sync(&mut self) -> Result<()> {
        self.lines.sync()?;
        self.events.sync()
    }
}

/// Line `n` holds step `n`, or a later one if earlier lines were lost. A damaged line costs only its own record.
fn parse(bytes: &[u8]) -> Vec<StepRecord> {
    let lines = bytes.split(|&byte| byte == b'\n');
    let parsed: Vec<StepRecord> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let mut records: Vec<StepRecord> = Vec::new();
    for (index, record) in parsed.iter().enumerate() {
        let previous_step = records.last().map_or(0, |previous| previous.step);
        if record.step <= previous_step {
            continue;
        }
        let next = parsed[index + 1..].iter().find(|next| next.step > previous_step);
        if record.step == previous_step + 1 || next.is_none_or(|next| record.step < next.step) {
            records.push(record.clone());
        }
    }
    records
}

/// Removes the run's event files, and names a new one, since TensorBoard does not read a file a second time.
fn replace_event_file(run: &Run) -> Result<Location> {
    let folder = run.folder().join("tensorboard");
    for name in folder.list()? {
        if name.contains(".chessprint") {
            folder.join(&name).remove()?;
        }
    }
    Ok(folder.join(&format!("events.out.tfevents.{:.3}.chessprint", unix_seconds())))
}

fn json_line(record: &StepRecord) -> Result<Vec<u8>> {
    let line = serde_json::to_string(record)? + "\n";
    Ok(line.into_bytes())
}

fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_line_costs_only_its_own_record() {
        let log = br#"{"step":1}
            {"step":9}
            {"step":3}
            {"step":1}
            {"stip":5}
            {"step":6
            {"step":7}"#;
        assert_eq!(parse(log).iter().map(|record| record.step).collect::<Vec<_>>(), [1, 3, 7]);
    }
}
