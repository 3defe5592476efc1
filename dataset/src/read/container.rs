//! Compression, archives and Parquet, recognised by their content and not by their file names.

use std::io::{self, BufReader, Read};

use anyhow::{Context, Result, bail};
use bzip2::read::MultiBzDecoder;
use chessprint_config as config;
use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::{
    chunk::{Chunk, Needs, Sink},
    error::Damage,
    frames,
    parquet::{self, ParquetFile},
    peek::PeekReader,
    text,
    unpacked::UnpackedBytes,
};
use crate::{encoding::named_encoding, source::Source};

/// A compressed file in an archive in a compressed file is as deep as anyone goes.
const MAX_DEPTH: u8 = 3;
/// Where the first header of a tar archive has its magic number.
const TAR_MAGIC_OFFSET: usize = 257;
/// Enough bytes to hold the magic number of any format.
const MAGIC_BYTES: usize = TAR_MAGIC_OFFSET + 8;
/// The memory that xz may ask for, in KiB. `xz -9` needs 65 MiB.
const MAX_XZ_KIB: u32 = 512 << 10;

enum Format {
    Zstd,
    Gzip,
    Bzip2,
    Xz,
    Zip,
    Tar,
    Parquet,
    Text,
}

impl Format {
    fn detect(head: &[u8]) -> Self {
        if let Some([b'u', b's', b't', b'a', b'r', 0, ..] | b"ustar  \0") = head.get(TAR_MAGIC_OFFSET..) {
            return Self::Tar;
        }
        match head {
            // An ordinary frame, or a skippable one such as pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            _ if head.starts_with(parquet::MAGIC) => Self::Parquet,
            _ => Self::Text,
        }
    }
}

/// Checks that a source starts with games, reading only as far as its first chunk.
pub(crate) fn probe(source: &Source, settings: &config::Sources) -> Result<()> {
    let mut has_chunk = false;
    let read = Unpacker::new(source, settings, Needs::Tags, &|_| ())?.read_chunks(&mut |_| {
        has_chunk = true;
        bail!("seen enough")
    });
    if has_chunk { Ok(()) } else { read }
}

/// One pass over one source.
pub(super) struct Unpacker<'a> {
    pub source: &'a Source,
    /// `None` unless the user has named one.
    encoding: Option<&'static Encoding>,
    needs: Needs,
    /// Whether pzstd's frames may be sent on as they are, to be decoded in parallel.
    passes_frames: bool,
    unpacked: UnpackedBytes,
    /// Is told of the bytes of the source, as they are read or passed over.
    on_read: &'a dyn Fn(u64),
}

impl<'a> Unpacker<'a> {
    pub fn new(
        source: &'a Source,
        settings: &config::Sources,
        needs: Needs,
        on_read: &'a dyn Fn(u64),
    ) -> Result<Self> {
        let encoding = named_encoding(settings)?;
        Ok(Self {
            source,
            encoding,
            needs,
            passes_frames: encoding.is_none() && settings.limits.is_none(),
            unpacked: UnpackedBytes::new(settings.limits, MAX_DEPTH),
            on_read,
        })
    }

    /// Cuts the source into chunks, the last of which is [`Chunk::End`] or [`Chunk::Gap`].
    pub fn read_chunks(&self, sink: Sink<'_>) -> Result<()> {
        let source = self.source;
        if let Some(dataset) = source.dataset() {
            for (index, bytes) in dataset.file_sizes().enumerate() {
                sink(Chunk::Stored { dataset: dataset.clone(), index })?;
                (self.on_read)(bytes);
            }
            return sink(Chunk::End { offset: 0 });
        }
        let mut input =
            CountingReader { inner: source.open()?, offset: 0, on_read: self.on_read, failure: None };
        let unpacked = self.unpack_source(&mut input, sink);
        let offset = input.offset;
        self.unpacked.check()?;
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

    fn unpack_source(&self, input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
        // To look at the head of a remote file, all of it is asked for. That is spared where a few columns will do.
        if self.reads_by_column()
            && self.source.name().ends_with(".parquet")
            && parquet::has_footer(self.source)?
        {
            return ParquetFile::open(self.source, self.needs)?.read_columns(self.source, self.on_read, sink);
        }
        self.unpack(input, 0, sink)
    }

    /// Removes each layer of compression from `input`, which is already `depth` layers inside the source.
    pub fn unpack(&self, input: &mut dyn Read, depth: u8, sink: Sink<'_>) -> Result<()> {
        if depth > MAX_DEPTH {
            bail!("it is compressed more than {MAX_DEPTH} times over");
        }
        let mut input = PeekReader::new(self.unpacked.reader(input, depth), MAGIC_BYTES);
        match Format::detect(input.head()) {
            Format::Zstd => {
                let input = PeekReader::new(input, frames::HEAD_BYTES);
                if frames::is_pzstd_pgn(input.head())? && self.passes_frames {
                    return frames::read_chunks(input, sink);
                }
                self.unpack(&mut frames::stream_decoder(input)?, depth + 1, sink)
            }
            Format::Gzip => self.unpack(&mut MultiGzDecoder::new(input), depth + 1, sink),
            Format::Bzip2 => self.unpack(&mut MultiBzDecoder::new(input), depth + 1, sink),
            Format::Xz => self.unpack(
                &mut XzReader::new_mem_limit(BufReader::new(input), true, MAX_XZ_KIB),
                depth + 1,
                sink,
            ),
            Format::Zip => self.unzip(&mut input, depth, sink),
            Format::Tar => self.untar(&mut input, depth, sink),
            Format::Parquet => self.read_parquet(&mut input, depth, sink),
            Format::Text => text::read_chunks(&mut input, self.encoding, sink),
        }
    }

    fn read_parquet(&self, input: &mut dyn Read, depth: u8, sink: Sink<'_>) -> Result<()> {
        // The index of a Parquet file is at its end, so a mere stream of one must be copied first.
        if depth > 0 || !self.source.serves_ranges()? {
            let copy = Source::spool(self.source.name().into(), |output| {
                io::copy(input, output)?;
                Ok(())
            })?;
            return self.open_parquet(&copy)?.read_columns(&copy, &|_| (), sink);
        }
        let file = self.open_parquet(self.source)?;
        if self.reads_by_column() {
            file.read_columns(self.source, self.on_read, sink)
        } else {
            file.read_whole(input, sink)
        }
    }

    fn open_parquet(&self, source: &Source) -> Result<ParquetFile> {
        let file = ParquetFile::open(source, self.needs)?;
        self.unpacked.add(file.unpacked_bytes(), MAX_DEPTH)?;
        Ok(file)
    }

    /// A pass that needs the moves needs nearly every byte, so it reads them all and thereby verifies the source.
    fn reads_by_column(&self) -> bool {
        self.needs == Needs::Tags && !self.source.is_cached()
    }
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
