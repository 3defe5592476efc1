//! Nearest vectors by cosine. All vectors here have unit length and lie back to back.

use chessprint_models::{simd::dot, vectorised};

/// The cosine of `query` with each candidate.
pub fn scores(query: &[f32], candidates: &[f32]) -> Vec<f32> {
    let mut scores = vec![0.0; candidates.len() / query.len()];
    vectorised!(for (score, candidate) in scores.iter_mut().zip(candidates.chunks_exact(query.len())) {
        *score = dot(query, candidate);
    });
    scores
}

/// The indices of the `count` highest scores, best first. Of equal scores the earlier wins.
pub fn best(scores: &[f32], count: usize) -> Vec<usize> {
    let better = |&a: &usize, &b: &usize| scores[b].total_cmp(&scores[a]).then(a.cmp(&b));
    let mut order: Vec<_> = (0..scores.len()).collect();
    if count < order.len() {
        order.select_nth_unstable_by(count, better);
        order.truncate(count);
    }
    order.sort_unstable_by(better);
    order
}

/// The place of candidate `right`, from 1. Ties count against it, so a constant model scores nothing.
pub fn rank(scores: &[f32], right: usize) -> usize {
    scores.len() - scores.iter().filter(|&&score| score < scores[right]).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_and_nans_earn_nothing() {
        let scores = [0.5, 0.9, 0.5, -1.0];
        assert_eq!((best(&scores, 2), best(&scores, 9)), (vec![1, 0], vec![1, 0, 2, 3]));
        assert_eq!([0, 1, 2, 3].map(|right| rank(&scores, right)), [3, 1, 3, 4]);
        assert_eq!(rank(&[f32::NAN, 0.0], 0), 2);
    }
}
