//! Early stopping: the best weights so far, and how many validations since have been no better.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_nn::Parameters;
use chessprint_store::Array;

/// In a checkpoint, the names of the best weights start with this.
const BEST_PREFIX: &str = "best.";
/// In a checkpoint, the tensor of the best loss and the number of bad validations.
const STATE_TENSOR: &str = "patience";

pub struct EarlyStopping {
    /// The bad validations that end the training, or 0 for no early stopping.
    patience: u32,
    best_loss: f32,
    /// Validations in a row that have not improved on `best_loss`.
    bad_validations: u32,
    /// Empty until the first validation.
    best_weights: BTreeMap<String, Array>,
}

impl EarlyStopping {
    pub fn new(patience: u32) -> Self {
        Self { patience, best_loss: f32::MAX, bad_validations: 0, best_weights: BTreeMap::new() }
    }

    fn is_enabled(&self) -> bool {
        self.patience > 0
    }

    pub fn should_stop(&self) -> bool {
        self.is_enabled() && self.bad_validations >= self.patience
    }

    /// Records the validation loss of the current weights, and copies them if it is the best so far.
    pub fn observe(&mut self, loss: f32, parameters: &Parameters) -> Result<()> {
        if self.is_enabled() && loss < self.best_loss {
            self.best_weights = parameters.save()?;
            self.best_loss = loss;
            self.bad_validations = 0;
        } else {
            self.bad_validations += 1;
        }
        Ok(())
    }

    /// Does nothing if no weights were kept.
    pub fn restore_best_weights(&self, parameters: &Parameters) -> Result<()> {
        if !self.best_weights.is_empty() {
            parameters.load(&mut self.best_weights.clone())?;
        }
        Ok(())
    }

    /// Its tensors for a checkpoint.
    pub fn save(&self) -> BTreeMap<String, Array> {
        let mut arrays = BTreeMap::new();
        for (name, array) in &self.best_weights {
            arrays.insert(format!("{BEST_PREFIX}{name}"), array.clone());
        }
        if self.is_enabled() {
            let state = Array::vector(vec![self.best_loss, self.bad_validations as f32]);
            arrays.insert(STATE_TENSOR.into(), state);
        }
        arrays
    }

    /// Takes its state from a checkpoint's tensors.
    pub fn load(&mut self, mut arrays: BTreeMap<String, Array>) -> Result<()> {
        if !self.is_enabled() {
            return Ok(());
        }
        let state = arrays.remove(STATE_TENSOR).and_then(|array| <[f32; 2]>::try_from(array.values).ok());
        let [best_loss, bad_validations] =
            state.context("the checkpoint lacks the state of early stopping")?;
        self.best_loss = best_loss;
        self.bad_validations = bad_validations as u32;
        self.best_weights.clear();
        for (name, array) in arrays {
            if let Some(name) = name.strip_prefix(BEST_PREFIX) {
                self.best_weights.insert(name.into(), array);
            }
        }
        Ok(())
    }
}
