//! Files that appear whole or not at all, and say which format version they have.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Location, Provenance};

/// The version of every stored format. It rises when any of them changes after a release.
pub const FORMAT_VERSION: u32 = 2;

/// The extension of a file that is still being written.
pub const UNFINISHED: &str = "unfinished";

/// A file written under a temporary name. Dropped without [`commit`](Self::commit), it leaves nothing.
pub struct AtomicFile {
    writer: BufWriter<File>,
    temporary: PathBuf,
    path: PathBuf,
}

impl AtomicFile {
    /// The temporary name is fixed, so what a killed writer left is overwritten by the next.
    pub fn create(path: &Path) -> Result<Self> {
        let temporary = path.with_added_extension(UNFINISHED);
        let file = File::create(&temporary).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { writer: BufWriter::with_capacity(1 << 18, file), temporary, path: path.into() })
    }

    /// Flushes the file to disk and gives it its name.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.writer.get_ref().sync_data().map_err(|error| self.named(error))?;
        self.commit_unsynced()
    }

    /// Gives the file its name without waiting for the disk. This is for bulk that can be made again, and
    /// whose checksums would show the loss of a machine that crashed in the next seconds.
    pub fn commit_unsynced(mut self) -> Result<()> {
        self.flush()?;
        fs::rename(&self.temporary, &self.path).map_err(|error| self.named(error))?;
        Ok(())
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        // After a commit there is nothing to remove.
        let _ = fs::remove_file(&self.temporary);
    }
}

/// Replaces `path` with `bytes` in one step.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(bytes)?;
    file.commit()
}

/// Reads a whole file, naming it on failure.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            bail!("cannot remove {}: {error}", path.display())
        }
        _ => Ok(()),
    }
}

/// A struct's fields, after the format version that they are stored in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    pub format_version: u32,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Serialize)]
struct Signed<T> {
    written_by: Provenance,
    #[serde(flatten)]
    content: T,
}

impl<T: Serialize> Versioned<T> {
    /// `content` as JSON in today's format.
    pub fn encode(content: T) -> Result<String> {
        Ok(serde_json::to_string_pretty(&Self { format_version: FORMAT_VERSION, content })? + "\n")
    }
}

impl<T: DeserializeOwned> Versioned<T> {
    /// Reads JSON, unless it is damaged or newer than this program. Messages call its file `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = || format!("{name} is damaged");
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
    Versioned::encode(Signed { written_by: Provenance::current(), content: value })
}

/// Reads what [`to_json`] wrote. `name` is the file's, for messages.
pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    Ok(Versioned::decode(bytes, name)?.content)
}

/// Replaces `path` with [`to_json`] of a struct.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, to_json(value)?.as_bytes())
}

/// Reads what [`write_json`] wrote, unless it is damaged or newer than this program.
pub fn read_json<T: DeserializeOwned>(location: &Location) -> Result<T> {
    from_json(&location.read()?, &location.to_string())
}

/// A 64-bit checksum in hexadecimal. It detects damage, not forgery.
pub fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

/// A writer that takes the [`checksum`] of what passes through it.
pub struct Checksummed<W> {
    inner: W,
    hasher: Xxh3,
}

impl<W> Checksummed<W> {
    /// Wraps `inner`.
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Xxh3::new() }
    }

    /// The inner writer, and the checksum.
    pub fn finish(self) -> (W, String) {
        (self.inner, format!("{:016x}", self.hasher.digest()))
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&length| self.hasher.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Nothing {}

    #[test]
    fn an_abandoned_write_leaves_the_old_file_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        write(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn newer_and_damaged_files_are_told_apart() {
        let error = |text: &str| from_json::<Nothing>(text.as_bytes(), "a.json").unwrap_err().to_string();
        assert!(error(r#"{"format_version": 99}"#).contains("upgrade chessprint"));
        assert_eq!(error(r#"{"format_ver"#), "a.json is damaged");
    }
}
