use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_config::ModelInfo;
use serde::Deserialize;
use serde_json::Value;

use crate::{Array, Location, tensor_file};

/// Enough of a file for its header, which has a line for each tensor.
const HEADER_BYTES: u64 = 1 << 20;

/// How far a model was trained.
#[derive(Clone, Copy, Deserialize)]
pub struct ModelProgress {
    /// The steps that it has taken.
    pub step: u64,
    /// Its validation had stopped improving.
    pub has_stopped_early: bool,
}

impl ModelProgress {
    /// From a model's header alone, and so not verified. `None` if that is damaged.
    pub fn read(location: &Location) -> Result<Option<Self>> {
        Ok(Self::parse(&location.read_start(HEADER_BYTES)?))
    }

    fn parse(start: &[u8]) -> Option<Self> {
        let (length, rest) = start.split_first_chunk()?;
        let header: Value = serde_json::from_slice(rest.get(..u64::from_le_bytes(*length) as usize)?).ok()?;
        let description: Value =
            serde_json::from_str(header["__metadata__"][tensor_file::METADATA_KEY].as_str()?).ok()?;
        Self::deserialize(&description["info"]).ok()
    }

    /// Whether it is the final model of a run of so many steps.
    pub fn ends_run_of(self, steps: u64) -> bool {
        self.step == steps || self.has_stopped_early
    }
}

/// A checkpoint or a finished model: a [`TensorFile`](crate::TensorFile) whose description is migrated from the
/// format version that it was written in.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedModel {
    /// The network's configuration, and how far it was trained.
    pub info: ModelInfo,
    /// By name.
    pub arrays: BTreeMap<String, Array>,
}

impl SavedModel {
    /// The same content always gives the same bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        tensor_file::encode(&self.info, &self.arrays)
    }

    /// Checks a file's bytes without copying its tensors. Messages call the file `name`.
    pub fn verify(bytes: &[u8], name: &str) -> Result<ModelInfo> {
        let stored = tensor_file::verify(bytes, name)?;
        ModelInfo::from_stored(stored.info, stored.format_version)
            .with_context(|| format!("{name} is damaged"))
    }

    /// Checks and copies a file's bytes.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        Ok(Self { info: Self::verify(bytes, name)?, arrays: tensor_file::arrays(bytes)? })
    }

    /// Reads and checks a file.
    pub fn read(location: &Location) -> Result<Self> {
        Self::decode(&location.read()?, &location.to_string())
    }
}
