//! Undoing the directions in which one player's games vary, so that cosines measure what stays.

use std::collections::BTreeMap;

use chessprint_nn::{
    Matrix,
    simd::{add_scaled, dot},
};
use chessprint_store::Array;
use nalgebra::DMatrix;

const MEAN: &str = "whitening.mean";
const MATRIX: &str = "whitening.matrix";

/// Sums over players' game vectors, from which a [`Whitening`] is fitted.
pub(super) struct Scatter {
    width: usize,
    players: usize,
    /// Of the players' means.
    sum: Vec<f32>,
    /// Of the outer products of games about their player's mean.
    within: Vec<f64>,
}

impl Scatter {
    /// For vectors of this length.
    pub fn new(width: usize) -> Self {
        Self { width, players: 0, sum: vec![0.0; width], within: vec![0.0; width * width] }
    }

    /// Adds one player's unit game vectors, back to back.
    pub fn add_player(&mut self, mut games: Vec<f32>) {
        if games.is_empty() {
            return;
        }
        let mut mean = vec![0.0; self.width];
        let share = self.width as f32 / games.len() as f32;
        games.chunks_exact(self.width).for_each(|game| add_scaled(&mut mean, share, game));
        games.chunks_exact_mut(self.width).for_each(|game| add_scaled(game, -1.0, &mean));
        let games = Matrix::new(&games, self.width);
        self.within
            .iter_mut()
            .zip(games.transposed().times(games))
            .for_each(|(sum, term)| *sum += f64::from(term));
        add_scaled(&mut self.sum, 1.0, &mean);
        self.players += 1;
    }

    /// The inverse square root of the within-player covariance, after moving that `shrinkage` of the way to the
    /// identity. Of all whitenings the symmetric one turns vectors least, so those of different views stay comparable.
    pub fn fit(self, shrinkage: f64) -> Whitening {
        let within = DMatrix::from_vec(self.width, self.width, self.within);
        let variance = (within.trace() / self.width as f64).max(f64::MIN_POSITIVE);
        let identity = DMatrix::identity(self.width, self.width);
        let shrunk = within * ((1.0 - shrinkage) / variance) + &identity * shrinkage;
        // The limit on rounds is for a covariance that is not finite.
        let root =
            shrunk.try_symmetric_eigen(f64::EPSILON, 100 * self.width).map_or(identity, |mut eigen| {
                eigen.eigenvalues.apply(|value| *value = value.sqrt().recip());
                eigen.recompose()
            });
        Whitening {
            mean: self.sum.iter().map(|sum| sum / self.players.max(1) as f32).collect(),
            matrix: root.iter().map(|&value| value as f32).collect(),
        }
    }
}

/// The map `matrix (vector - mean)`.
pub(super) struct Whitening {
    mean: Vec<f32>,
    matrix: Vec<f32>,
}

impl Whitening {
    /// The sum of so many whitened vectors, from the sum of the vectors.
    pub fn apply(&self, sum: &[f32], games: u32) -> Vec<f32> {
        let mut centred = sum.to_vec();
        add_scaled(&mut centred, -(games as f32), &self.mean);
        self.matrix.chunks_exact(centred.len()).map(|row| dot(row, &centred)).collect()
    }

    /// The stacked tensors of them all, under their names in a model file.
    pub fn save(all: &[Self]) -> Vec<(String, Array)> {
        let Some(width) = all.first().map(|first| first.mean.len()) else { return Vec::new() };
        let stacked = |shape, part: fn(&Self) -> &[f32]| Array {
            shape,
            values: all.iter().flat_map(part).copied().collect(),
        };
        vec![
            (MEAN.into(), stacked(vec![all.len(), width], |one| &one.mean)),
            (MATRIX.into(), stacked(vec![all.len(), width, width], |one| &one.matrix)),
        ]
    }

    /// All `count` or none. `None` if the tensors have other shapes.
    pub fn load(arrays: &mut BTreeMap<String, Array>, count: usize, width: usize) -> Option<Vec<Self>> {
        let Some(means) = arrays.remove(MEAN) else { return Some(Vec::new()) };
        let fits =
            |matrices: &Array| matrices.shape == [count, width, width] && means.shape == [count, width];
        let matrices = arrays.remove(MATRIX).filter(fits)?;
        let pairs = means.values.chunks_exact(width).zip(matrices.values.chunks_exact(width * width));
        Some(pairs.map(|(mean, matrix)| Self { mean: mean.into(), matrix: matrix.into() }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitened_noise_is_equal_in_every_direction() {
        // Games stray ten times as far along (1, 1) as along (1, -1).
        let strays = [[10.0, 10.0], [-10.0, -10.0], [1.0, -1.0], [-1.0, 1.0]];
        let mut scatter = Scatter::new(2);
        for centre in [[3.0, 0.0], [-1.0, 4.0]] {
            scatter.add_player(
                strays.iter().flat_map(|stray| [centre[0] + stray[0], centre[1] + stray[1]]).collect(),
            );
        }
        let whitening = scatter.fit(1e-9);
        assert_eq!(whitening.mean, [1.0, 2.0]);
        let map = |stray: &[f32]| [dot(&whitening.matrix[..2], stray), dot(&whitening.matrix[2..], stray)];
        let (long, short) = (map(&strays[0]), map(&strays[2]));
        assert!(
            (dot(&long, &long) / dot(&short, &short) - 1.0).abs() < 1e-4 && dot(&long, &short).abs() < 1e-4
        );
    }
}
