//! The [generalised end-to-end loss](crate::ops::ge2e), with its gradients in the same pass.

use candle_core::Result;

use super::{
    matrix::Matrix,
    simd::{add_scaled, dot, normalise, sum_rows},
};
use crate::{
    host::{self, View},
    ops::ge2e::Loss,
    vectorised,
};

/// `embeddings` is (games x players, width), so that row `i` is by player `i % players`. `weight` is that of
/// each game's loss.
pub(crate) fn loss(embeddings: View<'_>, players: usize, scale: f32, weight: f32) -> Result<Loss> {
    vectorised!(forward_and_backward(embeddings, players, scale, weight))
}

#[inline(always)]
fn forward_and_backward(embeddings: View<'_>, players: usize, scale: f32, weight: f32) -> Result<Loss> {
    let rows = embeddings.rows();
    let width = embeddings.width();
    let batch = Batch::new(embeddings, players);
    let mut gradients = Gradients { games: vec![0.0; rows * width], sums: vec![0.0; players * width] };
    let mut softmax = SoftmaxLoss::new(players, scale.abs(), weight);

    // (rows, players). Each row is replaced with its gradient.
    let mut cosines = batch.games.matrix().times(batch.centroids.matrix().transposed());
    let mut own_centroid = OwnCentroid { unit: vec![0.0; width], length: 0.0, cosine: 0.0 };
    for (game, cosines) in cosines.chunks_exact_mut(players).enumerate() {
        let player = game % players;
        own_centroid.forward(&batch, game);
        cosines[player] = own_centroid.cosine;
        softmax.add_game(cosines, player);
        // Zero is left behind, since the centroid of all the player's games had no part in this cosine.
        let grad_own_cosine = std::mem::take(&mut cosines[player]);
        own_centroid.backward(&batch, game, grad_own_cosine, &mut gradients);
    }
    let grad_embeddings = batch.backward(Matrix::new(&cosines, players), gradients);

    let loss = softmax.loss as f32 * weight;
    let accuracy = softmax.hits as f32 / rows as f32;
    let grad_scale = softmax.grad_scale as f32 * scale.signum();
    Ok(Loss {
        figures: host::tensor(vec![loss, accuracy], 2)?,
        grad_embeddings: host::tensor(grad_embeddings, (rows, width))?,
        grad_scale: host::tensor(vec![grad_scale], 1)?,
    })
}

/// Rows that have been scaled to unit length.
struct UnitVectors {
    values: Vec<f32>,
    /// The length that each had.
    lengths: Vec<f32>,
    width: usize,
}

impl UnitVectors {
    #[inline(always)]
    fn new(mut values: Vec<f32>, width: usize) -> Self {
        let mut lengths = Vec::with_capacity(values.len() / width);
        for row in values.chunks_exact_mut(width) {
            lengths.push(normalise(row));
        }
        Self { values, lengths, width }
    }

    #[inline(always)]
    fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    #[inline(always)]
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.values, self.width)
    }

    /// Turns the gradient of one unit vector into that of the row that it was made from.
    #[inline(always)]
    fn backward(&self, index: usize, gradient: &mut [f32]) {
        let unit = self.row(index);
        let length = self.lengths[index];
        let along_unit = dot(gradient, unit);
        for (gradient, unit) in gradient.iter_mut().zip(unit) {
            *gradient = (*gradient - along_unit * unit) / length;
        }
    }
}

/// The vectors whose cosines are taken.
struct Batch {
    players: usize,
    width: usize,
    /// (rows, width)
    games: UnitVectors,
    /// The sum of each player's games: (players, width).
    sums: Vec<f32>,
    /// Those sums at unit length.
    centroids: UnitVectors,
}

/// The gradients of a [`Batch`]'s fields, so far.
struct Gradients {
    games: Vec<f32>,
    sums: Vec<f32>,
}

impl Batch {
    #[inline(always)]
    fn new(embeddings: View<'_>, players: usize) -> Self {
        let width = embeddings.width();
        let games = UnitVectors::new(embeddings.to_vec(), width);
        let sums = sum_rows(&games.values, players * width);
        let centroids = UnitVectors::new(sums.clone(), width);
        Self { players, width, games, sums, centroids }
    }

