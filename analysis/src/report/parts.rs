//! What the reports of all tasks have in common.

use chessprint_dataset::Dataset;
use serde::{Deserialize, Serialize};

use super::table::Table;

/// Which model was measured, and on what.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EvaluationInfo {
    /// The steps that the model was trained for.
    pub step: u64,
    /// The names of the dataset's sources.
    pub sources: Vec<String>,
    /// The dataset's fingerprint.
    pub fingerprint: String,
    /// The name of a file of game vectors that was measured in place of a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vectors: Option<String>,
}

impl EvaluationInfo {
    pub(crate) fn new(step: u64, dataset: &Dataset) -> Self {
        Self {
            step,
            sources: dataset.sources().into(),
            fingerprint: dataset.fingerprint().into(),
            vectors: None,
        }
    }
}

/// The players whom a figure is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Players who were held out of training.
    Unseen,
    /// Players who were trained on. In the run's own dataset, so were most of their query games.
    Seen,
    /// Both, or players of whom it is not known.
    #[default]
    All,
}

impl Group {
    /// The order of every table, with the group to quote first.
    pub(crate) const IN_ORDER: [Self; 3] = [Self::Unseen, Self::Seen, Self::All];

    /// In words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unseen => "held out",
            Self::Seen => "trained on",
            Self::All => "all",
        }
    }
}

/// The part of a report that is shown in a terminal.
#[derive(Default)]
pub struct Summary {
    /// The main tables.
    pub tables: Vec<Table>,
    /// A sentence or two to follow them.
    pub conclusion: Option<String>,
}
