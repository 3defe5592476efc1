//! Compression and archives, told by their content.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Read, Seek},
};

use anyhow::{Context, Result, bail};

use super::{
    frames,
    piece::{Peeked, Piece, Sink},
    text,
};
use crate::Source;

/// A compressed file in an archive in a compressed file is as deep as anyone goes.
const MAX_DEPTH: u8 = 3;

/// The source is whole, but holds no games.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoGames(pub &'static str);

/// The bytes stop early or cannot be decoded. What came before them has been passed on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damage(pub String);

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        Self(if error.kind() == io::ErrorKind::UnexpectedEof {
            "it is cut off".into()
        } else {
            error.to_string()
        })
    }
}

/// Cuts a source into pieces that end with [`Piece::End`] or [`Piece::Gap`], and reports the bytes read.
pub(super) fn feed(source: &Source, advance: &dyn Fn(u64), sink: Sink<'_>) -> Result<()> {
    let failure = Cell::new(None);
    let mut input = Metered { inner: source.open()?, offset: 0, advance, failure: &failure };
    let fed = unpack(&mut input, source, 0, sink);
    // A failing disk or network is not damage that the user may choose to accept.
    if let Some(error) = failure.take() {
        bail!("cannot read {} at byte {}: {error}", source.name(), input.offset);
    }
    match fed {
        Ok(()) => sink(Piece::End { offset: input.offset }),
        Err(error) => match error.downcast() {
            Ok(Damage(cause)) => sink(Piece::Gap(format!("near byte {}: {cause}", input.offset))),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", source.name())),
        },
    }
}

/// Checks that a source starts with games, reading little of it.
pub(crate) fn probe(source: &Source) -> Result<()> {
    let mut found = false;
    let fed = feed(source, &|_| (), &mut |_| {
        found = true;
        bail!("seen enough")
    });
    if found { Ok(()) } else { fed }
}

fn unpack(input: &mut dyn Read, source: &Source, depth: u8, sink: Sink<'_>) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("it is compressed more than {MAX_DEPTH} times over");
    }
    let mut input = Peeked::new(input, 8);
    let mut decoder: Box<dyn Read> = match *input.head() {
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            match frames::feed(input, sink)? {
                Some(decoder) => Box::new(decoder),
                None => return Ok(()),
            }
        }
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(input)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        [b'P', b'K', 3, 4, ..] => {
            let archive = match source.path().filter(|_| depth == 0) {
                // Read through first, in case it has a checksum to meet.
                Some(path) => io::copy(&mut input, &mut io::sink())
                    .map_err(Damage::from)
                    .map(|_| File::open(path))??,
                None => spool(&mut input)?,
            };
            return unzip(archive, source, depth, sink);
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', ..] => {
            bail!(NoGames("xz, 7z and rar are not read: unpack it first, or pipe it in as `-`"))
        }
        _ => return text::feed(&mut input, sink),
    };
    unpack(&mut decoder, source, depth + 1, sink)
}

/// A zip's directory is at its end, so it cannot be read as a stream.
fn spool(input: &mut dyn Read) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    io::copy(input, &mut file)?;
    file.rewind()?;
    Ok(file)
}

fn unzip(archive: File, source: &Source, depth: u8, sink: Sink<'_>) -> Result<()> {
    let mut archive =
        zip::ZipArchive::new(BufReader::new(archive)).map_err(|error| Damage(error.to_string()))?;
    let mut found = false;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        match unpack(&mut member, source, depth + 1, sink) {
            Ok(()) => found = sink(Piece::End { offset: member.size() }).map(|()| true)?,
            Err(error) if error.is::<NoGames>() => {
                let name = String::from_utf8_lossy(member.name_raw());
                if !(member.is_dir() || name.starts_with("__MACOSX")) {
                    tracing::warn!("passing over {name} in {}: {error}", source.name());
                }
            }
            Err(error) => return Err(error),
        }
    }
    if found { Ok(()) } else { Err(NoGames("it is an archive with no games in it").into()) }
}

/// Counts a source's bytes, and remembers if the source itself failed.
struct Metered<'a> {
    inner: Box<dyn Read>,
    offset: u64,
    advance: &'a dyn Fn(u64),
    failure: &'a Cell<Option<String>>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer).inspect_err(|error| {
            if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Interrupted) {
                self.failure.set(Some(error.to_string()));
            }
        })?;
        self.offset += length as u64;
        (self.advance)(length as u64);
        Ok(length)
    }
}
