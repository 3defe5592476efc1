//! Streams files to workers, so that a whole team's downloads cost one copy of each file in memory.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use anyhow::Result;
use bytes::Bytes;
use chessprint_proto::{
    RpcResult, RpcStream, chunks,
    v1::{Chunk, Label},
};
use chessprint_store::Location;
use tokio::{sync::Mutex, task::block_in_place};
use tokio_stream::StreamExt;
use tonic::{Response, Status};

#[derive(Default)]
pub struct Downloads {
    /// By location. A file's bytes live only as long as some stream holds them.
    in_progress: Mutex<HashMap<String, Weak<Vec<u8>>>>,
}

/// Lets [`Bytes`] hold a shared buffer without copying it.
struct SharedBuffer(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Downloads {
    /// Answers a download. `None` is sent as an empty file.
    pub async fn stream(&self, file: Option<&Location>) -> RpcResult<RpcStream<Chunk>> {
        let buffer = match file {
            Some(file) => self.read(file).await.map_err(|error| Status::data_loss(format!("{error:#}")))?,
            None => Arc::default(),
        };
        let bytes = Bytes::from_owner(SharedBuffer(buffer));
        Ok(Response::new(Box::pin(chunks(bytes, Label::default()).map(Ok))))
    }

    async fn read(&self, file: &Location) -> Result<Arc<Vec<u8>>> {
        // The lock is held while reading, so that the rest of the team waits for this copy.
        let mut in_progress = self.in_progress.lock().await;
        in_progress.retain(|_, buffer| buffer.strong_count() > 0);
        let name = file.to_string();
        if let Some(buffer) = in_progress.get(&name).and_then(Weak::upgrade) {
            return Ok(buffer);
        }
        let buffer = Arc::new(block_in_place(|| file.read())?);
        in_progress.insert(name, Arc::downgrade(&buffer));
        Ok(buffer)
    }
}
