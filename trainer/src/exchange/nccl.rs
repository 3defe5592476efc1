//! The exchange over NCCL, whose data never leaves the GPUs.

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::Tensor;
use chessprint_nn::{
    Backend, Gradients,
    gpu::{AllReduce, nccl::NcclTeam},
};
use chessprint_proto::PayloadKind;

use super::{collective::Exchange, grpc::GrpcExchange};
use crate::batch::BatchInfo;

pub struct NcclExchange {
    team: Arc<NcclTeam>,
}

impl NcclExchange {
    /// Rank 0 makes NCCL's unique id, which reaches the others over gRPC.
    pub fn join(peers: &GrpcExchange<'_>, backend: Backend) -> Result<Self> {
        let gpu = backend.gpu().context("the coordinator asks for NCCL, and this worker has no GPU")?;
        let rank = peers.generation.rank;
        let world_size = peers.world_size();
        tracing::info!("joining an NCCL team as rank {rank} of {world_size}");
        let own_id = if rank == 0 { NcclTeam::new_id()? } else { Vec::new() };
        let ids = peers.all_to_all(0, PayloadKind::NcclId, vec![own_id.into(); world_size])?;
        Ok(Self { team: Arc::new(NcclTeam::join(gpu, &ids[0], rank, world_size)?) })
    }
}

impl Exchange for NcclExchange {
    /// An all-reduce with zeros for the other workers' rows, since workers have different numbers of games.
    fn all_gather(&mut self, local_rows: Tensor, info: &BatchInfo, backend: Backend) -> Result<Tensor> {
        let all_rows = backend.zeros(&[info.total_games, local_rows.dim(1)?])?;
        backend.assign(&all_rows.narrow(0, info.games.start, info.games.len())?, &local_rows)?;
        self.team.start(&all_rows)?;
        self.team.finish()?;
        Ok(all_rows)
    }

    fn all_reduce(&mut self, mut local_sums: Vec<Gradients>, _: &BatchInfo) -> Result<Gradients> {
        let mut gradients = local_sums.pop().context("a step has no shards")?;
        gradients.all_reduce(self.team.clone())?;
        Ok(gradients)
    }

    fn gpu_team(&self) -> Option<Arc<dyn AllReduce>> {
        Some(self.team.clone())
    }
}
