//! Names what holds a run back, from how its workers' time divides among the phases of a step.

use std::collections::BTreeMap;

use chessprint_proto::v1::WorkerReport;

/// The seconds that a step spends in each phase, by the phase's name.
type PhaseTimes = BTreeMap<String, f32>;

const COMPUTE_PHASES: &[&str] = &["forward", "loss", "backward", "update"];
const NETWORK_PHASES: &[&str] = &["exchange", "reduce"];
const DATA_PHASES: &[&str] = &["wait"];
const CHECKPOINT_PHASES: &[&str] = &["checkpoint"];

/// An overhead is named only if it takes more than this fraction of a step.
const NOTABLE_FRACTION: f32 = 0.1;
/// Workers are as fast as the slowest if a shard takes them more than this fraction of its time.
const SAME_SPEED_FRACTION: f32 = 0.8;

/// Time that a step loses to one cause.
struct Overhead<'a> {
    cause: Cause<'a>,
    seconds: f32,
}

enum Cause<'a> {
    Data,
    Network,
    Checkpoints,
    UnevenShards,
    SlowWorker { name: &'a str },
}

/// The mean over the workers that have taken a step.
pub fn mean_phase_times(workers: &[WorkerReport]) -> PhaseTimes {
    let timed = timed_workers(workers);
    let mut means = PhaseTimes::new();
    for worker in &timed {
        for (name, seconds) in &worker.phases {
            *means.entry(name.clone()).or_default() += seconds / timed.len() as f32;
        }
    }
    means
}

/// The bottleneck in a sentence, with the remedy.
pub fn describe(workers: &[WorkerReport], mean_times: &PhaseTimes) -> String {
    let Some(overhead) = largest_overhead(&timed_workers(workers), mean_times) else {
        return "The workers are starting.".into();
    };
    let step_seconds: f32 = mean_times.values().sum();
    if overhead.seconds > NOTABLE_FRACTION * step_seconds {
        overhead.cause.describe(percent(overhead.seconds, step_seconds))
    } else {
        let percent = percent(seconds_in(mean_times, COMPUTE_PHASES), step_seconds);
        format!("Computing: it is {percent}% of a step. Only more or faster workers would help.")
    }
}

/// `None` if the team is empty.
fn largest_overhead<'a>(team: &[&'a WorkerReport], mean_times: &PhaseTimes) -> Option<Overhead<'a>> {
    let data_seconds = seconds_in(&slowest_in(team, DATA_PHASES)?.phases, DATA_PHASES);
    let checkpoint_seconds = seconds_in(&slowest_in(team, CHECKPOINT_PHASES)?.phases, CHECKPOINT_PHASES);
    // The others' wait for the slowest shows as time in the exchange, so only the least of it is the network's.
    let network_seconds =
        team.iter().map(|worker| seconds_in(&worker.phases, NETWORK_PHASES)).fold(f32::MAX, f32::min);

    let straggler = slowest_in(team, COMPUTE_PHASES)?;
    let idle_seconds = seconds_in(&straggler.phases, COMPUTE_PHASES) - seconds_in(mean_times, COMPUTE_PHASES);
    let idle_cause = if only_has_more_shards(straggler, team) {
        Cause::UnevenShards
    } else {
        Cause::SlowWorker { name: &straggler.name }
    };

    let overheads = [
        Overhead { cause: Cause::Data, seconds: data_seconds },
        Overhead { cause: Cause::Network, seconds: network_seconds },
        Overhead { cause: Cause::Checkpoints, seconds: checkpoint_seconds },
        Overhead { cause: idle_cause, seconds: idle_seconds },
    ];
    overheads.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))
}

