//! The one order in which shards' gradients are summed.

use std::ops::Range;

use anyhow::Result;

/// Sums `leaf` over `shards` along a binary tree whose left branches are full, in parallel.
///
/// Floating-point addition is not associative, so this shape is what makes a step's result the same for
/// any number of threads. Only one partial sum for each level and thread is alive at a time.
pub fn sum<T: Send>(
    shards: Range<usize>,
    leaf: &(impl Fn(usize) -> Result<T> + Sync),
    add: &(impl Fn(T, T) -> Result<T> + Sync),
) -> Result<T> {
    if shards.len() <= 1 {
        return leaf(shards.start);
    }
    let middle = shards.start + shards.len().next_power_of_two() / 2;
    let (left, right) =
        rayon::join(|| sum(shards.start..middle, leaf, add), || sum(middle..shards.end, leaf, add));
    add(left?, right?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_fixed() {
        let tree = |shards| {
            super::sum(0..shards, &|shard| Ok(shard.to_string()), &|a, b| Ok(format!("({a} {b})"))).unwrap()
        };
        assert_eq!(tree(1), "0");
        assert_eq!(tree(7), "(((0 1) (2 3)) ((4 5) 6))");
    }
}
