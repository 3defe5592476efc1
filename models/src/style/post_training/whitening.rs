//! Within-class covariance normalisation: shrinking the directions in which one player's games vary, so that cosines
//! measure what stays the same.

use std::collections::BTreeMap;

use chessprint_nn::{
    Matrix,
    simd::{add_scaled, dot},
};
use chessprint_store::Array;
use nalgebra::DMatrix;

const MEAN_TENSOR: &str = "whitening.mean";
const MATRIX_TENSOR: &str = "whitening.matrix";

/// The within-player scatter matrix of game embeddings, from which a [`Whitening`] is fitted.
pub struct ScatterMatrix {
    width: usize,
    players: usize,
    /// The sum of the players' means.
    sum_of_means: Vec<f32>,
    /// (width, width): the sum of the games' outer products, each about its player's mean.
    within: Vec<f64>,
}

impl ScatterMatrix {
    /// For embeddings of this length.
    pub fn new(width: usize) -> Self {
        Self { width, players: 0, sum_of_means: vec![0.0; width], within: vec![0.0; width * width] }
    }

    /// Adds one player's unit game embeddings: (games, width).
    pub fn add_player(&mut self, mut games: Vec<f32>) {
        if games.is_empty() {
            return;
        }
        let mut mean = vec![0.0; self.width];
        let game_weight = self.width as f32 / games.len() as f32;
        for game in games.chunks_exact(self.width) {
            add_scaled(&mut mean, game_weight, game);
        }
        for game in games.chunks_exact_mut(self.width) {
            add_scaled(game, -1.0, &mean);
        }
        let centred = Matrix::new(&games, self.width);
        for (sum, term) in self.within.iter_mut().zip(centred.transposed().times(centred)) {
            *sum += f64::from(term);
        }
        add_scaled(&mut self.sum_of_means, 1.0, &mean);
        self.players += 1;
    }

    /// The inverse square root of the within-player covariance, after moving that `shrinkage` of the way to the
    /// identity. Of all whitenings this symmetric one (ZCA) rotates vectors least, so that those of different views
    /// stay comparable.
    pub fn fit(self, shrinkage: f64) -> Whitening {
        let within = DMatrix::from_vec(self.width, self.width, self.within);
        let variance = (within.trace() / self.width as f64).max(f64::MIN_POSITIVE);
        let identity = DMatrix::identity(self.width, self.width);
        let shrunk = within * ((1.0 - shrinkage) / variance) + &identity * shrinkage;
        // A covariance that is not finite would never converge.
        let max_iterations = 100 * self.width;
        let inverse_root = match shrunk.try_symmetric_eigen(f64::EPSILON, max_iterations) {
            Some(mut eigen) => {
                eigen.eigenvalues.apply(|value| *value = value.sqrt().recip());
                eigen.recompose()
            }
            None => identity,
        };
        Whitening {
            mean: self.sum_of_means.iter().map(|sum| sum / self.players.max(1) as f32).collect(),
            matrix: inverse_root.iter().map(|&value| value as f32).collect(),
        }
    }
}

/// The map `matrix (vector - mean)`.
pub struct Whitening {
    mean: Vec<f32>,
    /// (width, width)
    matrix: Vec<f32>,
}

impl Whitening {
    /// The sum of so many whitened embeddings, from the sum of the embeddings.
    pub fn apply_to_sum(&self, sum: &[f32], games: u32) -> Vec<f32> {
        let mut centred = sum.to_vec();
        add_scaled(&mut centred, -(games as f32), &self.mean);
        self.matrix.chunks_exact(centred.len()).map(|row| dot(row, &centred)).collect()
    }

    /// Adds them all, stacked, to a model file's tensors.
    pub fn save(all: &[Self], arrays: &mut BTreeMap<String, Array>) {
        let Some(first) = all.first() else { return };
        let width = first.mean.len();
        let means = all.iter().flat_map(|whitening| &whitening.mean).copied().collect();
        let matrices = all.iter().flat_map(|whitening| &whitening.matrix).copied().collect();
        arrays.insert(MEAN_TENSOR.into(), Array { shape: vec![all.len(), width], values: means });
        arrays.insert(MATRIX_TENSOR.into(), Array { shape: vec![all.len(), width, width], values: matrices });
    }

    /// All `count` of them, or an empty list if the file has none. `None` if the tensors have other shapes.
    pub fn load(arrays: &mut BTreeMap<String, Array>, count: usize, width: usize) -> Option<Vec<Self>> {
        let Some(means) = arrays.remove(MEAN_TENSOR) else { return Some(Vec::new()) };
        let matrices = arrays.remove(MATRIX_TENSOR)?;
        if means.shape != [count, width] || matrices.shape != [count, width, width] {
            return None;
        }
        let pairs = means.values.chunks_exact(width).zip(matrices.values.chunks_exact(width * width));
        Some(pairs.map(|(mean, matrix)| Self { mean: mean.into(), matrix: matrix.into() }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitened_noise_is_equal_in_every_direction() {
        // Games deviate ten times as far along (1, 1) as along (1, -1).
        let deviations = [[10.0, 10.0], [-10.0, -10.0], [1.0, -1.0], [-1.0, 1.0]];
        let mut scatter = ScatterMatrix::new(2);
        for [x, y] in [[3.0, 0.0], [-1.0, 4.0]] {
            scatter.add_player(deviations.iter().flat_map(|[dx, dy]| [x + dx, y + dy]).collect());
        }
        let whitening = scatter.fit(1e-9);
        assert_eq!(whitening.mean, [1.0, 2.0]);

        let whiten =
            |vector: &[f32]| [dot(&whitening.matrix[..2], vector), dot(&whitening.matrix[2..], vector)];
        let long = whiten(&deviations[0]);
        let short = whiten(&deviations[2]);
        assert!((dot(&long, &long) / dot(&short, &short) - 1.0).abs() < 1e-4);
        assert!(dot(&long, &short).abs() < 1e-4);
    }
}
