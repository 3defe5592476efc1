use serde::{Deserialize, Serialize};

/// The figures of one training step: a line of `metrics.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// From 1.
    pub step: u64,
    /// Before this step's update.
    pub loss: f32,
    /// The fraction of the batch's examples that the network got right.
    pub accuracy: f32,
    /// Before clipping.
    pub gradient_norm: f32,
    /// What the schedule gave for this step.
    pub learning_rate: f32,
    /// The duration of the whole step.
    pub seconds: f32,
    /// The part of it spent waiting for data.
    pub wait_seconds: f32,
    /// On one fixed batch of held-out players, at every `validate.every` steps and before the update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<f32>,
    /// On the same batch, at the same steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_accuracy: Option<f32>,
}
