//! Files that appear whole or not at all, and say which format version they have.

use std::path::Path;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{Location, versioned::from_json};
pub use crate::{
    checksum::{Checksummed, checksum},
    disk::{AtomicFile, UNFINISHED, read, read_exact_at, remove, sync_folder, write},
    versioned::{FORMAT_VERSION, to_json},
};

/// Replaces `path` with [`to_json`] of a struct.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, to_json(value)?.as_bytes())
}

/// Reads what [`write_json`] wrote, unless it is damaged or newer than this program.
pub fn read_json<T: DeserializeOwned>(location: &Location) -> Result<T> {
    from_json(&location.read()?, &location.to_string())
}

/// Writes such a file again with another value under one key.
pub fn replace_in_json(location: &Location, key: &str, value: Value) -> Result<()> {
    let mut content: Map<String, Value> = read_json(location)?;
    content.shift_remove("written_by");
    content.insert(key.into(), value);
    location.write(to_json(&content)?.as_bytes())
}
