//! The mean and spread of runs that differ only in their seed.

use std::collections::BTreeMap;

use chessprint_analysis::report::LabelledCell;
use serde::Serialize;
use serde_json::Value;

use super::{ComparedRun, LAST_LOSS};

const SEED: &str = "train.seed";
/// Settings that start with these say where a run was computed, and not what.
const OPERATIONAL: [&str; 3] = ["runtime.", "services.", "api."];

/// Over two or more runs, each with its own seed.
#[derive(Clone, Serialize)]
pub struct OverSeeds {
    pub runs: Vec<String>,
    loss: Option<Spread>,
    /// Those that all the runs have, by their label in the table.
    figures: BTreeMap<String, Spread>,
}

#[derive(Clone, Copy, Serialize)]
struct Spread {
    mean: f64,
    /// The sample's standard deviation.
    deviation: f64,
}

impl Spread {
    /// `None` if any value is.
    fn of(values: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        let values: Vec<f64> = values.collect::<Option<_>>()?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { mean, deviation: (squares / (count - 1.0)).sqrt() })
    }
}

impl OverSeeds {
    /// Over `run` and those of `all` that repeat it. `None` if they have only one seed.
    pub fn of(run: &ComparedRun, all: &[ComparedRun]) -> Option<Self> {
        let mut repeats = Vec::<&ComparedRun>::new();
        for other in all.iter().filter(|other| is_repeat(run, other)) {
            if repeats.iter().all(|earlier| earlier.settings.get(SEED) != other.settings.get(SEED)) {
                repeats.push(other);
            }
        }
        if repeats.len() < 2 {
            return None;
        }
        let shares: Vec<_> = repeats.iter().map(|repeat| repeat.figures.shares()).collect();
        let mut figures = BTreeMap::new();
        for label in shares[0].keys() {
            if let Some(spread) = Spread::of(shares.iter().map(|of_run| of_run.get(label).copied())) {
                figures.insert(label.clone(), spread);
            }
        }
        Some(Self {
            runs: repeats.iter().map(|repeat| repeat.run.clone()).collect(),
            loss: Spread::of(repeats.iter().map(|repeat| repeat.loss.map(f64::from))),
            figures,
        })
    }

    /// A column of the table.
    pub fn cells(&self) -> Vec<LabelledCell> {
        let mut cells = vec![
            LabelledCell::new("", "mean ± sd"),
            LabelledCell::new(SEED, format!("{} seeds", self.runs.len())),
        ];
        if let Some(Spread { mean, deviation }) = self.loss {
            cells.push(LabelledCell::new(LAST_LOSS, format!("{mean:.3} ± {deviation:.3}")));
        }
        for (label, Spread { mean, deviation }) in &self.figures {
            cells.push(LabelledCell::new(label, format!("{:.1}% ± {:.1}", 100.0 * mean, 100.0 * deviation)));
        }
        cells
    }
}

/// Whether two runs are one experiment, perhaps with different seeds.
fn is_repeat(run: &ComparedRun, other: &ComparedRun) -> bool {
    let matters = |key: &str| key != SEED && !OPERATIONAL.iter().any(|prefix| key.starts_with(prefix));
    let is_equal = |(key, value): (&String, &Value)| !matters(key) || other.settings.get(key) == Some(value);
    run.data == other.data && run.init == other.init && run.settings.iter().all(is_equal)
}
