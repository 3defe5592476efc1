//! A remote file as one unbroken stream, however often the connection drops.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_store::file;

use super::{
    lists::Listed,
    remote::RemoteFile,
    retry::{Failure, passing},
};

pub(super) struct Download {
    file: RemoteFile,
    offset: u64,
    body: Option<Box<dyn Read>>,
}

impl RemoteFile {
    pub fn download(&self, offset: u64) -> Download {
        Download { file: self.clone(), offset, body: None }
    }

    /// Where a download to `path` lies until it is whole. Another version of the file never continues it.
    pub fn unfinished(&self, path: &Path) -> PathBuf {
        path.with_added_extension(file::checksum(self.version().as_bytes()))
            .with_added_extension(file::UNFINISHED)
    }

    /// The file's bytes from its start, downloading only those that are not yet saved for `path`.
    /// Once they have been read to the end and found right, they are at `path`.
    pub fn saving_to(&self, path: &Path, listed: &Listed) -> Result<Box<dyn Read>> {
        if path.exists() {
            return Ok(Box::new(File::open(path)?));
        }
        let unfinished = self.unfinished(path);
        let saved = File::options().read(true).write(true).create(true).truncate(false).open(&unfinished);
        let saved = saved.with_context(|| format!("cannot write {}", unfinished.display()))?;
        let length = saved.metadata()?.len();
        // The handles share one position, so writing goes on where reading stops.
        let input =
            saved.try_clone()?.take(length).chain(Copying { input: self.download(length), copy: saved });
        Ok(Box::new(Settling { input: listed.verifying(input), unfinished, path: path.into() }))
    }
}

impl Download {
    fn attempt(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        let mut body = self.body.take().map_or_else(|| self.connect(), Ok)?;
        let length = body.read(buffer).map_err(passing)?;
        if length == 0 && self.file.size.is_some() {
            return Err(Failure::Passing("the connection closed early".into()));
        }
        self.body = Some(body);
        Ok(length)
    }

    fn connect(&self) -> Result<Box<dyn Read>, Failure> {
        let mut reply = self.file.server.get(&self.file.url, self.offset)?;
        fn differ<T: PartialEq>(then: &Option<T>, now: &Option<T>) -> bool {
            then.is_some() && now.is_some() && then != now
        }
        if differ(&self.file.size, &reply.size) || differ(&self.file.tag, &reply.tag) {
            return Err(Failure::Lasting("it changed on the server while it was being read".into()));
        }
        let seen = self
            .offset
            .checked_sub(reply.start)
            .ok_or_else(|| Failure::Lasting("the server sent the wrong range".into()))?;
        if io::copy(&mut reply.body.by_ref().take(seen), &mut io::sink()).map_err(passing)? < seen {
            return Err(Failure::Passing("the connection closed early".into()));
        }
        Ok(reply.body)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() && self.file.size.is_none_or(|size| self.offset < size) {
            match self.attempt(buffer) {
                Ok(length) => {
                    self.offset += length as u64;
                    self.file.patience.restore();
                    return Ok(length);
                }
                Err(failure) => {
                    let name = format!("{} at byte {}", self.file.name(), self.offset);
                    self.file.patience.endure(&name, failure).map_err(io::Error::other)?;
                }
            }
        }
        Ok(0)
    }
}

struct Copying {
    input: Download,
    copy: File,
}

impl Read for Copying {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let saved = if length == 0 { self.copy.sync_data() } else { self.copy.write_all(&buffer[..length]) };
        saved.map(|()| length).map_err(|error| io::Error::other(format!("cannot save a copy: {error}")))
    }
}

/// Gives a download its name when it ends well, and removes one that proves wrong.
struct Settling {
    input: Box<dyn Read>,
    unfinished: PathBuf,
    path: PathBuf,
}

impl Read for Settling {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer);
        match &read {
            Ok(0) if !buffer.is_empty() && !self.path.exists() => fs::rename(&self.unfinished, &self.path)?,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                file::remove(&self.unfinished).map_err(io::Error::other)?
            }
            _ => {}
        }
        read
    }
}
