//! What workers do together in a step: an all-gather of embeddings and an all-reduce of gradients.

mod collective;
mod grpc;
mod mailbox;
#[cfg(feature = "nccl")]
mod nccl;
mod service;
pub mod tree;

use anyhow::Result;
use chessprint_nn::Backend;

pub use self::{
    collective::{Exchange, SingleWorker},
    grpc::GrpcExchange,
    mailbox::Mailbox,
    service::{PeerService, ping},
};

/// The fastest exchange that this team can use.
pub fn for_team<'a>(
    peers: GrpcExchange<'a>,
    #[allow(unused_variables, reason = "only NCCL needs it")] backend: Backend,
) -> Result<Box<dyn Exchange + 'a>> {
    #[cfg(feature = "nccl")]
    if peers.generation.view().uses_nccl {
        return Ok(Box::new(nccl::NcclExchange::join(&peers, backend)?));
    }
    if peers.world_size() == 1 {
        return Ok(Box::new(SingleWorker));
    }
    Ok(Box::new(peers))
}
