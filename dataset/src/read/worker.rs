//! The threads of a scan that turn chunks into results.

use crossbeam_channel::{Receiver, Sender};

use super::{
    chunk::{Chunk, TextBuffer},
    frames::FrameDecoder,
    stitch::{FollowedBy, Stitcher},
};
use crate::pgn::Games;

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
        let decoded = decode(&mut chunk, &mut decoder, &mut buffer);
        let Some(mut games) = stitcher.stitch(decoded.text, decoded.followed_by, max_games) else { continue };
        let is_clean_end = decoded.followed_by == FollowedBy::End && games.ends_in_result();
        let fault = if is_clean_end { None } else { decoded.fault };
        let output = map(source, &mut games);
        // Games that `map` did not look at still count.
        let result =
            ChunkResult { output, games: games.total(), fault, is_full_frame: decoded.is_full_frame };
        // The caller may have stopped listening.
        let _ = reply.send(result);
    }
}

/// A chunk of any kind, as text that may be empty.
struct DecodedChunk<'a> {
    text: &'a mut TextBuffer,
    followed_by: FollowedBy,
    fault: Option<ChunkFault>,
    is_full_frame: bool,
}

impl<'a> DecodedChunk<'a> {
    fn gap(text: &'a mut TextBuffer, cause: String) -> Self {
        let fault = Some(ChunkFault::Gap { cause });
        Self { text, followed_by: FollowedBy::Gap, fault, is_full_frame: false }
    }
}

/// Decompresses a chunk if it needs it. `buffer` holds the text unless the chunk has its own.
fn decode<'a>(
    chunk: &'a mut Chunk,
    decoder: &mut FrameDecoder,
    buffer: &'a mut TextBuffer,
) -> DecodedChunk<'a> {
    buffer.clear();
    match chunk {
        Chunk::Text(text) => {
            DecodedChunk { text, followed_by: FollowedBy::MoreText, fault: None, is_full_frame: false }
        }
        Chunk::Frame { bytes, offset } => {
            if let Err(cause) = decoder.decode(bytes, buffer) {
                return DecodedChunk::gap(buffer, format!("in the frame at byte {offset}: {cause}"));
            }
            let is_full_frame = buffer.bytes().len().is_multiple_of(FULL_FRAME_MULTIPLE);
            DecodedChunk { text: buffer, followed_by: FollowedBy::MoreText, fault: None, is_full_frame }
        }
        Chunk::End { offset } => {
            // Presumed until the previous chunk's tail is seen to end in a result.
            let fault = Some(ChunkFault::EndInsideGame { offset: *offset });
            DecodedChunk { text: buffer, followed_by: FollowedBy::End, fault, is_full_frame: false }
        }
        Chunk::Gap { cause } => DecodedChunk::gap(buffer, cause.clone()),
    }
}
