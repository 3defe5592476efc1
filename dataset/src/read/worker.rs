//! The threads of a scan that turn chunks into results.

use std::mem;

use crossbeam_channel::{Receiver, Sender};

use super::{
    chunk::{Chunk, TextBuffer},
    frames::FrameDecoder,
    stitch::{FollowedBy, Stitcher},
};
use crate::pgn::{Games, Rows};

/// The text of each of pzstd's frames, except a file's last, is a multiple of this many bytes.
const FULL_FRAME_MULTIPLE: usize = 1 << 10;

/// One chunk to process, and where to send the result.
pub(super) struct ChunkJob<T> {
    /// The index of the chunk's source.
    pub source: usize,
    pub chunk: Chunk,
    pub stitcher: Stitcher,
    pub reply: Sender<ChunkResult<T>>,
}

pub(super) struct ChunkResult<T> {
    /// What the scan's `map` returned.
    pub output: T,
    pub games: u64,
    pub fault: Option<ChunkFault>,
    /// Whether the chunk is a frame of a round size, and so unlikely to be its file's last.
    pub is_full_frame: bool,
}

/// What is wrong at the end of a chunk.
pub(super) enum ChunkFault {
    /// Input is missing.
    Gap { cause: String },
    /// Nothing more can be read, whatever the user accepts.
    Failure(anyhow::Error),
    /// The file ends at this offset, and not after a result.
    EndInsideGame { offset: u64 },
}

/// Runs `map` on the games of each job, until the queue closes.
pub(super) fn run<T>(
    jobs: Receiver<ChunkJob<T>>,
    max_games: Option<u64>,
    map: &impl Fn(usize, &mut Games<'_>) -> T,
) {
    let mut decoder = FrameDecoder::default();
    let mut buffer = TextBuffer::new();
    for ChunkJob { source, mut chunk, stitcher, reply } in jobs {
        let _span = tracing::trace_span!("piece", source).entered();
        let result = match decode(&mut chunk, &mut decoder, &mut buffer) {
            Decoded::Text(text) => map_text(text, stitcher, max_games, |games| map(source, games)),
            Decoded::Rows(rows) => map_rows(&*rows, stitcher, max_games, |games| map(source, games)),
        };
        if let Some(result) = result {
            // The caller may have stopped listening.
            let _ = reply.send(result);
        }
    }
}

/// `None` if the scan has stopped.
fn map_text<T>(
    decoded: DecodedText<'_>,
    stitcher: Stitcher,
    max_games: Option<u64>,
    map: impl FnOnce(&mut Games<'_>) -> T,
) -> Option<ChunkResult<T>> {
    let games = stitcher.stitch(decoded.text, decoded.followed_by, max_games)?;
    let is_clean_end = decoded.followed_by == FollowedBy::End && games.ends_in_result();
    let fault = if is_clean_end { None } else { decoded.fault };
    let mut games = Games::in_text(games);
    let output = map(&mut games);
    // Games that `map` did not look at still count.
    Some(ChunkResult { output, games: games.total(), fault, is_full_frame: decoded.is_full_frame })
}

/// `None` if the scan has stopped.
fn map_rows<T>(
    rows: &dyn Rows,
    stitcher: Stitcher,
    max_games: Option<u64>,
    map: impl FnOnce(&mut Games<'_>) -> T,
) -> Option<ChunkResult<T>> {
    let count = stitcher.pass_rows(rows.row_count(), max_games)?;
    let output = map(&mut Games::in_rows(rows, count));
    Some(ChunkResult { output, games: count as u64, fault: None, is_full_frame: false })
}

enum Decoded<'a> {
    Text(DecodedText<'a>),
    Rows(Box<dyn Rows>),
}

/// PGN, which may be empty.
struct DecodedText<'a> {
    text: &'a mut TextBuffer,
    followed_by: FollowedBy,
    fault: Option<ChunkFault>,
    is_full_frame: bool,
}

impl<'a> Decoded<'a> {
    fn text(text: &'a mut TextBuffer, is_full_frame: bool) -> Self {
        Self::Text(DecodedText { text, followed_by: FollowedBy::MoreText, fault: None, is_full_frame })
    }

    fn fault(empty: &'a mut TextBuffer, fault: ChunkFault) -> Self {
        let followed_by =
            if matches!(fault, ChunkFault::EndInsideGame { .. }) { FollowedBy::End } else { FollowedBy::Gap };
        Self::Text(DecodedText { text: empty, followed_by, fault: Some(fault), is_full_frame: false })
    }
}

/// Decompresses a chunk if it needs it. `buffer` holds the text unless the chunk has its own.
fn decode<'a>(chunk: &'a mut Chunk, decoder: &mut FrameDecoder, buffer: &'a mut TextBuffer) -> Decoded<'a> {
    buffer.clear();
    match chunk {
        Chunk::Text(text) => Decoded::text(text, false),
        Chunk::Frame { bytes, offset } => {
            if let Err(cause) = decoder.decode(bytes, buffer) {
                let cause = format!("in the frame at byte {offset}: {cause}");
                return Decoded::fault(buffer, ChunkFault::Gap { cause });
            }
            let is_full_frame = buffer.bytes().len().is_multiple_of(FULL_FRAME_MULTIPLE);
            Decoded::text(buffer, is_full_frame)
        }
        Chunk::Rows(rows) => Decoded::Rows(Box::new(mem::take(rows))),
        Chunk::Parquet(slice) => match slice.decode() {
            Ok(rows) => Decoded::Rows(Box::new(rows)),
            Err(cause) => Decoded::fault(buffer, ChunkFault::Gap { cause }),
        },
        Chunk::Stored { dataset, index } => match dataset.read_file(*index) {
            Ok(rows) => Decoded::Rows(Box::new(rows)),
            Err(error) => Decoded::fault(buffer, ChunkFault::Failure(error)),
        },
        // Presumed until the previous chunk's tail is seen to end in a result.
        Chunk::End { offset } => Decoded::fault(buffer, ChunkFault::EndInsideGame { offset: *offset }),
        Chunk::Gap { cause } => Decoded::fault(buffer, ChunkFault::Gap { cause: cause.clone() }),
    }
}
