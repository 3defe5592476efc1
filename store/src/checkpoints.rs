use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail};

use crate::{ModelInfo, TensorFile, file};

/// A run's `checkpoints/`: one [`TensorFile`] for each saved step.
pub struct Checkpoints {
    pub(crate) folder: PathBuf,
}

impl Checkpoints {
    /// Where the checkpoint of `step` is.
    pub fn path(&self, step: u64) -> PathBuf {
        self.folder.join(format!("step-{step:08}.safetensors"))
    }

    /// The saved steps, newest first.
    pub fn steps(&self) -> Vec<u64> {
        let step = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix("step-")?.strip_suffix(".safetensors")?.parse().ok()
        };
        let mut steps: Vec<u64> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(step).collect();
        steps.sort_unstable_by(|a, b| b.cmp(a));
        steps
    }

    /// The newest step whose checkpoint is whole, or 0 if none was ever saved.
    pub fn newest_whole(&self) -> Result<u64> {
        let steps = self.steps();
        for &step in &steps {
            match TensorFile::<ModelInfo>::read(&self.path(step)) {
                Ok(_) => return Ok(step),
                Err(error) => tracing::warn!("{error:#}; trying the checkpoint before it"),
            }
        }
        if !steps.is_empty() {
            bail!("no checkpoint in {} is whole: remove that folder to start again", self.folder.display());
        }
        Ok(0)
    }

    /// Saves `step`, then removes all but the newest `keep` up to it.
    pub fn save(&self, step: u64, bytes: &[u8], keep: usize) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        file::write(&self.path(step), bytes)?;
        // Later steps are damaged ones that the run has fallen back from.
        let (later, earlier): (Vec<_>, Vec<_>) = self.steps().into_iter().partition(|&saved| saved > step);
        later.iter().chain(earlier.iter().skip(keep)).try_for_each(|&old| file::remove(&self.path(old)))?;
        let entries = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        entries
            .filter(|path| path.extension().is_some_and(|end| end == file::UNFINISHED))
            .try_for_each(|path| file::remove(&path))
    }
}
