//! Undoing the directions in which one player's games vary, so that cosines measure what stays.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_store::Array;
use nalgebra::DMatrix;

use crate::{
    ops::matmul::Matrix,
    simd::{add_scaled, dot, normalise},
};

const MEAN: &str = "whitening.mean";
const MATRIX: &str = "whitening.matrix";

/// Sums over players' game vectors, from which a [`Whitening`] is fitted.
pub struct Scatter {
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

    /// The inverse Cholesky factor of the within-player covariance, after moving that `shrinkage` of the
    /// way to the identity. `None` if no player's games vary.
    pub fn fit(self, shrinkage: f64) -> Option<Whitening> {
        let within = DMatrix::from_vec(self.width, self.width, self.within);
        let variance = Some(within.trace() / self.width as f64).filter(|&variance| variance > 0.0)?;
        let identity = DMatrix::identity(self.width, self.width);
        let factor = (within * ((1.0 - shrinkage) / variance) + &identity * shrinkage).cholesky()?.unpack();
        Some(Whitening {
            mean: self.sum.iter().map(|sum| sum / self.players as f32).collect(),
            matrix: factor
                .solve_lower_triangular(&identity)?
                .transpose()
                .iter()
                .map(|&value| value as f32)
                .collect(),
        })
    }
}

/// The map `matrix (vector - mean)`.
pub struct Whitening {
    mean: Vec<f32>,
    /// Row-major.
    matrix: Vec<f32>,
}

impl Whitening {
    /// The whitened vector, at unit length.
    pub(crate) fn apply(&self, mut vector: Vec<f32>) -> Vec<f32> {
        add_scaled(&mut vector, -1.0, &self.mean);
        let mut whitened: Vec<_> =
            self.matrix.chunks_exact(vector.len()).map(|row| dot(row, &vector)).collect();
        normalise(&mut whitened);
        whitened
    }

    /// Its tensors, under their names in a model file.
    pub fn save(&self) -> [(String, Array); 2] {
        let width = self.mean.len();
        [
            (MEAN.into(), Array { shape: vec![width], values: self.mean.clone() }),
            (MATRIX.into(), Array { shape: vec![width, width], values: self.matrix.clone() }),
        ]
    }

    pub(crate) fn load(arrays: &mut BTreeMap<String, Array>, width: usize) -> Result<Option<Self>> {
        let Some(mean) = arrays.remove(MEAN) else { return Ok(None) };
        let matrix =
            arrays.remove(MATRIX).filter(|matrix| matrix.shape == [width, width] && mean.shape == [width]);
        Ok(Some(Self {
            mean: mean.values,
            matrix: matrix.context("the whitening does not fit the network")?.values,
        }))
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
        let whitening = scatter.fit(1e-9).unwrap();
        assert_eq!(whitening.mean, [1.0, 2.0]);
        let map = |stray: &[f32]| [dot(&whitening.matrix[..2], stray), dot(&whitening.matrix[2..], stray)];
        let (long, short) = (map(&strays[0]), map(&strays[2]));
        assert!(
            (dot(&long, &long) / dot(&short, &short) - 1.0).abs() < 1e-4 && dot(&long, &short).abs() < 1e-4
        );
    }
}
