//! The exchange over gRPC, from each worker straight to each other.
//!
//! The all-reduce is a reduce-scatter and then an all-gather. Each worker owns a slice of the parameters. It is sent
//! that slice of everyone's subtree sums, adds them along the rest of the [tree], and sends the result to all. A ring
//! would move the same bytes, but its order of summing depends on the number of workers.

use std::{cell::Cell, ops::Range};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients};
use chessprint_proto::{
    Connection, PayloadKind, Transport, chunks,
    v1::{self, Label, worker_client::WorkerClient},
    within,
};
use futures_util::future::join_all;

use super::{
    collective::Exchange,
    mailbox::{Mailbox, PayloadKey},
    tree::{self, SubtreeSums},
};
use crate::{
    batch::BatchInfo,
    generation::{Generation, RpcFailed},
};

/// One worker's connections to its team.
pub struct GrpcExchange<'a> {
    pub(super) generation: &'a Generation,
    mailbox: &'a Mailbox,
    /// By rank, its own included.
    clients: Vec<WorkerClient<Connection>>,
    /// The exchanges that it has begun.
    rounds: Cell<u64>,
}

impl<'a> GrpcExchange<'a> {
    pub fn connect(generation: &'a Generation, mailbox: &'a Mailbox, transport: &Transport) -> Result<Self> {
        let _inside_runtime = generation.tokio.enter();
        let mut clients = Vec::new();
        for member in &generation.view().team {
            clients.push(WorkerClient::new(transport.connect(&member.address)?));
        }
        Ok(Self { generation, mailbox, clients, rounds: Cell::new(0) })
    }

    /// The number of workers in the team.
    pub fn world_size(&self) -> usize {
        self.clients.len()
    }

    /// The shards of the worker of this rank.
    pub fn shards_of(&self, rank: usize) -> Range<usize> {
        partition(self.generation.view().shards as usize, rank, self.world_size())
    }

    /// The checkpoint that the generation starts from, from the worker of this rank.
    pub fn fetch_state(&self, rank: usize) -> Result<Vec<u8>> {
        let mut client = self.clients[rank].clone();
        let request = v1::Generation { number: self.generation.number() };
        let member = &self.generation.view().team[rank];
        self.generation.download(client.fetch_state(request), |status| RpcFailed::of_member(member, &status))
    }

    /// Sends each rank its payload, and returns each rank's payload for this one.
    ///
    /// The wait for a peer's payload has no deadline of its own: the coordinator ends a generation that is overdue.
    pub(super) fn all_to_all(
        &self,
        step: u64,
        kind: PayloadKind,
        mut payloads: Vec<Bytes>,
    ) -> Result<Vec<Bytes>> {
        let own_rank = self.generation.rank;
        let round = self.rounds.get();
        self.rounds.set(round + 1);
        let label = Label {
            cargo: kind.into(),
            generation: self.generation.number(),
            step,
            round,
            sender: own_rank as u32,
            ..Label::default()
        };
        self.generation.block_on(async {
            self.send_to_peers(&label, &payloads).await?;
            for (rank, payload) in payloads.iter_mut().enumerate() {
                if rank != own_rank {
                    let key = PayloadKey { sender: rank as u32, ..PayloadKey::of(&label) };
                    *payload = self.mailbox.receive(key).await.into();
                }
            }
            Ok(payloads)
        })?
    }

    /// Its error names every peer that could not be called, from which the coordinator tells whose fault that is.
    async fn send_to_peers(&self, label: &Label, payloads: &[Bytes]) -> Result<(), RpcFailed> {
        let deadline = self.generation.deadlines.sending(payloads.iter().map(Bytes::len).sum());
        let peers = (0..self.world_size()).filter(|&rank| rank != self.generation.rank);
        let calls = peers.map(|rank| async move {
            let mut client = self.clients[rank].clone();
            let delivered =
                within(deadline, client.deliver(chunks(payloads[rank].clone(), label.clone()))).await;
            delivered.err().map(|status| RpcFailed::of_member(&self.generation.view().team[rank], &status))
        });
        let mut failures = join_all(calls).await.into_iter().flatten();
        let Some(mut first) = failures.next() else { return Ok(()) };
        first.unreachable.extend(failures.flat_map(|failure| failure.unreachable));
        Err(first)
    }

