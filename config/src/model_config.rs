//! The configuration of one network, which is all of `[model]` that its file needs.
//!
//! In a file the keys are laid out as in the settings. A key that is missing takes its section's `Default`.

use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::{
    Compact, Model, Moves, Outcome, RepertoireVector, StyleNetworkKind, Task, Thesis, limits::within,
};

/// The network of any task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(tag = "task", content = "model", rename_all = "lowercase")]
#[allow(missing_docs, reason = "one for each `Task`")]
pub enum ModelConfig {
    Style(#[garde(dive)] StyleConfig),
    Moves(#[garde(dive)] MoveConfig),
    Outcome(#[garde(dive)] OutcomeConfig),
}

/// A style model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default)]
pub struct StyleConfig {
    /// What turns a game into a vector.
    #[serde(flatten)]
    #[garde(dive)]
    pub network: StyleNetworkConfig,
    /// Whether clocks are among its inputs.
    #[garde(skip)]
    pub clocks: bool,
    /// The length of a game's vector.
    #[garde(custom(within(2, Model::MAX_EMBEDDING)))]
    pub embedding: usize,
    /// The rest of a player's vector.
    #[garde(dive)]
    pub repertoire: RepertoireVector,
}

/// A style network, with its own section of the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(tag = "network", rename_all = "lowercase")]
#[allow(missing_docs, reason = "one for each `StyleNetworkKind`")]
pub enum StyleNetworkConfig {
    Compact {
        #[serde(default)]
        #[garde(dive)]
        compact: Compact,
    },
    Thesis {
        #[serde(default)]
        #[garde(dive)]
        thesis: Thesis,
    },
    Custom {
        #[serde(rename = "custom")]
        #[garde(skip)]
        name: String,
    },
}

/// A move model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default)]
pub struct MoveConfig {
    /// Whether clocks are among its inputs.
    #[garde(skip)]
    pub clocks: bool,
    /// The length of the player's vector that it takes; 0 if it takes none.
    #[garde(custom(within(0, Model::MAX_EMBEDDING)))]
    pub embedding: usize,
    /// The network.
    #[garde(dive)]
    pub moves: Moves,
}

/// An outcome model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default)]
pub struct OutcomeConfig {
    /// Whether clocks are among its inputs.
    #[garde(skip)]
    pub clocks: bool,
    /// The network.
    #[garde(dive)]
    pub outcome: Outcome,
}

impl ModelConfig {
    /// What the model has learnt.
    pub fn task(&self) -> Task {
        match self {
            Self::Style(_) => Task::Style,
            Self::Moves(_) => Task::Moves,
            Self::Outcome(_) => Task::Outcome,
        }
    }
}

impl Model {
    /// The part that `task` uses.
    pub fn config(&self, task: Task) -> ModelConfig {
        match task {
            Task::Style => ModelConfig::Style(self.style_config()),
            Task::Moves => ModelConfig::Moves(self.move_config()),
            Task::Outcome => ModelConfig::Outcome(self.outcome_config()),
        }
    }

    /// The part that a style model uses.
    pub fn style_config(&self) -> StyleConfig {
        let network = match self.network {
            StyleNetworkKind::Compact => StyleNetworkConfig::Compact { compact: self.compact.clone() },
            StyleNetworkKind::Thesis => StyleNetworkConfig::Thesis { thesis: self.thesis.clone() },
            StyleNetworkKind::Custom => StyleNetworkConfig::Custom { name: self.custom.clone() },
        };
        StyleConfig {
            network,
            clocks: self.clocks,
            embedding: self.embedding,
            repertoire: self.repertoire.clone(),
        }
    }

    /// The part that a move model uses.
    pub fn move_config(&self) -> MoveConfig {
        let embedding = if self.moves.style.is_empty() { 0 } else { self.embedding };
        MoveConfig { clocks: self.clocks, embedding, moves: self.moves.shape.clone() }
    }

    /// The part that an outcome model uses.
    pub fn outcome_config(&self) -> OutcomeConfig {
        OutcomeConfig { clocks: self.clocks, outcome: self.outcome.clone() }
    }
}

impl MoveConfig {
    /// Whether it has a head for think time, which needs the clocks.
    pub fn has_think_time(&self) -> bool {
        self.moves.think_time && self.clocks
    }
}

impl Default for StyleConfig {
    fn default() -> Self {
        Model::default().style_config()
    }
}

impl Default for MoveConfig {
    fn default() -> Self {
        Model::default().move_config()
    }
}

impl Default for OutcomeConfig {
    fn default() -> Self {
        Model::default().outcome_config()
    }
}
