//! Compressing test files in each way that is read.

use std::io::{Cursor, Write};

use bzip2::write::BzEncoder;
use chessprint_dataset::pack_frames;
use flate2::write::GzEncoder;
use lzma_rust2::{XzOptions, XzWriter};
use zip::{ZipWriter, write::SimpleFileOptions};

const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug)]
pub enum Container {
    None,
    Zstd,
    /// pzstd's framing, with this many bytes of text in a frame.
    Frames(usize),
    Gzip,
    Bzip2,
    Xz,
    Zip,
    Tar,
}

impl Container {
    /// gzip, bzip2 and xz are written in two streams, as parallel compressors write them.
    pub fn pack(self, bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        let halves = bytes.chunks(bytes.len().div_ceil(2));
        match self {
            Self::None => packed.extend(bytes),
            Self::Zstd => zstd::stream::copy_encode(bytes, &mut packed, ZSTD_LEVEL).unwrap(),
            Self::Frames(length) => pack_frames(bytes, length, ZSTD_LEVEL, &mut packed).unwrap(),
            Self::Gzip => {
                for half in halves {
                    GzEncoder::new(&mut packed, Default::default()).write_all(half).unwrap();
                }
            }
            Self::Bzip2 => {
                for half in halves {
                    BzEncoder::new(&mut packed, Default::default()).write_all(half).unwrap();
                }
            }
            Self::Xz => {
                for half in halves {
                    let mut writer = XzWriter::new(&mut packed, XzOptions::with_preset(0)).unwrap();
                    writer.write_all(half).unwrap();
                    writer.finish().unwrap();
                }
            }
            Self::Zip => write_zip(bytes, &mut packed),
            Self::Tar => write_tar(bytes, &mut packed),
        }
        packed
    }
}

/// `games` between two members that must be skipped.
fn members(games: &[u8]) -> [(&str, &[u8]); 3] {
    [("README", b"This week's games."), ("folder/games", games), ("__MACOSX/._games", b"\0\x05\x16\x07")]
}

fn write_zip(games: &[u8], output: &mut Vec<u8>) {
    let mut archive = ZipWriter::new(Cursor::new(output));
    for (name, content) in members(games) {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap();
}

fn write_tar(games: &[u8], output: &mut Vec<u8>) {
    let mut archive = tar::Builder::new(output);
    for (name, content) in members(games) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content).unwrap();
    }
    archive.finish().unwrap();
}
