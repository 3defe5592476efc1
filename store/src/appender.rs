use std::{
    fs::{File, OpenOptions},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::Location;

/// An S3 object cannot be appended to, so it is uploaded whole: this often, and less often as it grows.
const UPLOAD_PERIOD: Duration = Duration::from_secs(10);
/// The period is a second longer for each this many bytes.
const BYTES_PER_EXTRA_SECOND: u64 = 100_000;

/// An append-only file, on disk or on S3.
pub struct Appender {
    location: Location,
    sink: Sink,
}

enum Sink {
    File(File),
    Object { bytes: Vec<u8>, uploaded: Instant },
}

impl Appender {
    /// Replaces the file with `bytes`, and opens it for appending.
    pub fn create(location: Location, bytes: Vec<u8>) -> Result<Self> {
        location.write(&bytes)?;
        let sink = match location.path() {
            Some(path) => {
                let file = OpenOptions::new().append(true).open(path);
                Sink::File(file.with_context(|| cannot_write(&location))?)
            }
            None => Sink::Object { bytes, uploaded: Instant::now() },
        };
        Ok(Self { location, sink })
    }

    /// On disk, readers see the bytes at once. On S3, they see them after the next upload.
    pub fn append(&mut self, more: &[u8]) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.write_all(more).with_context(|| cannot_write(&self.location))?,
            Sink::Object { bytes, uploaded } => {
                bytes.extend_from_slice(more);
                let period = UPLOAD_PERIOD + Duration::from_secs(bytes.len() as u64 / BYTES_PER_EXTRA_SECOND);
                if uploaded.elapsed() > period {
                    self.sync()?;
                }
            }
        }
        Ok(())
    }

    /// Makes all that has been appended durable.
    pub fn sync(&mut self) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.sync_data().with_context(|| cannot_write(&self.location))?,
            Sink::Object { bytes, uploaded } => {
                self.location.write(bytes)?;
                *uploaded = Instant::now();
            }
        }
        Ok(())
    }
}

fn cannot_write(location: &Location) -> String {
    format!("cannot write {location}")
}
