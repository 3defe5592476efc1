//! The form of every saved stage: checksummed sections of plain data, one after another.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use chessprint_store::file::AtomicFile;
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

/// A section's length in bytes, and its checksum.
type Header = [u64; 2];

pub struct StageWriter(AtomicFile);

impl StageWriter {
    pub fn create(path: &Path) -> Result<Self> {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .with_context(|| format!("cannot write {}", path.display()))?;
        AtomicFile::create(path).map(Self)
    }

    pub fn section<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        self.0.write_all(bytemuck::bytes_of::<Header>(&[bytes.len() as u64, xxh3_64(bytes)]))?;
        Ok(self.0.write_all(bytes)?)
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.section(&serde_json::to_vec(value)?)
    }

    pub fn commit(self) -> Result<()> {
        self.0.commit_unsynced()
    }
}

pub struct StageReader {
    file: File,
    path: PathBuf,
    length: u64,
    position: u64,
}

impl StageReader {
    /// Opens the file at the section that starts at `position`.
    pub fn open(path: &Path, position: u64) -> Result<Self> {
        let opened = File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(position))?;
            Ok(Self { length: file.metadata()?.len(), file, path: path.into(), position })
        });
        opened.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Replaces `items` with the next section.
    pub fn section<T: Pod>(&mut self, items: &mut Vec<T>) -> Result<()> {
        let [length, checksum] = self.header()?;
        items.resize(length as usize / size_of::<T>(), T::zeroed());
        let bytes = bytemuck::cast_slice_mut(items);
        self.file.read_exact(bytes).with_context(|| self.damaged())?;
        ensure!(xxh3_64(bytes) == checksum, self.damaged());
        Ok(())
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut bytes = Vec::new();
        self.section(&mut bytes)?;
        serde_json::from_slice(&bytes).with_context(|| self.damaged())
    }

    pub fn skip(&mut self) -> Result<()> {
        self.header()?;
        self.file.seek(SeekFrom::Start(self.position)).map(drop).with_context(|| self.damaged())
    }

    pub fn damaged(&self) -> String {
        format!("{} is damaged: remove it and ingest again", self.path.display())
    }

    fn header(&mut self) -> Result<Header> {
        let mut header = Header::default();
        self.file.read_exact(bytemuck::bytes_of_mut(&mut header)).with_context(|| self.damaged())?;
        self.position = (self.position + size_of::<Header>() as u64).saturating_add(header[0]);
        ensure!(self.position <= self.length, self.damaged());
        Ok(header)
    }
}
