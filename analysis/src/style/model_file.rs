//! A style model with the bytes that it came from, which a gallery copies and is tied to.

use anyhow::Result;
use chessprint_models::{ModelContext, StyleModel};
use chessprint_store::{Location, Run, file};

/// A model together with its file.
pub struct StyleModelFile {
    /// As decoded.
    pub model: StyleModel,
    pub(super) bytes: Vec<u8>,
    pub(crate) checksum: String,
}

impl StyleModelFile {
    /// From the bytes of a file, which messages call `name`.
    pub fn decode(bytes: Vec<u8>, name: &str, context: ModelContext) -> Result<Self> {
        let model = StyleModel::decode(&bytes, name, context)?;
        Ok(Self { model, checksum: file::checksum(&bytes), bytes })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The finished model of a run.
    pub fn of(run: &Run, context: ModelContext) -> Result<Self> {
        Self::read(&run.finished_model()?, context)
    }

    /// Reads and checks a file.
    pub fn read(location: &Location, context: ModelContext) -> Result<Self> {
        Self::decode(location.read()?, &location.to_string(), context)
    }
}
