use std::{
    fs::{File, OpenOptions},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::Location;

/// An object cannot be appended to, so it is written whole: this often, plus a second for each 100 kB.
const REWRITE_PERIOD: Duration = Duration::from_secs(10);

/// A file that grows.
pub struct Appender {
    location: Location,
    sink: Sink,
}

enum Sink {
    File(File),
    Object { bytes: Vec<u8>, written: Instant },
}

impl Appender {
    /// Replaces the file with `bytes`.
    pub fn start(location: Location, bytes: Vec<u8>) -> Result<Self> {
        location.write(&bytes)?;
        let sink = match location.path() {
            Some(path) => Sink::File(
                OpenOptions::new().append(true).open(path).with_context(|| cannot_write(&location))?,
            ),
            None => Sink::Object { bytes, written: Instant::now() },
        };
        Ok(Self { location, sink })
    }

    /// Readers of a disk see it at once.
    pub fn append(&mut self, more: &[u8]) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.write_all(more).with_context(|| cannot_write(&self.location)),
            Sink::Object { bytes, written } => {
                bytes.extend_from_slice(more);
                let is_due =
                    written.elapsed() > REWRITE_PERIOD + Duration::from_secs(bytes.len() as u64 / 100_000);
                if is_due { self.sync() } else { Ok(()) }
            }
        }
    }

    /// Makes all that is in it last.
    pub fn sync(&mut self) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.sync_data().with_context(|| cannot_write(&self.location)),
            Sink::Object { bytes, written } => self.location.write(bytes).map(|()| *written = Instant::now()),
        }
    }
}

fn cannot_write(location: &Location) -> String {
    format!("cannot write {location}")
}
