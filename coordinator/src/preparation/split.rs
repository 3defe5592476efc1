//! The split of a large dataset's games for the outcome task, which takes a pass over all of them.

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::Train;
use chessprint_store::{Lease, Run, file};

use super::current_files;

/// Rows of the games, each part in its order.
#[derive(Debug, Default, PartialEq)]
pub struct GameSplit {
    /// To train on.
    pub training: Vec<u32>,
    /// To validate and calibrate on.
    pub validation: Vec<u32>,
}

/// Reads the dataset, and splits it.
pub type SplitMaker = Box<dyn FnOnce() -> Result<GameSplit> + Send>;

/// A split that is made, or read from the run's folder, once the coordinator is listening.
pub struct DeferredSplit {
    run: Run,
    lease: Arc<Lease>,
    /// Of its file's name, which goes on with the file's checksum.
    prefix: String,
    make: SplitMaker,
}

impl DeferredSplit {
    pub fn new(run: Run, lease: Arc<Lease>, fingerprint: &str, train: &Train, make: SplitMaker) -> Self {
        let inputs = (fingerprint, train.holdout, train.reserve, train.split_seed, train.test_since);
        let prefix = format!("split-{}.", file::checksum(format!("{inputs:?}").as_bytes()));
        Self { run, lease, prefix, make }
    }

    pub fn load_or_make(self) -> Result<GameSplit> {
        let folder = self.run.prepared();
        for name in current_files(&self.run, &self.prefix)? {
            let location = folder.join(&name);
            let bytes = location.read()?;
            if name.ends_with(&file::checksum(&bytes))
                && let Some(split) = decode(&bytes)
            {
                return Ok(split);
            }
            tracing::warn!("{location} is damaged, and is made again");
            location.remove()?;
        }
        let split = (self.make)()?;
        let bytes = encode(&split);
        self.lease.check()?;
        folder.join(&format!("{}{}", self.prefix, file::checksum(&bytes))).write(&bytes)?;
        Ok(split)
    }
}

/// Little-endian `u32`s: the number of games to train on, those games, and then the games to validate on.
fn encode(split: &GameSplit) -> Vec<u8> {
    let parts: [&[u32]; 3] = [&[split.training.len() as u32], &split.training, &split.validation];
    parts.map(bytemuck::cast_slice::<u32, u8>).concat()
}

fn decode(bytes: &[u8]) -> Option<GameSplit> {
    let (count, rows) = bytes.split_first_chunk()?;
    let (training, validation) =
        rows.split_at_checked(u32::from_le_bytes(*count) as usize * size_of::<u32>())?;
    Some(GameSplit {
        training: bytemuck::pod_collect_to_vec(training),
        validation: bytemuck::pod_collect_to_vec(validation),
    })
}
