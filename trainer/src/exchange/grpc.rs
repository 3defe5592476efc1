//! The exchange over gRPC, from each worker straight to each other.
//!
//! The all-reduce is a reduce-scatter and then an all-gather. Each worker owns a slice of the parameters. It is sent
//! that slice of everyone's subtree sums, adds them along the rest of the [tree], and sends the result to all. A ring
//! would move the same bytes, but its order of summing depends on the number of workers.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients};
use chessprint_proto::{
    Connection, PayloadKind, Transport, chunks,
    v1::{self, Label, worker_client::WorkerClient},
};
use futures_util::future::try_join_all;

use super::{
    collective::Exchange,
    mailbox::Mailbox,
    tree::{self, SubtreeSums},
};
use crate::{
    batch::BatchInfo,
    generation::{Generation, rpc_failed},
};

/// One worker's connections to its team.
pub struct GrpcExchange<'a> {
    pub(super) generation: &'a Generation,
    mailbox: &'a Mailbox,
    /// By rank, its own included.
    clients: Vec<WorkerClient<Connection>>,
}

impl<'a> GrpcExchange<'a> {
    pub fn connect(generation: &'a Generation, mailbox: &'a Mailbox, transport: &Transport) -> Result<Self> {
        let _inside_runtime = generation.tokio.enter();
        let mut clients = Vec::new();
        for member in &generation.view().team {
            clients.push(WorkerClient::new(transport.connect(&member.address)?));
        }
        Ok(Self { generation, mailbox, clients })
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
        self.generation.download(&self.peer_name(rank), client.fetch_state(request))
    }

    fn peer_name(&self, rank: usize) -> String {
        format!("the worker at {}", self.generation.view().team[rank].address)
    }

    /// Sends each rank its payload, and returns each rank's payload for this one.
    pub(super) fn all_to_all(
        &self,
        step: u64,
        kind: PayloadKind,
        payloads: Vec<Bytes>,
    ) -> Result<Vec<Bytes>> {
        let transfers = payloads
            .into_iter()
            .enumerate()
            .map(|(rank, payload)| self.send_and_receive(rank, step, kind, payload));
        self.generation.block_on(try_join_all(transfers))?
    }

    async fn send_and_receive(
        &self,
        rank: usize,
        step: u64,
        kind: PayloadKind,
        payload: Bytes,
    ) -> Result<Bytes> {
        if rank == self.generation.rank {
            return Ok(payload);
        }
        let label = Label {
            cargo: kind.into(),
            generation: self.generation.number(),
            step,
            sender: self.generation.rank as u32,
            ..Label::default()
        };
        let mut client = self.clients[rank].clone();
        client.deliver(chunks(payload, label)).await.map_err(rpc_failed(&self.peer_name(rank)))?;
        Ok(self.mailbox.receive(step, kind, rank).await.into())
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
