//! Files on a local disk that appear whole or not at all. Errors name the file.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

const BUFFER_BYTES: usize = 256 << 10;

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
        Ok(Self { writer: BufWriter::with_capacity(BUFFER_BYTES, file), temporary, path: path.into() })
    }

    /// Flushes the file to disk, gives it its name, and flushes that too.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.writer.get_ref().sync_data().map_err(|error| self.with_path(error))?;
        let folder = self.path.parent().map(Path::to_path_buf).unwrap_or_default();
        self.commit_unsynced()?;
        sync_folder(&folder)
    }

    /// Gives the file its name without waiting for the disk. This is for bulk data that can be made again,
    /// and whose checksums would show the damage if the machine crashed in the next seconds.
    pub fn commit_unsynced(mut self) -> Result<()> {
        self.flush()?;
        fs::rename(&self.temporary, &self.path).map_err(|error| self.with_path(error))?;
        Ok(())
    }

    /// The same error, with the file's name in its message.
    fn with_path(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.with_path(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.with_path(error))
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

/// Returns once the names that were made, changed or removed in `folder` are on the disk.
pub fn sync_folder(folder: &Path) -> Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    match File::open(folder).and_then(|opened| opened.sync_all()) {
        // Windows, and some network file systems, cannot open or flush a folder.
        Err(error) if !matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            bail!("cannot write to {}: {error}", folder.display())
        }
        _ => Ok(()),
    }
}

/// Reads a whole file, naming it on failure.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Fills `output` from `offset` on. Any number of threads may share the file.
#[cfg(unix)]
pub fn read_exact_at(file: &File, output: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, output, offset)
}

/// Fills `output` from `offset` on. Any number of threads may share the file.
#[cfg(windows)]
pub fn read_exact_at(file: &File, output: &mut [u8], offset: u64) -> io::Result<()> {
    if std::os::windows::fs::FileExt::seek_read(file, output, offset)? < output.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_write_leaves_the_old_file_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        write(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
