//! The sidecar files `sha256sums.txt` and `counts.txt`, which lie beside Lichess's dumps. They are the only
//! sure sign that a dump was cut off between two frames.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Result;
use chessprint_config as config;
use chessprint_store::file;
use sha2::{Digest, Sha256};

use crate::encoding::decode_text;

pub(super) const CHECKSUMS: &str = "sha256sums.txt";
pub(super) const COUNTS: &str = "counts.txt";
/// Only this many bytes of a sidecar are read. Lichess's are under 20 KB.
const MAX_SIDECAR_BYTES: u64 = 4 << 20;
const SHA256_HEX_DIGITS: usize = 64;

/// Whether a file that was found in a folder, and not named by the user, should be looked at.
pub(crate) fn may_hold_games(name: &str) -> bool {
    let is_hidden = name.starts_with('.');
    let is_unfinished = name.ends_with(file::UNFINISHED);
    let is_sidecar = [CHECKSUMS, COUNTS, "list.txt"].contains(&name);
    !(name.is_empty() || is_hidden || is_unfinished || is_sidecar)
}

/// What the sidecars say of one file.
#[derive(Clone, Default)]
pub(super) struct SidecarEntry {
    /// In lower-case hexadecimal.
    pub sha256: Option<String>,
    pub games: Option<u64>,
}

/// The entries of one folder, by file name.
type FolderEntries = HashMap<String, SidecarEntry>;

/// A cache of the sidecars of each folder met so far.
pub(crate) struct Sidecars {
    folders: HashMap<String, FolderEntries>,
    /// The sidecars to read.
    names: &'static [&'static str],
}

impl Sidecars {
    pub fn new(settings: &config::Sources) -> Self {
        Self {
            folders: HashMap::new(),
            names: if settings.checksums { &[CHECKSUMS, COUNTS] } else { &[COUNTS] },
        }
    }

    /// The entry for a local file. A sidecar that cannot be opened counts as missing.
    pub(super) fn look_up_local(&mut self, path: &Path) -> Result<SidecarEntry> {
        let folder = path.parent().unwrap_or(path);
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        self.look_up(&folder.to_string_lossy(), &file_name, |name| Ok(File::open(folder.join(name)).ok()))
    }

    /// The entry for a file. `open` opens a sidecar of the folder by its name, if there is one, and is
    /// used only the first time that the folder is met.
    pub(super) fn look_up<R: Read>(
        &mut self,
        folder: &str,
        file_name: &str,
        open: impl Fn(&str) -> Result<Option<R>>,
    ) -> Result<SidecarEntry> {
        if !self.folders.contains_key(folder) {
            let mut entries = FolderEntries::new();
            for &name in self.names {
                let Some(sidecar) = open(name)? else { continue };
                let mut bytes = Vec::new();
                sidecar.take(MAX_SIDECAR_BYTES).read_to_end(&mut bytes)?;
                parse_into(&mut entries, name, &decode_text(&bytes));
            }
            self.folders.insert(folder.into(), entries);
        }
        Ok(self.folders[folder].get(file_name).cloned().unwrap_or_default())
    }
}

/// Lines are `FILE COUNT` in `counts.txt`, and `HASH  FILE` or `HASH *FILE` in `sha256sums.txt`.
fn parse_into(entries: &mut FolderEntries, sidecar_name: &str, text: &str) {
    for line in text.lines() {
        let Some((first, second)) = line.trim().split_once([' ', '\t']) else { continue };
        let second = second.trim_start_matches([' ', '\t', '*']).trim_start_matches("./");
        if sidecar_name == COUNTS {
            entries.entry(first.into()).or_default().games = second.parse().ok();
        } else if first.len() == SHA256_HEX_DIGITS {
            entries.entry(second.into()).or_default().sha256 = Some(first.to_ascii_lowercase());
        }
    }
}

impl SidecarEntry {
    /// Wraps `input` so that it ends in an `InvalidData` error if its SHA-256 is not the listed one.
    pub fn verify(&self, input: impl Read + 'static) -> Box<dyn Read> {
        match self.sha256.clone() {
            Some(expected) => Box::new(VerifyingReader { input, hasher: Sha256::new(), expected }),
            None => Box::new(input),
        }
    }
}

struct VerifyingReader<R> {
    input: R,
    hasher: Sha256,
    expected: String,
}

impl<R> VerifyingReader<R> {
    fn hex_digest(&self) -> String {
        self.hasher.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl<R: Read> Read for VerifyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        let is_at_end = length == 0 && !buffer.is_empty();
        if is_at_end && self.hex_digest() != self.expected {
            let message = format!("its SHA-256 is not the one in {CHECKSUMS}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(length)
    }
}
