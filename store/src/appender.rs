use std::{
    fs::{File, OpenOptions},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::Place;

/// An object cannot be appended to, so it is written whole: this often, plus a second for each 100 kB.
const REWRITE_PERIOD: Duration = Duration::from_secs(10);

/// A file that grows.
pub struct Appender {
    place: Place,
    sink: Sink,
}

enum Sink {
    File(File),
    Object { bytes: Vec<u8>, written: Instant },
}

impl Appender {
    /// Replaces the file with `bytes`.
    pub fn start(place: Place, bytes: Vec<u8>) -> Result<Self> {
        place.write(&bytes)?;
        let sink = match place.path() {
            Some(path) => {
                Sink::File(OpenOptions::new().append(true).open(path).with_context(|| cannot_write(&place))?)
            }
            None => Sink::Object { bytes, written: Instant::now() },
        };
        Ok(Self { place, sink })
    }

    /// Readers of a disk see it at once.
    pub fn append(&mut self, more: &[u8]) -> Result<()> {
        match &mut self.sink {
            Sink::File(file) => file.write_all(more).with_context(|| cannot_write(&self.place)),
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
            Sink::File(file) => file.sync_data().with_context(|| cannot_write(&self.place)),
            Sink::Object { bytes, written } => self.place.write(bytes).map(|()| *written = Instant::now()),
        }
    }
}

fn cannot_write(place: &Place) -> String {
    format!("cannot write {place}")
}
