//! A run's status in words.

use chessprint_proto::v1::{Event, Point, RunStatus, WorkerReport};
use chessprint_telemetry::{bytes, counted, duration, phases};
use chrono::DateTime;

use crate::cli::table::indented;

/// `--json` has them all.
const LISTED_EVENTS: usize = 12;
/// The most characters in the sketch of a loss curve.
const SPARKLINE_LENGTH: usize = 30;
/// A phase that takes less is not listed.
const SHORTEST_PHASE_MILLISECONDS: f32 = 0.05;

pub fn lines(status: &RunStatus) -> Vec<String> {
    let mut lines = vec![headline(status)];
    lines.extend(curve_line("training", &status.training));
    lines.extend(curve_line("held out", &status.validation));
    lines.push(checkpoint_line(status));
    lines.extend(phases_line(status));
    if !status.bottleneck.is_empty() {
        lines.push(status.bottleneck.clone());
    }
    lines.extend(status.warnings.iter().cloned());

    if !["finished", "stopped", "failed"].contains(&status.state.as_str()) {
        let workers = counted(status.workers.len(), "worker");
        lines.push(String::new());
        lines.push(format!("{workers}, {}", counted(status.ingest.len(), "ingest service")));
        lines.extend(indented(status.workers.iter().map(worker_cells), 5));
    }
    if !status.events.is_empty() {
        lines.push(String::new());
        lines.push("The latest events, in UTC".into());
        let first = status.events.len().saturating_sub(LISTED_EVENTS);
        lines.extend(status.events[first..].iter().map(event_line));
    }
    lines
}

pub fn headline(status: &RunStatus) -> String {
    let RunStatus { run, preset, state, step, steps, steps_per_second, .. } = status;
    let verb = if ["finished", "failed"].contains(&state.as_str()) { "has" } else { "is" };
    let mut line = format!("{run} ({preset}) {verb} {state}: step {step} of {steps}");
    if let Some(seconds) = status.stalled_seconds {
        line += &format!(", and none for {}", duration(seconds));
    } else if let Some(seconds_left) = status.seconds_left {
        line += &format!(", {steps_per_second:.1} a second, {} left", duration(seconds_left));
    } else if status.prepared_players < status.players_to_prepare {
        line +=
            &format!(", with {} of {} players embedded", status.prepared_players, status.players_to_prepare);
    } else if status.fitting_batch > 0 {
        line += &format!(
            ", and batch {} of {} in the fitting after it",
            status.fitting_batch, status.fitting_batches
        );
    }
    line
}

fn event_line(event: &Event) -> String {
    let time = DateTime::from_timestamp(event.time as i64, 0).unwrap_or_default();
    format!("  {}  step {:<7} {}", time.format("%F %T"), event.step, event.text)
}

fn curve_line(name: &str, curve: &[Point]) -> Option<String> {
    let last = curve.last()?;
    let highest = curve.iter().fold(f32::MIN_POSITIVE, |highest, point| highest.max(point.loss));
    let bar = |point: &Point| "▁▂▃▄▅▆▇█".chars().nth((7.0 * point.loss / highest) as usize).unwrap_or('█');
    let sparkline: String = curve.iter().step_by(curve.len().div_ceil(SPARKLINE_LENGTH)).map(bar).collect();
    Some(format!("{name:<12} loss {:.3}, accuracy {:.1}%  {sparkline}", last.loss, 100.0 * last.accuracy))
}

fn checkpoint_line(status: &RunStatus) -> String {
    let checkpoint = match status.saved {
        0 => "none yet".into(),
        step if status.checkpoint_age_seconds == 0.0 => format!("step {step}"),
        step => format!("step {step}, {} ago", duration(status.checkpoint_age_seconds)),
    };
    format!("checkpoint   {checkpoint}; {} redone", counted(status.steps_redone, "step"))
}

fn phases_line(status: &RunStatus) -> Option<String> {
    let mut times = Vec::new();
    for name in phases::ALL {
        let milliseconds = 1e3 * status.phases.get(name).unwrap_or(&0.0);
        if milliseconds >= SHORTEST_PHASE_MILLISECONDS {
            times.push(format!("{name} {milliseconds:.1}"));
        }
    }
    (!times.is_empty()).then(|| format!("a step, ms   {}", times.join(", ")))
}

fn worker_cells(worker: &WorkerReport) -> [String; 6] {
    [
        worker.name.clone(),
        worker.state.clone(),
        worker.device.clone(),
        counted(worker.shards, "shard"),
        format!("step {}", worker.step),
        bytes(worker.memory_bytes),
    ]
}
