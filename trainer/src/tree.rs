//! The one order in which shards' gradients are summed.

use std::ops::Range;

use anyhow::Result;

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
