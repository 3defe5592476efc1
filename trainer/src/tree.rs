//! The one order in which shards' gradients are summed.

use std::ops::Range;

use anyhow::Result;
use chessprint_models::{Backend, Gradients};
use rayon::prelude::*;

use crate::task::Share;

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

/// What a worker brings to the exchange: the sum of each of its subtrees, or on a GPU of all its passes.
pub fn own_sums(
    share: &Share,
    passes: usize,
    width: usize,
    backend: Backend,
    pass: &(impl Fn(usize) -> Result<Gradients> + Sync),
) -> Result<Vec<Gradients>> {
    let add = |sum: Gradients, term| Ok(sum.plus(&term, backend)?);
    if backend.gpu().is_some() {
        return sum(0..passes, 1, pass, &add).map(|sum| vec![sum]);
    }
    let (first, subtrees) = (share.shards.start, subtrees(&share.shards, 0..share.all_shards));
    let subtrees = subtrees.into_par_iter().with_min_len(if passes <= width { 1 } else { usize::MAX });
    subtrees.map(|shards| sum(shards.start - first..shards.end - first, width, pass, &add)).collect()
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
