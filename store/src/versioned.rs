//! JSON that says which format version it has, and which build wrote it.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Provenance;

/// The version of every stored format. It rises when any of them changes after a release.
pub const FORMAT_VERSION: u32 = 2;

/// A struct's fields, after the format version that they are stored in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    pub format_version: u32,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Serialize)]
struct WithProvenance<T> {
    written_by: Provenance,
    #[serde(flatten)]
    content: T,
}

impl<T: Serialize> Versioned<T> {
    /// `content` as JSON in the current format version.
    pub fn encode(content: T) -> Result<String> {
        let versioned = Self { format_version: FORMAT_VERSION, content };
        Ok(serde_json::to_string_pretty(&versioned)? + "\n")
    }
}

impl<T: DeserializeOwned> Versioned<T> {
    /// Reads JSON, unless it is damaged or newer than this program. Messages call its file `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = || format!("{name} is damaged");
        // The version alone comes first, so that a newer file is not taken for a damaged one.
        let Versioned { format_version, content: () } =
            serde_json::from_slice(bytes).with_context(damaged)?;
        if format_version > FORMAT_VERSION {
            bail!(
                "{name} has format version {format_version}, and this program reads up to {FORMAT_VERSION}: upgrade chessprint"
            );
        }
        serde_json::from_slice(bytes).with_context(damaged)
    }
}

/// `value`, which must be a struct, as JSON with the format version and this program's [`Provenance`].
pub fn to_json(value: &impl Serialize) -> Result<String> {
    Versioned::encode(WithProvenance { written_by: Provenance::current(), content: value })
}

/// Reads what [`to_json`] wrote. `name` is the file's, for messages.
pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    Ok(Versioned::decode(bytes, name)?.content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Nothing {}

    #[test]
    fn newer_and_damaged_files_are_told_apart() {
        let error = |text: &str| from_json::<Nothing>(text.as_bytes(), "a.json").unwrap_err().to_string();
        assert!(error(r#"{"format_version": 99}"#).contains("upgrade chessprint"));
        assert_eq!(error(r#"{"format_ver"#), "a.json is damaged");
    }
}
