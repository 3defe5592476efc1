//! The exchange over gRPC, from each worker straight to each other.
//!
//! Each worker owns a slice of the parameters. It is sent that slice of everyone's subtree sums, finishes the
//! tree, and sends the result to all. A ring would move the same bytes, but its order of summing depends on
//! the number of workers.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients, simd};
use chessprint_proto::{
    Connection, PayloadKind, Transport, assemble, chunks,
    v1::{self, Label, worker_client::WorkerClient},
};
use futures_util::future::try_join_all;

use super::{Exchange, Mailbox};
use crate::{
    task::StepShare,
    term::{Term, stuck},
    tree,
};

/// One worker's connections to its team.
pub struct Mesh<'a> {
    pub(super) term: &'a Term,
    mailbox: &'a Mailbox,
    /// By rank, its own included.
    peers: Vec<WorkerClient<Connection>>,
}

/// Piece `index` of `count` nearly equal ones.
pub fn piece(total: usize, index: usize, count: usize) -> Range<usize> {
    index * total / count..(index + 1) * total / count
}

impl<'a> Mesh<'a> {
    pub fn new(term: &'a Term, mailbox: &'a Mailbox, transport: &Transport) -> Result<Self> {
        let _runtime = term.network.enter();
        let peers =
            term.view().team.iter().map(|member| transport.connect(&member.address).map(WorkerClient::new));
        Ok(Self { term, mailbox, peers: peers.collect::<Result<_>>()? })
    }

    /// The shards of the worker of this rank.
    pub fn shards_of(&self, rank: usize) -> Range<usize> {
        piece(self.term.view().shards as usize, rank, self.peers.len())
    }

    /// The best exchange for this team.
    pub fn into_exchange(
        self,
        #[allow(unused_variables, reason = "only NCCL needs it")] backend: Backend,
    ) -> Result<Box<dyn Exchange + 'a>> {
        #[cfg(feature = "nccl")]
        if self.term.view().uses_nccl {
            return Ok(Box::new(super::nccl::NcclExchange::join(&self, backend)?));
        }
        Ok(if self.peers.len() == 1 { Box::new(super::SingleWorker) } else { Box::new(self) })
    }

    /// The generation's first state, from the worker of this rank.
    pub fn fetch_state(&self, rank: usize) -> Result<Vec<u8>> {
        let (mut peer, number) = (self.peers[rank].clone(), self.term.view().generation);
        let fetch = async {
            assemble(peer.fetch_state(v1::Generation { number }).await?.into_inner(), |_| Ok(())).await
        };
        Ok(self.term.wait(fetch)?.map_err(stuck(&self.name_of(rank)))?.1)
    }

    fn name_of(&self, rank: usize) -> String {
        format!("the worker at {}", self.term.view().team[rank].address)
    }

    /// Sends each rank its parcel, and returns each rank's parcel for this one.
    pub(super) fn swap(&self, step: u64, cargo: PayloadKind, parcels: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let (generation, sender) = (self.term.view().generation, self.term.rank as u32);
        let with = async |(rank, parcel): (usize, Bytes)| {
            if rank == self.term.rank {
                return Ok(parcel);
            }
            let label = Label { cargo: cargo.into(), generation, step, sender, ..Label::default() };
            self.peers[rank]
                .clone()
                .deliver(chunks(parcel, label))
                .await
                .map_err(stuck(&self.name_of(rank)))?;
            Ok(self.mailbox.collect(step, cargo, rank).await.into())
        };
        self.term.wait(try_join_all(parcels.into_iter().enumerate().map(with)))?
    }

    /// Everyone's values back to back, which must be `count` in all.
    fn share_all(&self, step: u64, cargo: PayloadKind, own: &[f32], count: usize) -> Result<Vec<f32>> {
        let parcels = self.swap(
            step,
            cargo,
            vec![Bytes::copy_from_slice(bytemuck::cast_slice(own)); self.peers.len()],
        )?;
        ensure!(
            parcels.iter().map(Bytes::len).sum::<usize>() == 4 * count,
            "a peer sent {cargo:?} of the wrong size"
        );
        let mut all = vec![0.0; count];
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut all);
        parcels.iter().for_each(|parcel| {
            rest.split_off_mut(..parcel.len()).unwrap_or_default().copy_from_slice(parcel)
        });
        Ok(all)
    }
}

