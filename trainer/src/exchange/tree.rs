//! The one order in which shards' gradients are summed: along a binary tree whose left branches are full.
//!
//! Floating-point addition is not associative, so this fixed shape is what makes a step's result the same for any
//! number of threads and workers. A subtree is named by its range of shards.

use std::{collections::HashMap, ops::Range};

use anyhow::Result;
use chessprint_nn::simd;

/// Sums of gradients, by subtree. An empty sum stands for zeros.
pub type SubtreeSums = HashMap<Range<usize>, Vec<f32>>;

/// Sums `leaf` over `shards`. Only subtrees of at most `max_parallel` shards are worked on in parallel.
pub fn sum<T: Send>(
    shards: Range<usize>,
    max_parallel: usize,
    leaf: &(impl Fn(usize) -> Result<T> + Sync),
    add: &(impl Fn(T, T) -> Result<T> + Sync),
) -> Result<T> {
    if shards.len() <= 1 {
        return leaf(shards.start);
    }
    let (left, right) = branches(&shards);
    let sum_left = || sum(left, max_parallel, leaf, add);
    let sum_right = || sum(right, max_parallel, leaf, add);
    if shards.len() <= max_parallel {
        let (left_sum, right_sum) = rayon::join(sum_left, sum_right);
        return add(left_sum?, right_sum?);
    }
    add(sum_left()?, sum_right()?)
}

/// The sum over `shards`, from the sums of subtrees that cover them. It takes those out of `sums`.
pub fn combine(shards: Range<usize>, sums: &mut SubtreeSums) -> Vec<f32> {
    if let Some(sum) = sums.remove(&shards) {
        return sum;
    }
    let (left, right) = branches(&shards);
    let mut left_sum = combine(left, sums);
    let right_sum = combine(right, sums);
    if left_sum.is_empty() {
        return right_sum;
    }
    simd::add(&mut left_sum, &right_sum);
    left_sum
}

/// The largest subtrees of `tree` that lie within `shards`, in order.
pub fn subtrees(shards: &Range<usize>, tree: Range<usize>) -> Vec<Range<usize>> {
    if shards.end <= tree.start || tree.end <= shards.start {
        return Vec::new();
    }
    if shards.start <= tree.start && tree.end <= shards.end {
        return vec![tree];
    }
    let (left, right) = branches(&tree);
    let mut found = subtrees(shards, left);
    found.extend(subtrees(shards, right));
    found
}

/// The left branch, whose size is a power of two, and the right one.
fn branches(tree: &Range<usize>) -> (Range<usize>, Range<usize>) {
    let middle = tree.start + tree.len().next_power_of_two() / 2;
    (tree.start..middle, middle..tree.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bracketed(shards: usize) -> String {
        sum(0..shards, 2, &|shard| Ok(shard.to_string()), &|a, b| Ok(format!("({a} {b})"))).unwrap()
    }

    #[test]
    fn the_order_is_fixed() {
        assert_eq!(bracketed(1), "0");
        assert_eq!(bracketed(7), "(((0 1) (2 3)) ((4 5) 6))");
    }
}
