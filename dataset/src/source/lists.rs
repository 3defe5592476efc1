//! `sha256sums.txt` and `counts.txt`, which lie beside Lichess's dumps. They are the only sure sign that a
//! dump was cut off between two frames.

use std::{
    collections::HashMap,
    io::{self, Read},
};

use anyhow::Result;
use chessprint_config as config;
use chessprint_store::file;
use sha2::{Digest, Sha256};

pub(super) const CHECKSUMS: &str = "sha256sums.txt";
pub(super) const COUNTS: &str = "counts.txt";
/// Only this many bytes of a list are read. Lichess's are under 20 KB.
const MAX_LIST: u64 = 4 << 20;

/// Whether a file that was found in a folder, and not named by the user, should be looked at.
pub(super) fn may_hold_games(name: &str) -> bool {
    !(name.is_empty()
        || name.starts_with('.')
        || name.ends_with(file::UNFINISHED)
        || [CHECKSUMS, COUNTS, "list.txt"].contains(&name))
}

/// What the lists say of one file.
#[derive(Clone, Default)]
pub(super) struct Listed {
    /// In lower-case hexadecimal.
    pub sha256: Option<String>,
    pub games: Option<u64>,
}

/// The lists of each folder met so far, by folder and file name.
pub(super) struct Lists {
    folders: HashMap<String, HashMap<String, Listed>>,
    names: &'static [&'static str],
}

impl Lists {
    pub fn new(settings: &config::Sources) -> Self {
        Self {
            folders: HashMap::new(),
            names: if settings.checksums { &[CHECKSUMS, COUNTS] } else { &[COUNTS] },
        }
    }

    /// `open` gives a list of the folder by its name, if there is one. It is asked once for each folder.
    pub fn look_up(
        &mut self,
        folder: &str,
        file: &str,
        open: impl Fn(&str) -> Result<Option<Box<dyn Read>>>,
    ) -> Result<Listed> {
        if !self.folders.contains_key(folder) {
            let mut files = HashMap::<String, Listed>::new();
            for &name in self.names {
                let mut text = Vec::new();
                open(name)?.map(|list| list.take(MAX_LIST).read_to_end(&mut text)).transpose()?;
                for (first, second) in
                    crate::decode_text(&text).lines().filter_map(|line| line.trim().split_once([' ', '\t']))
                {
                    let second = second.trim_start_matches([' ', '\t', '*']).trim_start_matches("./");
                    if name == COUNTS {
                        files.entry(first.into()).or_default().games = second.parse().ok();
                    } else if first.len() == 64 {
                        files.entry(second.into()).or_default().sha256 = Some(first.to_ascii_lowercase());
                    }
                }
            }
            self.folders.insert(folder.into(), files);
        }
        Ok(self.folders[folder].get(file).cloned().unwrap_or_default())
    }
}

impl Listed {
    pub fn is_empty(&self) -> bool {
        self.sha256.is_none() && self.games.is_none()
    }

    /// The same bytes, and in place of their end an `InvalidData` error if they are not the listed ones.
    pub fn verifying(&self, input: impl Read + 'static) -> Box<dyn Read> {
        match self.sha256.clone() {
            Some(expected) => Box::new(Verifying { input, hasher: Sha256::new(), expected }),
            None => Box::new(input),
        }
    }
}

struct Verifying<R> {
    input: R,
    hasher: Sha256,
    expected: String,
}

impl<R: Read> Read for Verifying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        let found =
            || self.hasher.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        if length == 0 && !buffer.is_empty() && found() != self.expected {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("its SHA-256 is not the one in {CHECKSUMS}"),
            ));
        }
        Ok(length)
    }
}
