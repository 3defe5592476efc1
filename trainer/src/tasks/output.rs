//! What a task computes from a batch.

use anyhow::Result;
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients};

/// The result of a step's forward and backward passes, over all workers.
pub struct StepOutput {
    pub gradients: Gradients,
    /// The loss and the accuracy, still on the device. `None` if they follow from the gradients' totals.
    pub metrics: Option<Tensor>,
}

impl StepOutput {
    /// Waits for a GPU.
    pub fn read_metrics(&self, backend: Backend) -> Result<BatchMetrics> {
        match &self.metrics {
            Some(metrics) => BatchMetrics::from_tensor(metrics, backend),
            None => BatchMetrics::from_totals(&self.gradients),
        }
    }
}

/// The loss and the accuracy of a batch.
#[derive(Clone, Copy)]
pub struct BatchMetrics {
    pub loss: f32,
    pub accuracy: f32,
}

impl BatchMetrics {
    /// From a tensor of the loss and then the accuracy. It waits for a GPU.
    pub fn from_tensor(metrics: &Tensor, backend: Backend) -> Result<Self> {
        let values = backend.read(metrics)?;
        Ok(Self { loss: values[0], accuracy: values[1] })
    }

    /// The means, from the totals of the [passes'](chessprint_models::Forward) four sums. It waits for a GPU.
    pub fn from_totals(gradients: &Gradients) -> Result<Self> {
        let [_objective, loss, correct, examples] = gradients.totals()?;
        let examples = examples.max(1.0);
        Ok(Self { loss: loss / examples, accuracy: correct / examples })
    }
}
