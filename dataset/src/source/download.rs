//! A remote file as one unbroken stream, however often the connection drops.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_store::{Location, file};

use super::{
    remote_file::RemoteFile,
    server::{ByteRange, RequestError},
};

/// A reader that reconnects where it left off.
pub(super) struct Download {
    file: RemoteFile,
    unread: ByteRange,
    /// `None` before the first read, and after a failure.
    connection: Option<Box<dyn Read>>,
}

impl Download {
    pub fn new(file: &RemoteFile, range: ByteRange) -> Self {
        Self { file: file.clone(), unread: range, connection: None }
    }

    /// One attempt at a read.
    fn try_read(&mut self, buffer: &mut [u8]) -> Result<usize, RequestError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let length = connection.read(buffer).map_err(RequestError::transient)?;
        // A file of known size is never read at its end.
        if length == 0 && self.file.size.is_some() {
            return Err(RequestError::closed_early());
        }
        self.connection = Some(connection);
        Ok(length)
    }

    fn connect(&self) -> Result<Box<dyn Read>, RequestError> {
        let mut response = self.file.server.get(&self.file.url, self.unread)?;
        if has_changed(&self.file.size, &response.size) || has_changed(&self.file.etag, &response.etag) {
            return Err(RequestError::Permanent("it changed on the server while it was being read".into()));
        }
        // A server that ignores ranges sends again what has already been read.
        let Some(repeated) = self.unread.start.checked_sub(response.start) else {
            return Err(RequestError::Permanent("the server sent the wrong range".into()));
        };
        let skipped = io::copy(&mut response.body.by_ref().take(repeated), &mut io::sink())
            .map_err(RequestError::transient)?;
        if skipped < repeated {
            return Err(RequestError::closed_early());
        }
        Ok(response.body)
    }
}

/// Whether both are known, and differ.
fn has_changed<T: PartialEq>(before: &Option<T>, now: &Option<T>) -> bool {
    before.is_some() && now.is_some() && before != now
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.unread.end.or(self.file.size).unwrap_or(u64::MAX);
        let wanted = end.saturating_sub(self.unread.start).min(buffer.len() as u64);
        if wanted == 0 {
            return Ok(0);
        }
        let buffer = &mut buffer[..wanted as usize];
        loop {
            match self.try_read(buffer) {
                Ok(length) => {
                    self.unread.start += length as u64;
                    self.file.backoff.reset();
                    return Ok(length);
                }
                Err(error) => {
                    let name = format!("{} at byte {}", self.file.name(), self.unread.start);
                    self.file.backoff.wait_or_give_up(&name, error).map_err(io::Error::other)?;
                }
            }
        }
    }
}

/// Where a download to `path` lies until it is complete. Another version of the file never continues it.
pub(super) fn partial_path(remote: &RemoteFile, path: &Path) -> PathBuf {
    let version = file::checksum(remote.version().as_bytes());
    path.with_added_extension(version).with_added_extension(file::UNFINISHED)
}

/// Removes what unfinished downloads of other versions of the file have left beside `path`.
pub(super) fn remove_outdated_partials(remote: &RemoteFile, path: &Path) -> Result<()> {
    let Some(folder) = path.parent() else { return Ok(()) };
    let current = partial_path(remote, path);
    for name in Location::on_disk(folder).list()? {
        let other = folder.join(name);
        let is_unfinished = other.extension().is_some_and(|extension| extension == file::UNFINISHED);
        let is_of_this_file = other.with_extension("").with_extension("") == path;
        if is_unfinished && is_of_this_file && other != current {
            file::remove(&other)?;
        }
    }
    Ok(())
}

/// The file's bytes from its start, downloading only those that are not yet saved for `path`.
/// Once they have been read to the end and verified, they are at `path`.
pub(super) fn read_and_save(remote: &RemoteFile, path: &Path) -> Result<Box<dyn Read>> {
    if path.exists() {
        // A copy that has been damaged since is removed, and so is downloaded again the next time.
        let input = remote.sidecar.verify(File::open(path)?);
        return Ok(Box::new(CommittingReader { input, partial_path: path.into(), path: path.into() }));
    }
    let partial_path = partial_path(remote, path);
    let partial = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(&partial_path)
        .with_context(|| format!("cannot write {}", partial_path.display()))?;
    let saved_length = partial.metadata()?.len();
    // The two handles share one position, so writing goes on where reading stops.
    let saved = partial.try_clone()?.take(saved_length);
    let rest =
        TeeReader { input: Download::new(remote, ByteRange::starting_at(saved_length)), copy: partial };
    let input = remote.sidecar.verify(saved.chain(rest));
    Ok(Box::new(CommittingReader { input, partial_path, path: path.into() }))
}

/// Writes what it reads to a file, which it syncs at the end.
struct TeeReader {
    input: Download,
    copy: File,
}

impl Read for TeeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let saved = if length == 0 { self.copy.sync_data() } else { self.copy.write_all(&buffer[..length]) };
        saved.map_err(|error| io::Error::other(format!("cannot save a copy: {error}")))?;
        Ok(length)
    }
}

/// Gives a download its final name when it has been read to the end, and removes one whose checksum is wrong.
struct CommittingReader {
    input: Box<dyn Read>,
    partial_path: PathBuf,
    path: PathBuf,
}

impl Read for CommittingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer);
        match &read {
            Ok(0) if !buffer.is_empty() && !self.path.exists() => fs::rename(&self.partial_path, &self.path)?,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                file::remove(&self.partial_path).map_err(io::Error::other)?;
            }
            _ => {}
        }
        read
    }
}