    /// Everyone's values in the order of their ranks, which must be `total` values in all.
    fn all_gather_values(
        &self,
        step: u64,
        kind: PayloadKind,
        local: &[f32],
        total: usize,
    ) -> Result<Vec<f32>> {
        let payload = Bytes::copy_from_slice(bytemuck::cast_slice(local));
        let received = self.all_to_all(step, kind, vec![payload; self.world_size()])?;
        let received_bytes: usize = received.iter().map(Bytes::len).sum();
        ensure!(received_bytes == total * size_of::<f32>(), "a peer sent {kind:?} of the wrong size");

        let mut values = vec![0.0; total];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        let mut offset = 0;
        for payload in &received {
            bytes[offset..][..payload.len()].copy_from_slice(payload);
            offset += payload.len();
        }
        Ok(values)
    }

    /// Adds up this worker's slice of the gradients, which has `slice_len` values, from each rank's payload.
    fn reduce_slice(&self, received: Vec<Bytes>, slice_len: usize, total_shards: usize) -> Result<Vec<f32>> {
        let slice_bytes = slice_len * size_of::<f32>();
        let mut sums = SubtreeSums::new();
        for (rank, payload) in received.into_iter().enumerate() {
            let subtrees = tree::subtrees(&self.shards_of(rank), 0..total_shards);
            ensure!(
                payload.len() == slice_bytes || payload.len() == subtrees.len() * slice_bytes,
                "a peer sent gradients of the wrong size"
            );
            // A GPU sends a single sum. That counts as its first subtree's, and the others as zeros.
            let mut slices = payload.chunks(slice_bytes.max(1));
            for subtree in subtrees {
                sums.insert(subtree, slices.next().map(bytemuck::pod_collect_to_vec).unwrap_or_default());
            }
        }
        Ok(tree::combine(0..total_shards, &mut sums))
    }
}

impl Exchange for GrpcExchange<'_> {
    fn all_gather(&mut self, local_rows: Tensor, info: &BatchInfo, backend: Backend) -> Result<Tensor> {
        let width = local_rows.dim(1)?;
        let kind = if info.is_validation { PayloadKind::Validation } else { PayloadKind::Embeddings };
        let local = backend.read(&local_rows)?;
        let values = self.all_gather_values(info.step, kind, &local, info.total_games * width)?;
        backend.tensor(values, &[info.total_games, width])
    }

    fn all_reduce(&mut self, local_sums: Vec<Gradients>, info: &BatchInfo) -> Result<Gradients> {
        let world_size = self.world_size();
        // Each rank's payload is its slice of every local sum.
        let mut payloads = vec![Vec::new(); world_size];
        let mut value_count = 0;
        let mut last_sum = None;
        for sum in local_sums {
            let values = sum.to_vec()?;
            value_count = values.len();
            for (rank, payload) in payloads.iter_mut().enumerate() {
                let slice = &values[partition(value_count, rank, world_size)];
                payload.extend_from_slice(bytemuck::cast_slice(slice));
            }
            last_sum = Some(sum);
        }
        // Its storage is reused for the result.
        let mut gradients = last_sum.context("a step has no shards")?;

        let payloads = payloads.into_iter().map(Bytes::from).collect();
        let received = self.all_to_all(info.step, PayloadKind::Gradients, payloads)?;
        let slice_len = partition(value_count, self.generation.rank, world_size).len();
        let own_slice = self.reduce_slice(received, slice_len, info.total_shards)?;
        gradients.set(&self.all_gather_values(info.step, PayloadKind::Sums, &own_slice, value_count)?)?;
        Ok(gradients)
    }
}

/// The range of `rank`, when `total` things are dealt to `world_size` workers in nearly equal runs.
fn partition(total: usize, rank: usize, world_size: usize) -> Range<usize> {
    rank * total / world_size..(rank + 1) * total / world_size
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of made-up gradients of many magnitudes, so that the order of the additions shows.
    fn sum_on_one_worker(shards: Range<usize>) -> Vec<f32> {
        let leaf = |shard: usize| Ok((0..50).map(|at| ((shard * 50 + at) as f32).tan()).collect::<Vec<_>>());
        let add = |a: Vec<f32>, b: Vec<f32>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
        tree::sum(shards, 1, &leaf, &add).unwrap()
    }

    #[test]
    fn any_number_of_workers_sums_to_the_same_bits() {
        for shards in 1..=17 {
            for world_size in 1..=shards {
                let mut sums = SubtreeSums::new();
                for rank in 0..world_size {
                    for subtree in tree::subtrees(&partition(shards, rank, world_size), 0..shards) {
                        sums.insert(subtree.clone(), sum_on_one_worker(subtree));
                    }
                }
                assert_eq!(tree::combine(0..shards, &mut sums), sum_on_one_worker(0..shards));
            }
        }
    }
}
