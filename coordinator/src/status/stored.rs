//! `status.json`: a run's status as its coordinator last saw it, for when there is none to ask.

use std::time::Duration;

use anyhow::Result;
use chessprint_proto::v1::{Event, Phase, RunStatus, View};
use chessprint_store::{MetricsLog, ModelProgress, Run, file};
use serde::{Deserialize, Serialize};

use super::{RunFacts, StatusTracker, timeline::unix_seconds};

/// The last that a run's folder knows of it.
#[derive(Serialize, Deserialize)]
pub struct StoredStatus {
    /// Where its coordinator listens. Empty until it does.
    pub address: String,
    /// Seconds since 1970. `None` if the status was made from the run's other files.
    pub written_at: Option<f64>,
    /// As of then.
    pub status: RunStatus,
}

impl StoredStatus {
    /// A coordinator rewrites the file this often.
    pub(crate) const PERIOD: Duration = Duration::from_secs(3);

    pub(crate) fn write(run: &Run, address: &str, mut status: RunStatus) -> Result<()> {
        // JSON has no NaN.
        for curve in [&mut status.training, &mut status.validation] {
            curve.retain(|point| point.loss.is_finite() && point.accuracy.is_finite());
        }
        let stored = Self { address: address.into(), written_at: Some(unix_seconds()), status };
        run.status().write(file::to_json(&stored)?.as_bytes())
    }

    /// `None` if there is no such file, or it is damaged.
    fn read_file(run: &Run) -> Result<Option<Self>> {
        if !run.status().exists()? {
            return Ok(None);
        }
        match file::read_json(&run.status()) {
            Ok(stored) => Ok(Some(stored)),
            Err(error) => {
                tracing::warn!("{error:#}, so the run's earlier events are not known");
                Ok(None)
            }
        }
    }

    /// What has happened to the run under its earlier coordinators.
    pub(crate) fn events(run: &Run) -> Result<Vec<Event>> {
        Ok(Self::read_file(run)?.map(|stored| stored.status.events).unwrap_or_default())
    }

    /// From `status.json`. Without one, or if the model says otherwise, it is made from the run's other files.
    pub fn of(run: &Run) -> Result<Self> {
        let is_finished = run.is_finished()?;
        match Self::read_file(run)? {
            Some(stored) if (stored.status.state == "finished") == is_finished => Ok(stored.aged()),
            stored => {
                let events = stored.map(|stored| stored.status.events).unwrap_or_default();
                Ok(Self {
                    address: String::new(),
                    written_at: None,
                    status: rebuild(run, is_finished, events)?,
                })
            }
        }
    }

    /// Whether it is known that no coordinator is at work on the run.
    pub fn has_ended(&self) -> bool {
        let state = self.status.state.as_str();
        state == "finished" || (self.written_at.is_some() && ["stopped", "failed"].contains(&state))
    }

    /// The status of a run whose coordinator went without a word.
    pub fn into_abandoned(self) -> RunStatus {
        let stalled_seconds = self.status.stalled_seconds.unwrap_or(0.0) + self.age_seconds() as f32;
        let mut status = RunStatus {
            state: "stalled".into(),
            stalled_seconds: Some(stalled_seconds),
            bottleneck: "The coordinator is gone. Its command resumes the run.".into(),
            steps_per_second: 0.0,
            seconds_left: None,
            warnings: Vec::new(),
            ..self.status
        };
        for worker in &mut status.workers {
            worker.state = "unknown".into();
        }
        status
    }

    fn age_seconds(&self) -> f64 {
        self.written_at.map_or(0.0, |written_at| (unix_seconds() - written_at).max(0.0))
    }

    fn aged(mut self) -> Self {
        if self.status.checkpoint_age_seconds > 0.0 {
            self.status.checkpoint_age_seconds += self.age_seconds() as f32;
        }
        self
    }
}

/// The status of a run that has finished, or else that is stopped.
fn rebuild(run: &Run, is_finished: bool, events: Vec<Event>) -> Result<RunStatus> {
    let settings = run.settings()?;
    let mut view =
        View { saved: run.checkpoints().steps()?.first().copied().unwrap_or(0), ..View::default() };
    view.set_phase(Phase::Stopped);
    if is_finished {
        view.set_phase(Phase::Finished);
        view.saved = ModelProgress::read(&run.model())?.map_or(view.saved, |model| model.step);
    }
    let facts = RunFacts {
        run: run.folder().to_string(),
        preset: settings.preset,
        steps: settings.train.steps,
        shortest_stall: Duration::ZERO,
    };
    let logged = MetricsLog::read(&run.metrics())?.into_iter().map(Into::into);
    Ok(StatusTracker::new(facts, &view, logged, events).status(&view))
}
