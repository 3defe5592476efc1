//! A worker's own gRPC service, where its peers leave payloads and fetch its state.

use std::collections::HashMap;

use bytes::Bytes;
use chessprint_proto::{
    PayloadKind, RpcResult, RpcStream, assemble, chunks, traced,
    v1::{self, Label},
};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::{Request, Response, Status, Streaming};

/// A peer is at most one round ahead, so more than four rounds' payloads from the largest team is a fault.
const MAX_PAYLOADS: usize = 4 * 1024;

#[derive(Default)]
pub struct Mailbox {
    contents: watch::Sender<Contents>,
}

#[derive(Default)]
struct Contents {
    /// The only generation whose calls are accepted.
    generation: u64,
    payloads: HashMap<PayloadKey, Vec<u8>>,
    /// The checkpoint that the generation starts from.
    state: Option<Bytes>,
}

#[derive(PartialEq, Eq, Hash)]
struct PayloadKey {
    step: u64,
    /// A [`PayloadKind`], as it is sent.
    kind: i32,
    /// A rank.
    sender: u32,
}

impl Mailbox {
    /// Empties it, and refuses any other generation from now on.
    pub fn reset(&self, generation: u64) {
        self.contents.send_replace(Contents { generation, ..Contents::default() });
    }

    /// Serves the checkpoint that the generation starts from, to peers that lack it.
    pub fn offer_state(&self, state: Bytes) {
        self.contents.send_modify(|contents| contents.state = Some(state));
    }

    /// Frees the checkpoint that was on offer, if any.
    pub fn withdraw_state(&self) {
        self.contents.send_modify(|contents| contents.state = None);
    }

    /// Waits for a payload from the rank `sender`, and takes it out.
    pub async fn receive(&self, step: u64, kind: PayloadKind, sender: usize) -> Vec<u8> {
        let key = PayloadKey { step, kind: kind.into(), sender: sender as u32 };
        // This cannot fail while `self` holds the channel's sender.
        let _ = self.contents.subscribe().wait_for(|contents| contents.payloads.contains_key(&key)).await;
        let mut payload = None;
        self.contents.send_if_modified(|contents| {
            payload = contents.payloads.remove(&key);
            // Nothing waits for a removal, so nothing is woken.
            false
        });
        payload.unwrap_or_default()
    }
}

impl Contents {
    /// Whether a call from a peer in `generation` can be served.
    fn admit(&self, generation: u64) -> Result<(), Status> {
        if generation != self.generation {
            return Err(Status::aborted("that generation is over"));
        }
        if self.payloads.len() >= MAX_PAYLOADS {
            return Err(Status::resource_exhausted("the mailbox is full"));
        }
        Ok(())
    }

    fn insert(&mut self, label: &Label, payload: Vec<u8>) -> Result<(), Status> {
        // The generation may have ended while the payload was arriving.
        self.admit(label.generation)?;
        self.payloads
            .insert(PayloadKey { step: label.step, kind: label.cargo, sender: label.sender }, payload);
        Ok(())
    }
}

#[tonic::async_trait]
impl v1::worker_server::Worker for Mailbox {
    type FetchStateStream = RpcStream<v1::Chunk>;

    async fn deliver(&self, request: Request<Streaming<v1::Chunk>>) -> RpcResult<v1::Nothing> {
        let _span = traced(&request, tracing::trace_span!("receive"));
        let admit = |label: &Label| self.contents.borrow().admit(label.generation);
        let (label, payload) = assemble(request.into_inner(), admit).await?;
        let mut inserted = Ok(());
        self.contents.send_modify(|contents| inserted = contents.insert(&label, payload));
        inserted?;
        Ok(Response::new(v1::Nothing {}))
    }

    async fn fetch_state(&self, request: Request<v1::Generation>) -> RpcResult<Self::FetchStateStream> {
        let generation = request.get_ref().number;
        let mut watcher = self.contents.subscribe();
        let contents = watcher
            .wait_for(|contents| contents.state.is_some() || contents.generation != generation)
            .await
            .map_err(|_| Status::unavailable("the worker is leaving"))?;
        contents.admit(generation)?;
        let state = contents.state.clone().unwrap_or_default();
        Ok(Response::new(Box::pin(chunks(state, Label::default()).map(Ok))))
    }
}
