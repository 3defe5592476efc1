use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_config::ModelInfo;

use crate::{Array, Location, tensor_file};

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