    /// The embeddings' gradient. `grad_cosines` (rows, players) is for other players' centroids, and
    /// `gradients` holds what came through the own ones.
    #[inline(always)]
    fn backward(&self, grad_cosines: Matrix<'_>, mut gradients: Gradients) -> Vec<f32> {
        let width = self.width;
        add_scaled(&mut gradients.games, 1.0, &grad_cosines.times(self.centroids.matrix()));

        let mut grad_centroids = grad_cosines.transposed().times(self.games.matrix());
        for (player, gradient) in grad_centroids.chunks_exact_mut(width).enumerate() {
            self.centroids.backward(player, gradient);
        }
        add_scaled(&mut gradients.sums, 1.0, &grad_centroids);

        for (game, gradient) in gradients.games.chunks_exact_mut(width).enumerate() {
            let player = game % self.players;
            add_scaled(gradient, 1.0, &gradients.sums[player * width..][..width]);
            self.games.backward(game, gradient);
        }
        gradients.games
    }
}

/// The centroid of a player's games with one left out. Its buffer serves each game in turn.
struct OwnCentroid {
    unit: Vec<f32>,
    /// Of the sum of the other games.
    length: f32,
    /// With the game that is left out.
    cosine: f32,
}

impl OwnCentroid {
    /// Becomes the centroid that leaves out `game`.
    #[inline(always)]
    fn forward(&mut self, batch: &Batch, game: usize) {
        let player = game % batch.players;
        let vector = batch.games.row(game);
        self.unit.copy_from_slice(&batch.sums[player * batch.width..][..batch.width]);
        add_scaled(&mut self.unit, -1.0, vector);
        self.length = normalise(&mut self.unit);
        self.cosine = dot(vector, &self.unit);
    }

    /// The cosine's gradient reaches the game directly, and the player's other games through their sum.
    #[inline(always)]
    fn backward(&self, batch: &Batch, game: usize, grad_cosine: f32, gradients: &mut Gradients) {
        let width = batch.width;
        let player = game % batch.players;
        let vector = batch.games.row(game);
        let grad_game = &mut gradients.games[game * width..][..width];
        let grad_sum = &mut gradients.sums[player * width..][..width];
        add_scaled(grad_game, grad_cosine, &self.unit);

        // The sum of the other games is the player's sum minus this game, so the two get opposite gradients.
        let along_game = grad_cosine / self.length;
        let along_centroid = grad_cosine * self.cosine / self.length;
        add_scaled(grad_sum, along_game, vector);
        add_scaled(grad_sum, -along_centroid, &self.unit);
        add_scaled(grad_game, -along_game, vector);
        add_scaled(grad_game, along_centroid, &self.unit);
    }
}

/// The cross-entropy of the scaled cosines, summed over the games so far.
struct SoftmaxLoss {
    /// Not negative.
    scale: f32,
    /// Of each game's loss, in the gradients.
    weight: f32,
    /// Room for a value for each player.
    exponentials: Vec<f32>,
    /// Unweighted.
    loss: f64,
    /// Games that are nearest to their own player's centroid.
    hits: usize,
    grad_scale: f64,
}

impl SoftmaxLoss {
    #[inline(always)]
    fn new(players: usize, scale: f32, weight: f32) -> Self {
        Self { scale, weight, exponentials: vec![0.0; players], loss: 0.0, hits: 0, grad_scale: 0.0 }
    }

    /// Counts a game by `own_player`, and replaces its cosine with each player with that cosine's gradient.
    #[inline(always)]
    fn add_game(&mut self, cosines: &mut [f32], own_player: usize) {
        let own_cosine = cosines[own_player];
        let max = cosines.iter().copied().fold(f32::MIN, f32::max);
        for (exponential, cosine) in self.exponentials.iter_mut().zip(cosines.iter()) {
            *exponential = (self.scale * (cosine - max)).exp();
        }
        let total: f32 = self.exponentials.iter().sum();
        self.loss += f64::from(total.ln() + self.scale * (max - own_cosine));
        self.hits += usize::from(own_cosine >= max);

        for (player, (cosine, exponential)) in cosines.iter_mut().zip(&self.exponentials).enumerate() {
            let grad_logit = self.weight * (exponential / total - f32::from(player == own_player));
            self.grad_scale += f64::from(grad_logit * *cosine);
            *cosine = grad_logit * self.scale;
        }
    }
}