impl Exchange for Mesh<'_> {
    fn gather(&mut self, own: Tensor, share: &StepShare, backend: Backend) -> Result<Tensor> {
        let width = own.dim(1)?;
        let cargo = if share.is_validation { PayloadKind::Validation } else { PayloadKind::Embeddings };
        let all = self.share_all(share.step, cargo, &backend.read(&own)?, share.all_games * width)?;
        backend.tensor(all, &[share.all_games, width])
    }

    fn sum(&mut self, own: Vec<Gradients>, share: &StepShare) -> Result<Gradients> {
        let workers = self.peers.len();
        let mut parcels = vec![Vec::new(); workers];
        let mut count = 0;
        let mut last = None;
        for sum in own {
            let values = sum.to_vec()?;
            count = values.len();
            for (rank, parcel) in parcels.iter_mut().enumerate() {
                parcel.extend_from_slice(bytemuck::cast_slice(&values[piece(count, rank, workers)]));
            }
            last = Some(sum);
        }
        let mut gradients = last.context("a step has no shards")?;

        let (slice, mut known) = (piece(count, self.term.rank, workers).len(), HashMap::new());
        let parcels =
            self.swap(share.step, PayloadKind::Gradients, parcels.into_iter().map(Bytes::from).collect())?;
        for (rank, parcel) in parcels.into_iter().enumerate() {
            let subtrees = tree::subtrees(&self.shards_of(rank), 0..share.all_shards);
            ensure!(
                [1, subtrees.len()].map(|sums| 4 * sums * slice).contains(&parcel.len()),
                "a peer sent gradients of the wrong size"
            );
            // A single sum stands for its first subtree, and the others for nothing.
            let sums = parcel
                .chunks((4 * slice).max(1))
                .map(bytemuck::pod_collect_to_vec)
                .chain(std::iter::repeat(Vec::new()));
            known.extend(subtrees.into_iter().zip(sums));
        }
        let all =
            self.share_all(share.step, PayloadKind::Sums, &finish(0..share.all_shards, &mut known), count)?;
        gradients.set(&all)?;
        Ok(gradients)
    }
}

/// The sum over `shards`, from subtrees' sums that cover them. An empty sum is zeros.
fn finish(shards: Range<usize>, known: &mut HashMap<Range<usize>, Vec<f32>>) -> Vec<f32> {
    known.remove(&shards).unwrap_or_else(|| {
        match tree::branches(&shards).map(|branch| finish(branch, known)) {
            [left, right] if left.is_empty() => right,
            [mut left, right] => {
                simd::add(&mut left, &right);
                left
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_workers_sums_to_the_same_bits() {
        let leaf = |shard: usize| Ok((0..50).map(|at| ((shard * 50 + at) as f32).tan()).collect::<Vec<_>>());
        let add = |a: Vec<f32>, b: Vec<f32>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
        for (shards, workers) in
            (1..=17).flat_map(|shards| (1..=shards).map(move |workers| (shards, workers)))
        {
            let subtrees =
                (0..workers).flat_map(|rank| tree::subtrees(&piece(shards, rank, workers), 0..shards));
            let mut known = subtrees
                .map(|subtree| (subtree.clone(), tree::sum(subtree, 1, &leaf, &add).unwrap()))
                .collect();
            assert_eq!(finish(0..shards, &mut known), tree::sum(0..shards, 1, &leaf, &add).unwrap());
        }
    }
}
