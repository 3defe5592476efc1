//! A worker's own service: where its peers leave things, and fetch its state.

use std::collections::HashMap;

use bytes::Bytes;
use chessprint_proto::{
    PayloadKind, RpcResult, RpcStream, assemble, chunks, traced,
    v1::{self, Label},
};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::{Request, Response, Status, Streaming};

/// A peer is at most one round ahead, so more than this many rounds' parcels from the largest team is a fault.
const MAX_PARCELS: usize = 4 * 1024;

#[derive(Default)]
pub struct Mailbox(watch::Sender<Contents>);

#[derive(Default)]
struct Contents {
    generation: u64,
    /// By step, cargo and sender.
    parcels: HashMap<(u64, i32, u32), Vec<u8>>,
    state: Option<Bytes>,
}

impl Mailbox {
    /// Empties it, and refuses any other generation from now on.
    pub fn open_for(&self, generation: u64) {
        self.0.send_replace(Contents { generation, ..Contents::default() });
    }

    /// Sets what peers who lack the generation's first state are given.
    pub fn offer_state(&self, state: Option<Bytes>) {
        self.0.send_modify(|contents| contents.state = state);
    }

    /// Waits for a parcel, and takes it.
    pub async fn collect(&self, step: u64, cargo: PayloadKind, sender: usize) -> Vec<u8> {
        let (key, mut parcel) = ((step, cargo.into(), sender as u32), None);
        drop(self.0.subscribe().wait_for(|contents| contents.parcels.contains_key(&key)).await);
        self.0.send_if_modified(|contents| {
            parcel = contents.parcels.remove(&key);
            false
        });
        parcel.unwrap_or_default()
    }
}

impl Contents {
    fn admit(&self, generation: u64) -> Result<(), Status> {
        match () {
            () if generation != self.generation => Err(Status::aborted("that generation is over")),
            () if self.parcels.len() >= MAX_PARCELS => Err(Status::resource_exhausted("the mailbox is full")),
            () => Ok(()),
        }
    }
}

#[tonic::async_trait]
impl v1::worker_server::Worker for Mailbox {
    type FetchStateStream = RpcStream<v1::Chunk>;

    async fn deliver(&self, request: Request<Streaming<v1::Chunk>>) -> RpcResult<v1::Nothing> {
        let _span = traced(&request, tracing::trace_span!("receive"));
        let (label, bytes) =
            assemble(request.into_inner(), |label| self.0.borrow().admit(label.generation)).await?;
        let mut outcome = Ok(());
        self.0.send_modify(|contents| {
            outcome = contents.admit(label.generation);
            contents
                .parcels
                .extend(outcome.is_ok().then_some(((label.step, label.cargo, label.sender), bytes)));
        });
        outcome.map(|()| Response::new(v1::Nothing {}))
    }

    async fn fetch_state(&self, request: Request<v1::Generation>) -> RpcResult<Self::FetchStateStream> {
        let (generation, mut watcher) = (request.get_ref().number, self.0.subscribe());
        let contents =
            watcher.wait_for(|contents| contents.state.is_some() || contents.generation != generation).await;
        let contents = contents.map_err(|_| Status::unavailable("the worker is leaving"))?;
        contents.admit(generation)?;
        Ok(Response::new(Box::pin(
            chunks(contents.state.clone().unwrap_or_default(), Label::default()).map(Ok),
        )))
    }
}
