//! The format of every stage file: checksummed sections of plain data, one after another.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use chessprint_store::file::AtomicFile;
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

/// Comes before each section's data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SectionHeader {
    /// In bytes.
    length: u64,
    checksum: u64,
}

/// Writes a stage file, which appears under its name only on [`commit`](Self::commit).
pub struct StageWriter {
    file: AtomicFile,
}

impl StageWriter {
    pub fn create(path: &Path) -> Result<Self> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self { file: AtomicFile::create(path)? })
    }

    pub fn write_section<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let header = SectionHeader { length: bytes.len() as u64, checksum: xxh3_64(bytes) };
        self.file.write_all(bytemuck::bytes_of(&header))?;
        self.file.write_all(bytes)?;
        Ok(())
    }

    /// Writes a section that holds JSON.
    pub fn write_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write_section(&serde_json::to_vec(value)?)
    }

    pub fn commit(self) -> Result<()> {
        self.file.commit_unsynced()
    }
}

pub struct StageReader {
    file: File,
    path: PathBuf,
    file_length: u64,
    position: u64,
}

impl StageReader {
    /// Opens the file at the section that starts at byte `position`.
    pub fn open(path: &Path, position: u64) -> Result<Self> {
        Self::try_open(path, position).with_context(|| format!("cannot read {}", path.display()))
    }

    fn try_open(path: &Path, position: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(position))?;
        let file_length = file.metadata()?.len();
        Ok(Self { file, path: path.into(), file_length, position })
    }

    /// The byte at which the next section starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Replaces `items` with the next section.
    pub fn read_section<T: Pod>(&mut self, items: &mut Vec<T>) -> Result<()> {
        let header = self.read_header()?;
        items.resize(header.length as usize / size_of::<T>(), T::zeroed());
        let bytes = bytemuck::cast_slice_mut(items);
        self.file.read_exact(bytes).with_context(|| self.damage_message())?;
        ensure!(xxh3_64(bytes) == header.checksum, self.damage_message());
        Ok(())
    }

    /// Reads a section that holds JSON.
    pub fn read_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut bytes = Vec::new();
        self.read_section(&mut bytes)?;
        serde_json::from_slice(&bytes).with_context(|| self.damage_message())
    }

    pub fn skip_section(&mut self) -> Result<()> {
        self.read_header()?;
        self.file.seek(SeekFrom::Start(self.position)).with_context(|| self.damage_message())?;
        Ok(())
    }

    /// The error for a file whose contents are not as they were written.
    pub fn damage_message(&self) -> String {
        format!("{} is damaged: remove it and ingest again", self.path.display())
    }

    /// Also moves `position` past the section, which must end within the file.
    fn read_header(&mut self) -> Result<SectionHeader> {
        let mut header = SectionHeader::zeroed();
        self.file.read_exact(bytemuck::bytes_of_mut(&mut header)).with_context(|| self.damage_message())?;
        self.position = (self.position + size_of::<SectionHeader>() as u64).saturating_add(header.length);
        ensure!(self.position <= self.file_length, self.damage_message());
        Ok(header)
    }
}
