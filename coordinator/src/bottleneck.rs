//! What holds a run back, from where its workers' time goes.

use std::collections::BTreeMap;

use chessprint_proto::v1::{RunStatus, WorkerReport};

type Phases = BTreeMap<String, f32>;

const COMPUTING: [&str; 4] = ["forward", "loss", "backward", "update"];
/// A worker that has missed a heartbeat or two.
const SILENT_SECONDS: f32 = 5.0;

fn seconds(phases: &Phases, names: &[&str]) -> f32 {
    names.iter().filter_map(|name| phases.get(*name)).sum()
}

/// Over the workers who have taken a step.
pub fn mean_phases(workers: &[WorkerReport]) -> Phases {
    let (timed, mut means) = (workers.iter().filter(|worker| !worker.phases.is_empty()), Phases::new());
    let count = timed.clone().count() as f32;
    timed
        .flat_map(|worker| &worker.phases)
        .for_each(|(name, seconds)| *means.entry(name.clone()).or_default() += seconds / count);
    means
}

/// In a sentence, with the remedy.
pub fn name(RunStatus { workers, ingest, phases, state, .. }: &RunStatus) -> String {
    let step: f32 = phases.values().sum();
    let percent = |seconds: f32| (100.0 * seconds / step).round();
    let team = workers.iter().filter(|worker| !worker.phases.is_empty());
    let most = |names: &[&str]| {
        team.clone().map(|worker| (seconds(&worker.phases, names), worker)).max_by(|a, b| a.0.total_cmp(&b.0))
    };
    if workers.is_empty() {
        return "No worker is connected.".into();
    } else if let Some(worker) = workers.iter().find(|worker| worker.silent_seconds > SILENT_SECONDS) {
        return format!("The worker {} is silent, and is dropped if it stays so.", worker.name);
    } else if ingest.is_empty() {
        return "No ingest service is connected, so the workers have no data.".into();
    } else if state == "finishing" {
        return "The steps are done, and the first worker is finishing the model.".into();
    }
    let (Some((waiting, _)), Some((computing, slowest)), Some((saving, _))) =
        (most(&["wait"]), most(&COMPUTING), most(&["checkpoint"]))
    else {
        return "The workers are starting.".into();
    };
    // The others' wait for the slowest shows as time in the exchange, so only the least of it is the network's.
    let network =
        team.clone().map(|worker| seconds(&worker.phases, &["exchange", "reduce"])).fold(f32::MAX, f32::min);
    let idle = computing - seconds(phases, &COMPUTING);
    let is_overloaded = team.clone().any(|worker| worker.shards < slowest.shards)
        && team.clone().all(|worker| {
            seconds(&worker.phases, &COMPUTING) / worker.shards as f32
                > 0.8 * computing / slowest.shards as f32
        });
    let causes = [
        (
            waiting,
            "Data: {}% of a step is spent waiting for it. Add ingest services, or give them more cores."
                .into(),
        ),
        (
            network,
            "The exchange: it is {}% of a step. The network is slow, or the workers' pace varies.".into(),
        ),
        (saving, "Checkpoints: they take {}% of a step. Take them less often.".into()),
        match is_overloaded {
            true => (
                idle,
                "Uneven shares: they cost {}% of a step. Use a number of workers that divides batch.shards."
                    .into(),
            ),
            false => (
                idle,
                format!(
                    "One slow worker costs {{}}% of a step: {}. Look at its node, or stop it.",
                    slowest.name
                ),
            ),
        },
    ];
    match causes.into_iter().max_by(|a: &(f32, String), b| a.0.total_cmp(&b.0)) {
        Some((lost, cause)) if lost > 0.1 * step => cause.replacen("{}", &percent(lost).to_string(), 1),
        _ => format!(
            "Computing: it is {}% of a step. Only more or faster workers would help.",
            percent(seconds(phases, &COMPUTING))
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each worker's shards, and its milliseconds of waiting, computing and exchanging.
    fn cause(workers: &[(u32, [f32; 3])]) -> String {
        let report = |(index, &(shards, times)): (usize, &(u32, [f32; 3]))| {
            let phases = ["wait", "backward", "reduce"].map(String::from).into_iter().zip(times).collect();
            WorkerReport { name: format!("w{index}"), shards, phases, ..WorkerReport::default() }
        };
        let workers: Vec<_> = workers.iter().enumerate().map(report).collect();
        name(&RunStatus {
            phases: mean_phases(&workers),
            workers,
            ingest: vec![String::new()],
            ..RunStatus::default()
        })
    }

    #[test]
    fn each_cause_is_told_from_the_others() {
        for (workers, expected) in [
            (&[][..], "No worker"),
            (&[(4, [1.0, 94.0, 5.0]), (4, [1.0, 96.0, 3.0])], "Computing: it is 95%"),
            (&[(4, [40.0, 58.0, 2.0]), (4, [0.0, 58.0, 42.0])], "Data: 40%"),
            (&[(4, [0.0, 50.0, 50.0]), (4, [0.0, 55.0, 45.0])], "The exchange: it is 45%"),
            (&[(4, [0.0, 40.0, 60.0]), (4, [0.0, 98.0, 2.0])], "One slow worker costs 29% of a step: w1."),
            (&[(1, [0.0, 49.0, 51.0]), (2, [0.0, 98.0, 2.0])], "Uneven shares"),
            (&[(1, [0.0, 98.0, 2.0]), (2, [0.0, 40.0, 60.0])], "One slow worker"),
        ] {
            assert!(cause(workers).starts_with(expected), "{}", cause(workers));
        }
    }
}
