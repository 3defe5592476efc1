//! Compression and archives, recognised by their content and not by their file names.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
};

use anyhow::{Context, Result, bail};
use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;

use super::{
    chunk::{Chunk, Sink},
    error::{Damage, NoGames},
    frames,
    peek::PeekReader,
    text,
};
use crate::source::Source;

/// A compressed file in an archive in a compressed file is as deep as anyone goes.
const MAX_DEPTH: u8 = 3;
/// Enough bytes to hold the magic number of any format.
const MAGIC_BYTES: usize = 8;

enum Format {
    Zstd,
    Gzip,
    Bzip2,
    Zip,
    /// xz, 7z or rar.
    Unsupported,
    Uncompressed,
}

impl Format {
    fn detect(head: &[u8]) -> Self {
        match head {
            // An ordinary frame, or a skippable one such as pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0xfd, b'7', b'z', b'X', b'Z', ..]
            | [b'7', b'z', 0xbc, 0xaf, ..]
            | [b'R', b'a', b'r', b'!', ..] => Self::Unsupported,
            _ => Self::Uncompressed,
        }
    }
}

/// Cuts a source into chunks, the last of which is [`Chunk::End`] or [`Chunk::Gap`].
/// `on_read` is told the number of bytes in each read of the source.
pub(super) fn read_chunks(source: &Source, on_read: &dyn Fn(u64), sink: Sink<'_>) -> Result<()> {
    let mut input = CountingReader { inner: source.open()?, offset: 0, on_read, failure: None };
    let unpacked = unpack(&mut input, source, 0, sink);
    let offset = input.offset;
    // A failing disk or network is not damage that the user may choose to accept.
    if let Some(error) = input.failure {
        bail!("cannot read {} at byte {offset}: {error}", source.name());
    }
    let Err(error) = unpacked else { return sink(Chunk::End { offset }) };
    match error.downcast() {
        Ok(Damage(cause)) => sink(Chunk::Gap { cause: format!("near byte {offset}: {cause}") }),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", source.name())),
    }
}

/// Checks that a source starts with games, reading only as far as its first chunk.
pub(crate) fn probe(source: &Source) -> Result<()> {
    let mut has_chunk = false;
    let read = read_chunks(source, &|_| (), &mut |_| {
        has_chunk = true;
        bail!("seen enough")
    });
    if has_chunk { Ok(()) } else { read }
}

/// Removes each layer of compression from `input`, which is already `depth` layers inside `source`.
fn unpack(input: &mut dyn Read, source: &Source, depth: u8, sink: Sink<'_>) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("it is compressed more than {MAX_DEPTH} times over");
    }
    let mut input = PeekReader::new(input, MAGIC_BYTES);
    match Format::detect(input.head()) {
        Format::Zstd => {
            let input = PeekReader::new(input, frames::HEAD_BYTES);
            if frames::is_pzstd_pgn(input.head())? {
                return frames::read_chunks(input, sink);
            }
            unpack(&mut frames::stream_decoder(input)?, source, depth + 1, sink)
        }
        Format::Gzip => unpack(&mut MultiGzDecoder::new(input), source, depth + 1, sink),
        Format::Bzip2 => unpack(&mut MultiBzDecoder::new(input), source, depth + 1, sink),
        Format::Zip => {
            let archive = seekable_file(&mut input, source, depth)?;
            unzip(archive, source, depth, sink)
        }
        Format::Unsupported => {
            bail!(NoGames("xz, 7z and rar are not read: unpack it first, or pipe it in as `-`"))
        }
        Format::Uncompressed => text::read_chunks(&mut input, sink),
    }
}

/// The bytes of `input` as a file. A zip's directory is at its end, so it cannot be read as a stream.
fn seekable_file(input: &mut dyn Read, source: &Source, depth: u8) -> Result<File> {
    if depth == 0
        && let Some(path) = source.path()
    {
        // Reading to the end verifies the source's checksum, if it has one.
        io::copy(input, &mut io::sink()).map_err(Damage::from)?;
        return Ok(File::open(path)?);
    }
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    io::copy(input, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Reads each member of a zip archive, and skips those that hold no games.
fn unzip(archive: File, source: &Source, depth: u8, sink: Sink<'_>) -> Result<()> {
    let mut archive =
        zip::ZipArchive::new(BufReader::new(archive)).map_err(|error| Damage(error.to_string()))?;
    let mut has_games = false;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        match unpack(&mut member, source, depth + 1, sink) {
            Ok(()) => {
                sink(Chunk::End { offset: member.size() })?;
                has_games = true;
            }
            Err(error) if error.is::<NoGames>() => {
                let name = String::from_utf8_lossy(member.name_raw());
                if !member.is_dir() && !name.starts_with("__MACOSX") {
                    tracing::warn!("passing over {name} in {}: {error}", source.name());
                }
            }
            Err(error) => return Err(error),
        }
    }
    if !has_games {
        bail!(NoGames("it is an archive with no games in it"));
    }
    Ok(())
}

/// Counts a source's bytes, and remembers if the source itself failed.
struct CountingReader<'a> {
    inner: Box<dyn Read>,
    offset: u64,
    on_read: &'a dyn Fn(u64),
    failure: Option<String>,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(buffer) {
            Ok(length) => {
                self.offset += length as u64;
                (self.on_read)(length as u64);
                Ok(length)
            }
            Err(error) => {
                // `InvalidData` is a wrong checksum, which counts as damage.
                if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Interrupted) {
                    self.failure = Some(error.to_string());
                }
                Err(error)
            }
        }
    }
}
