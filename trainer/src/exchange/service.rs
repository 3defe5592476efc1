//! A worker's own gRPC service, which only its peers call.

use std::sync::Arc;

use chessprint_proto::{
    RpcResult, RpcStream, Transport, assemble, chunks, describe, traced,
    v1::{self, Label, worker_client::WorkerClient},
    within,
};
use tokio_stream::StreamExt;
use tonic::{Request, Response, Status, Streaming};

use super::Mailbox;

pub struct PeerService {
    pub mailbox: Arc<Mailbox>,
    pub transport: Transport,
}

/// Calls the worker at `address`, which calls the one at `call_back` in turn, unless that is empty.
pub async fn ping(transport: &Transport, address: &str, call_back: &str) -> Result<(), Status> {
    let connection =
        transport.connect(address).map_err(|error| Status::invalid_argument(error.to_string()))?;
    let calls = if call_back.is_empty() { 1 } else { 2 };
    let request = v1::PingRequest { call_back: call_back.into() };
    within(calls * transport.deadlines().ping, WorkerClient::new(connection).ping(request)).await?;
    Ok(())
}

#[tonic::async_trait]
impl v1::worker_server::Worker for PeerService {
    type FetchStateStream = RpcStream<v1::Chunk>;

    async fn deliver(&self, request: Request<Streaming<v1::Chunk>>) -> RpcResult<v1::Nothing> {
        let _span = traced(&request, tracing::trace_span!("receive"));
        let admit = |label: &Label| self.mailbox.admit(label);
        let (label, payload) = assemble(request.into_inner(), self.transport.deadlines().call, admit).await?;
        self.mailbox.insert(&label, payload)?;
        Ok(Response::new(v1::Nothing {}))
    }

    async fn fetch_state(&self, request: Request<v1::Generation>) -> RpcResult<Self::FetchStateStream> {
        let state = self.mailbox.state(request.get_ref().number).await?;
        Ok(Response::new(Box::pin(chunks(state, Label::default()).map(Ok))))
    }

    async fn ping(&self, request: Request<v1::PingRequest>) -> RpcResult<v1::Nothing> {
        let address = &request.get_ref().call_back;
        if !address.is_empty()
            && let Err(status) = ping(&self.transport, address, "").await
        {
            return Err(Status::unavailable(format!("it cannot call {address} back: {}", describe(&status))));
        }
        Ok(Response::new(v1::Nothing {}))
    }
}
