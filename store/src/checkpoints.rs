use anyhow::{Result, bail};

use crate::{Location, NewerFormat, SavedModel, file};

/// A run's `checkpoints/`: one [`SavedModel`] for each saved step.
#[derive(Clone)]
pub struct Checkpoints {
    pub(crate) folder: Location,
}

impl Checkpoints {
    /// Where the checkpoint of `step` is.
    pub fn at(&self, step: u64) -> Location {
        self.folder.join(&format!("step-{step:08}.safetensors"))
    }

    /// The saved steps, newest first.
    pub fn steps(&self) -> Result<Vec<u64>> {
        let mut steps: Vec<u64> = self.folder.list()?.iter().filter_map(|name| parse_step(name)).collect();
        steps.sort_unstable_by(|a, b| b.cmp(a));
        Ok(steps)
    }

    /// The newest step whose checkpoint is undamaged, or 0 if none was ever saved.
    pub fn newest_valid(&self) -> Result<u64> {
        let steps = self.steps()?;
        for &step in &steps {
            let checkpoint = self.at(step);
            match SavedModel::verify(&checkpoint.read()?, &checkpoint.to_string()) {
                Ok(_) => return Ok(step),
                Err(error) if error.is::<NewerFormat>() => return Err(error),
                Err(error) => tracing::warn!("{error:#}; trying the checkpoint before it"),
            }
        }
        if !steps.is_empty() {
            bail!(
                "no checkpoint in {} is whole: restore one, or remove that folder to start again",
                self.folder
            );
        }
        Ok(0)
    }

    /// Removes all but the newest `keep` up to `step`, which has just been saved.
    pub fn prune(&self, step: u64, keep: usize) -> Result<()> {
        // Later steps are damaged ones that the run has fallen back from.
        let (later, earlier): (Vec<_>, Vec<_>) = self.steps()?.into_iter().partition(|&saved| saved > step);
        for &unwanted in later.iter().chain(earlier.iter().skip(keep)) {
            self.at(unwanted).remove()?;
        }
        for name in self.folder.list()? {
            if name.ends_with(file::UNFINISHED) {
                self.folder.join(&name).remove()?;
            }
        }
        Ok(())
    }
}

/// The step in a checkpoint's file name.
fn parse_step(name: &str) -> Option<u64> {
    name.strip_prefix("step-")?.strip_suffix(".safetensors")?.parse().ok()
}
