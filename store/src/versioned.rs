//! JSON that says which format version it has and which build wrote it, and that carries its own checksum.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Provenance, checksum::checksum};

/// The version of every stored format. It rises when any of them changes after a release.
pub const FORMAT_VERSION: u32 = 2;
/// The one version whose JSON has no checksum.
const UNCHECKED_VERSION: u32 = 1;
/// Stands in the text for its checksum while that is computed.
const BLANK_CHECKSUM: &str = "0000000000000000";

/// A file is in a format that only a later version of the program reads. It must not be treated as damaged.
#[derive(Debug, thiserror::Error)]
#[error(
    "{name} has format version {version}, and this program reads up to {FORMAT_VERSION}: upgrade chessprint"
)]
pub struct NewerFormat {
    name: String,
    version: u32,
}

/// A struct's fields, after the format version that they are stored in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    pub format_version: u32,
    /// Of the whole text, with [`BLANK_CHECKSUM`] in this place.
    json_checksum: Option<String>,
    #[serde(flatten)]
    pub content: T,
}

/// All that a file of any version, even a later one, is sure to have.
#[derive(Deserialize)]
struct VersionOnly {
    format_version: u32,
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
        let versioned =
            Self { format_version: FORMAT_VERSION, json_checksum: Some(BLANK_CHECKSUM.into()), content };
        let text = serde_json::to_string_pretty(&versioned)? + "\n";
        Ok(text.replacen(BLANK_CHECKSUM, &checksum(text.as_bytes()), 1))
    }
}

impl<T: DeserializeOwned> Versioned<T> {
    /// Reads JSON, unless it is damaged or newer than this program. Messages call its file `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = || format!("{name} is damaged");
        let text = str::from_utf8(bytes).with_context(damaged)?;
        // The version alone comes first, so that a newer file is not taken for a damaged one.
        let VersionOnly { format_version } = serde_json::from_str(text).with_context(damaged)?;
        ensure!(format_version <= FORMAT_VERSION, NewerFormat { name: name.into(), version: format_version });

        let versioned: Self = serde_json::from_str(text).with_context(damaged)?;
        // A checksum that is there is checked whatever the version says, since the version may be what is damaged.
        let is_intact = match &versioned.json_checksum {
            Some(stored) => checksum(text.replacen(stored, BLANK_CHECKSUM, 1).as_bytes()) == *stored,
            None => format_version == UNCHECKED_VERSION,
        };
        ensure!(is_intact, "{}: its checksum does not match", damaged());
        Ok(versioned)
    }
}

/// `value`, which must be a struct, as JSON with the format version, a checksum and this program's [`Provenance`].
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

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Example {
        players: u32,
    }

    fn read(text: impl AsRef<[u8]>) -> Result<Example> {
        from_json(text.as_ref(), "a.json")
    }

    #[test]
    fn newer_and_damaged_files_are_told_apart() {
        let newer = read(r#"{"format_version": 99, "json_checksum": []}"#).unwrap_err();
        assert!(newer.is::<NewerFormat>());
        assert!(newer.to_string().contains("upgrade chessprint"));
        let damaged = read(r#"{"format_ver"#).unwrap_err();
        assert!(!damaged.is::<NewerFormat>());
        assert_eq!(damaged.to_string(), "a.json is damaged");
    }

    #[test]
    fn every_flipped_bit_is_refused() {
        let bytes = to_json(&Example { players: 5 }).unwrap().into_bytes();
        assert_eq!(read(&bytes).unwrap(), Example { players: 5 });
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&flipped).is_err(), "{}", String::from_utf8_lossy(&flipped));
        }
    }

    #[test]
    fn only_version_1_needs_no_checksum() {
        assert_eq!(read(r#"{"format_version": 1, "players": 5}"#).unwrap(), Example { players: 5 });
        assert!(read(r#"{"format_version": 0, "players": 5}"#).is_err());
        assert!(read(r#"{"format_version": 2, "players": 5}"#).is_err());
        let current = to_json(&Example { players: 5 }).unwrap();
        assert!(read(current.replace(r#""format_version": 2"#, r#""format_version": 1"#)).is_err());
    }
}
