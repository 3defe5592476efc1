//! Large things as streams of chunks, and steps as messages.

use bytes::Bytes;
use chessprint_store::StepRecord;
use tokio_stream::Stream;
use tonic::{Status, Streaming};

use crate::v1::{Chunk, Label, StepReport};

const CHUNK: usize = 1 << 20;
const MAX_TRANSFER: u64 = 16 << 30;

/// At least one chunk, without copying the bytes.
pub fn chunks(bytes: Bytes, label: Label) -> impl Stream<Item = Chunk> {
    let mut label = Some(Label { length: bytes.len() as u64, ..label });
    let starts = (0..bytes.len().max(1)).step_by(CHUNK);
    tokio_stream::iter(starts.map(move |start| Chunk {
        data: bytes.slice(start..bytes.len().min(start + CHUNK)),
        label: label.take(),
    }))
}

/// The label and the bytes of a whole transfer. `admit` may refuse it at its first chunk.
pub async fn assemble(
    mut chunks: Streaming<Chunk>,
    admit: impl FnOnce(&Label) -> Result<(), Status>,
) -> Result<(Label, Vec<u8>), Status> {
    let first = chunks.message().await?.ok_or_else(|| Status::invalid_argument("the transfer is empty"))?;
    let (label, mut bytes) = (first.label.unwrap_or_default(), first.data.to_vec());
    admit(&label)?;
    if label.length > MAX_TRANSFER {
        return Err(Status::resource_exhausted("the transfer is larger than 16 GiB"));
    }
    while let Some(chunk) = chunks.message().await? {
        bytes.extend_from_slice(&chunk.data);
        if bytes.len() as u64 > label.length {
            break;
        }
    }
    let is_whole = bytes.len() as u64 == label.length;
    is_whole
        .then_some((label, bytes))
        .ok_or_else(|| Status::aborted("the transfer is not as long as its label says"))
}

macro_rules! convert {
    ($from:ident => $to:ident) => {
        convert!($from => $to: step, loss, accuracy, gradient_norm, learning_rate, seconds, wait_seconds, validation_loss, validation_accuracy);
    };
    ($from:ident => $to:ident: $($field:ident),+) => {
        impl From<$from> for $to {
            fn from($from { $($field),+ }: $from) -> Self {
                Self { $($field),+ }
            }
        }
    };
}
convert!(StepRecord => StepReport);
convert!(StepReport => StepRecord);
