//! Early stopping: the best weights so far, and how many validations since have been no better.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_nn::Parameters;
use chessprint_store::Array;

const BEST: &str = "best.";
const STANDING: &str = "patience";

pub struct Patience {
    /// 0 for no early stopping.
    limit: u32,
    best_loss: f32,
    worse: u32,
    /// Empty until the first validation.
    best: BTreeMap<String, Array>,
}

impl Patience {
    pub fn new(limit: u32) -> Self {
        Self { limit, best_loss: f32::MAX, worse: 0, best: BTreeMap::new() }
    }

    pub fn is_spent(&self) -> bool {
        self.limit > 0 && self.worse >= self.limit
    }

    /// Takes in the validation loss of the weights as they are.
    pub fn note(&mut self, loss: f32, parameters: &Parameters) -> Result<()> {
        if self.limit > 0 && loss < self.best_loss {
            (self.best, self.best_loss, self.worse) = (parameters.save()?, loss, 0);
        } else {
            self.worse += 1;
        }
        Ok(())
    }

    /// Puts the best weights back, if any were kept.
    pub fn rewind(&self, parameters: &Parameters) -> Result<()> {
        if self.best.is_empty() { Ok(()) } else { parameters.load(&mut self.best.clone()) }
    }

    pub fn save(&self) -> impl Iterator<Item = (String, Array)> {
        let standing = Array::vector(vec![self.best_loss, self.worse as f32]);
        let best = self.best.iter().map(|(name, array)| (format!("{BEST}{name}"), array.clone()));
        best.chain((self.limit > 0).then(|| (STANDING.into(), standing)))
    }

    pub fn load(&mut self, mut arrays: BTreeMap<String, Array>) -> Result<()> {
        if self.limit > 0 {
            let standing = arrays.remove(STANDING).and_then(|array| <[f32; 2]>::try_from(array.values).ok());
            let [best_loss, worse] = standing.context("the checkpoint lacks the state of early stopping")?;
            (self.best_loss, self.worse) = (best_loss, worse as u32);
            self.best = arrays
                .into_iter()
                .filter_map(|(name, array)| Some((name.strip_prefix(BEST)?.into(), array)))
                .collect();
        }
        Ok(())
    }
}
