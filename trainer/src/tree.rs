//! The one order in which shards' gradients are summed.

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use chessprint_nn::{Backend, Gradients, gpu::AllReduce};
use rayon::prelude::*;

use crate::task::Staged;

/// Sums `leaf` over `shards` along a binary tree whose left branches are full.
///
/// Floating-point addition is not associative, so this shape is what makes a step's result the same for
/// any number of threads. Only subtrees of at most `width` shards are worked on in parallel.
pub fn sum<T: Send>(
    shards: Range<usize>,
    width: usize,
    leaf: &(impl Fn(usize) -> Result<T> + Sync),
    add: &(impl Fn(T, T) -> Result<T> + Sync),
) -> Result<T> {
    if shards.len() <= 1 {
        return leaf(shards.start);
    }
    let [left, right] = branches(&shards);
    let (left, right) = (|| sum(left, width, leaf, add), || sum(right, width, leaf, add));
    let (left, right) = if shards.len() <= width { rayon::join(left, right) } else { (left(), right()) };
    add(left?, right?)
}

/// How a worker adds up its own passes.
pub struct Summation<'a> {
    pub staged: &'a Staged,
    pub backend: Backend,
    /// On the CPU, the most passes that are worked on at once.
    pub width: usize,
    /// The GPUs whose sum may begin during the last pass.
    pub team: Option<Arc<dyn AllReduce>>,
}

impl Summation<'_> {
    /// What the worker brings to the exchange: the sum of each of its subtrees, or on a GPU of all its passes.
    pub fn own_sums(
        &self,
        zeros: impl Fn() -> Result<Gradients> + Sync,
        add_pass: impl Fn(usize, &mut Gradients) -> Result<()> + Sync,
    ) -> Result<Vec<Gradients>> {
        let Staged { share, passes } = self.staged;
        if self.backend.gpu().is_some() {
            let mut gradients = zeros()?;
            for index in 0..passes.len() {
                if let Some(team) = &self.team
                    && index + 1 == passes.len()
                {
                    gradients.all_reduce_during_backward(team.clone());
                }
                add_pass(index, &mut gradients)?;
            }
            return Ok(vec![gradients]);
        }

        let leaf = |shard: usize| {
            let mut gradients = zeros()?;
            add_pass(shard - share.shards.start, &mut gradients)?;
            Ok(gradients)
        };
        let subtrees_in_a_task = if passes.len() <= self.width { 1 } else { usize::MAX };
        let subtrees =
            subtrees(&share.shards, 0..share.all_shards).into_par_iter().with_min_len(subtrees_in_a_task);
        subtrees.map(|shards| sum(shards, self.width, &leaf, &Gradients::plus)).collect()
    }
}

pub fn branches(shards: &Range<usize>) -> [Range<usize>; 2] {
    let middle = shards.start + shards.len().next_power_of_two() / 2;
    [shards.start..middle, middle..shards.end]
}

/// The largest subtrees of the tree over `all` that lie within `own`, in order.
pub fn subtrees(own: &Range<usize>, all: Range<usize>) -> Vec<Range<usize>> {
    if own.end <= all.start || all.end <= own.start {
        Vec::new()
    } else if own.start <= all.start && all.end <= own.end {
        vec![all]
    } else {
        branches(&all).into_iter().flat_map(|branch| subtrees(own, branch)).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_fixed() {
        let tree = |shards| {
            super::sum(0..shards, 2, &|shard| Ok(shard.to_string()), &|a, b| Ok(format!("({a} {b})")))
                .unwrap()
        };
        assert_eq!(tree(1), "0");
        assert_eq!(tree(7), "(((0 1) (2 3)) ((4 5) 6))");
    }
}