/// Whether the straggler is last because it has more shards, and not because it is slower at each.
fn only_has_more_shards(straggler: &WorkerReport, team: &[&WorkerReport]) -> bool {
    let same_speed_seconds =
        SAME_SPEED_FRACTION * seconds_in(&straggler.phases, COMPUTE_PHASES) / straggler.shards as f32;
    let has_more_shards = team.iter().any(|worker| worker.shards < straggler.shards);
    let all_have_same_speed = team
        .iter()
        .all(|worker| seconds_in(&worker.phases, COMPUTE_PHASES) / worker.shards as f32 > same_speed_seconds);
    has_more_shards && all_have_same_speed
}

impl Cause<'_> {
    fn describe(&self, percent: f32) -> String {
        match self {
            Self::Data => format!(
                "Data: {percent}% of a step is spent waiting for it. Add ingest services, or give them more cores."
            ),
            Self::Network => format!(
                "The exchange: it is {percent}% of a step. The network is slow, or the workers' pace varies."
            ),
            Self::Checkpoints => {
                format!("Checkpoints: they take {percent}% of a step. Take them less often.")
            }
            Self::UnevenShards => format!(
                "Uneven shares: they cost {percent}% of a step. Use a number of workers that divides batch.shards."
            ),
            Self::SlowWorker { name } => {
                format!("One slow worker costs {percent}% of a step: {name}. Look at its node, or stop it.")
            }
        }
    }
}

/// The workers that have taken a step.
fn timed_workers(workers: &[WorkerReport]) -> Vec<&WorkerReport> {
    workers.iter().filter(|worker| !worker.phases.is_empty()).collect()
}

/// The worker that spends the longest in these phases.
fn slowest_in<'a>(team: &[&'a WorkerReport], phases: &[&str]) -> Option<&'a WorkerReport> {
    team.iter()
        .copied()
        .max_by(|a, b| seconds_in(&a.phases, phases).total_cmp(&seconds_in(&b.phases, phases)))
}

fn seconds_in(times: &PhaseTimes, phases: &[&str]) -> f32 {
    phases.iter().filter_map(|name| times.get(*name)).sum()
}

/// Rounded to a whole number.
fn percent(part: f32, whole: f32) -> f32 {
    (100.0 * part / whole).round()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A worker with so many shards, and its times of waiting for data, computing and exchanging.
    fn worker(shards: u32, wait: f32, compute: f32, exchange: f32) -> WorkerReport {
        let phases =
            [("wait".into(), wait), ("backward".into(), compute), ("reduce".into(), exchange)].into();
        WorkerReport { shards, phases, ..WorkerReport::default() }
    }

    /// The workers are named w0, w1 and so on.
    #[track_caller]
    fn assert_bottleneck(mut workers: Vec<WorkerReport>, expected_start: &str) {
        for (index, worker) in workers.iter_mut().enumerate() {
            worker.name = format!("w{index}");
        }
        let text = describe(&workers, &mean_phase_times(&workers));
        assert!(text.starts_with(expected_start), "{text}");
    }

    #[test]
    fn each_cause_is_told_from_the_others() {
        assert_bottleneck(Vec::new(), "The workers are starting");
        assert_bottleneck(vec![worker(4, 1.0, 94.0, 5.0), worker(4, 1.0, 96.0, 3.0)], "Computing: it is 95%");
        assert_bottleneck(vec![worker(4, 40.0, 58.0, 2.0), worker(4, 0.0, 58.0, 42.0)], "Data: 40%");
        assert_bottleneck(
            vec![worker(4, 0.0, 50.0, 50.0), worker(4, 0.0, 55.0, 45.0)],
            "The exchange: it is 45%",
        );
        assert_bottleneck(
            vec![worker(4, 0.0, 40.0, 60.0), worker(4, 0.0, 98.0, 2.0)],
            "One slow worker costs 29% of a step: w1.",
        );
        assert_bottleneck(vec![worker(1, 0.0, 49.0, 51.0), worker(2, 0.0, 98.0, 2.0)], "Uneven shares");
        assert_bottleneck(vec![worker(1, 0.0, 98.0, 2.0), worker(2, 0.0, 40.0, 60.0)], "One slow worker");
    }
}
