//! The exchange between GPUs, which never leaves them.

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::Tensor;
use chessprint_nn::{
    Backend, Gradients,
    gpu::{AllReduce, nccl::NcclTeam},
};
use chessprint_proto::PayloadKind;

use super::{Exchange, Mesh};
use crate::task::StepShare;

pub struct NcclExchange {
    team: Arc<NcclTeam>,
}

impl NcclExchange {
    /// Rank 0's id reaches the others over gRPC.
    pub fn join(mesh: &Mesh<'_>, backend: Backend) -> Result<Self> {
        let gpu = backend.gpu().context("the coordinator asks for NCCL, and this worker has no GPU")?;
        let rank = mesh.term.rank;
        let ranks = mesh.term.view().team.len();
        tracing::info!("joining an NCCL team as rank {rank} of {ranks}");
        let own_id = if rank == 0 { NcclTeam::new_id()? } else { Vec::new() };
        let ids = mesh.swap(0, PayloadKind::NcclId, vec![own_id.into(); ranks])?;
        Ok(Self { team: Arc::new(NcclTeam::join(gpu, &ids[0], rank, ranks)?) })
    }
}

impl Exchange for NcclExchange {
    /// As a sum with zeros, since workers' shares differ in size.
    fn gather(&mut self, own: Tensor, share: &StepShare, backend: Backend) -> Result<Tensor> {
        let all = backend.zeros(&[share.all_games, own.dim(1)?])?;
        backend.assign(&all.narrow(0, share.games.start, share.games.len())?, &own)?;
        self.team.start(&all)?;
        self.team.finish()?;
        Ok(all)
    }

    fn sum(&mut self, mut own: Vec<Gradients>, _: &StepShare) -> Result<Gradients> {
        let mut gradients = own.pop().context("a step has no shards")?;
        gradients.all_reduce(self.team.clone())?;
        Ok(gradients)
    }

    fn gpu_team(&self) -> Option<Arc<dyn AllReduce>> {
        Some(self.team.clone())
    }
}
