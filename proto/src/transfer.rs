//! Sends a payload that may be too large for one message as a stream of chunks.

use std::time::Duration;

use bytes::Bytes;
use tokio_stream::Stream;
use tonic::{Status, Streaming};

use crate::{
    v1::{Chunk, Label},
    within,
};

const CHUNK_BYTES: usize = 1 << 20;
/// The largest payload, and so the largest checkpoint.
pub const MAX_TRANSFER_BYTES: u64 = 16 << 30;

/// Splits `bytes` into at least one chunk, without copying them. The first chunk carries the label and the length.
pub fn chunks(bytes: Bytes, label: Label) -> impl Stream<Item = Chunk> {
    let mut label = Some(Label { length: bytes.len() as u64, ..label });
    let starts = (0..bytes.len().max(1)).step_by(CHUNK_BYTES);
    tokio_stream::iter(starts.map(move |start| {
        let end = bytes.len().min(start + CHUNK_BYTES);
        Chunk { data: bytes.slice(start..end), label: label.take() }
    }))
}

/// The label and the bytes of a whole transfer. `admit` may refuse it at its first chunk. No chunk may take longer
/// than `deadline`.
pub async fn assemble(
    mut chunks: Streaming<Chunk>,
    deadline: Duration,
    admit: impl FnOnce(&Label) -> Result<(), Status>,
) -> Result<(Label, Vec<u8>), Status> {
    let Some(first) = within(deadline, chunks.message()).await? else {
        return Err(Status::invalid_argument("the transfer is empty"));
    };
    let label = first.label.unwrap_or_default();
    admit(&label)?;
    if label.length > MAX_TRANSFER_BYTES {
        return Err(Status::resource_exhausted("the transfer is larger than 16 GiB"));
    }
    let mut bytes = first.data.to_vec();
    while let Some(chunk) = within(deadline, chunks.message()).await? {
        bytes.extend_from_slice(&chunk.data);
        if bytes.len() as u64 > label.length {
            break;
        }
    }
    if bytes.len() as u64 != label.length {
        return Err(Status::aborted("the transfer is not as long as its label says"));
    }
    Ok((label, bytes))
}
