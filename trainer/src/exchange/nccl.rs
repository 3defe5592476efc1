//! The exchange between GPUs, which never leaves them.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use chessprint_models::{Gradients, gpu::nccl::Ring};
use chessprint_proto::v1::Cargo;

use super::{Exchange, Mesh};
use crate::task::Share;

/// Rank 0's id reaches the others over gRPC.
pub fn join(mesh: &Mesh<'_>, device: &Device) -> Result<Ring> {
    let (rank, ranks) = (mesh.term.rank, mesh.term.view().team.len());
    tracing::info!("joining an NCCL team as rank {rank} of {ranks}");
    let id = if rank == 0 { Ring::new_id()? } else { Vec::new() };
    Ring::join(device, &mesh.swap(0, Cargo::NcclId, vec![id.into(); ranks])?[0], rank, ranks)
}

impl Exchange for Ring {
    /// As a sum with zeros, since workers' shares differ in size.
    fn gather(&mut self, own: Tensor, share: &Share) -> Result<Tensor> {
        Ring::sum(
            self,
            &own.pad_with_zeros(0, share.games.start, share.all_games - share.games.end)?.contiguous()?,
        )
    }

    fn sum(&mut self, own: Vec<Gradients>, _: &Share) -> Result<Gradients> {
        let own = own.first().context("a step has no shards")?;
        Ok(Gradients::from_flat(&Ring::sum(self, &own.flat()?)?, &own.shapes())?)
    }
}
