//! What follows the network in a step: the loss, the gradients' norm and the update. Their results stay on
//! the device, so that the host never waits.

use candle_core::{Result, Tensor};

use super::{
    FAN_IN,
    Factor::{N, T},
    Gpu,
};
use crate::{Update, ge2e::Loss, update::Moving};

impl Gpu {
    /// Each row at unit length, and the length that it had.
    fn normalise(&self, vectors: &Tensor) -> Result<[Tensor; 2]> {
        let (rows, width) = vectors.dims2()?;
        let (units, lengths) = (self.floats(&[rows, width])?, self.floats(&[rows])?);
        self.launch("normalise", [rows, 1], &[vectors, &units, &lengths], &[width as u32])?;
        Ok([units, lengths])
    }

    pub(crate) fn ge2e(
        &self,
        embeddings: &Tensor,
        players: usize,
        scale: &Tensor,
        weight: f32,
    ) -> Result<Loss> {
        let (rows, width) = embeddings.dims2()?;
        let by_player =
            |games: &Tensor| self.sum_rows(&games.reshape(((), players * width))?)?.reshape((players, width));
        let [games, game_lengths] = self.normalise(embeddings)?;
        let sums = by_player(&games)?;
        let [centroids, centroid_lengths] = self.normalise(&sums)?;

        // The cosines become their own gradients.
        let (cosines, figures) = (self.floats(&[rows, players])?, self.floats(&[rows, 3])?);
        let (of_games, of_sums) = (self.floats(&[rows, width])?, self.floats(&[rows, width])?);
        self.multiply(N(&games), T(&centroids), &cosines, false)?;
        let tensors = [&games, &sums, scale, &cosines, &of_games, &of_sums, &figures];
        self.launch("ge2e", [rows, 1], &tensors, &[width as u32, players as u32, weight.to_bits()])?;

        let of_centroids = self.floats(&[players, width])?;
        self.multiply(N(&cosines), N(&centroids), &of_games, true)?;
        self.multiply(T(&cosines), N(&games), &of_centroids, false)?;
        let tensors = [&of_centroids, &centroids, &centroid_lengths, &of_sums];
        self.launch("normalise_backward", [players, 1], &tensors, &[width as u32, 0])?;
        let tensors = [&of_games, &games, &game_lengths, &(by_player(&of_sums)? + of_centroids)?];
        self.launch("normalise_backward", [rows, 1], &tensors, &[width as u32, players as u32])?;
        let figures = self.sum_rows(&figures)?;
        Ok(Loss {
            figures: figures.narrow(0, 0, 2)?,
            of_embeddings: of_games,
            of_scale: figures.narrow(0, 2, 1)?,
        })
    }

    pub(crate) fn sum_of_squares(&self, tensors: &[&Tensor]) -> Result<Tensor> {
        let rounds = |tensor: &&Tensor| tensor.elem_count().div_ceil(FAN_IN);
        let (sums, mut start) = (self.floats(&[tensors.iter().map(rounds).sum(), 1])?, 0);
        for tensor in tensors {
            let own = sums.narrow(0, start, rounds(tensor))?;
            self.launch("sum_rows", [rounds(tensor), 1], &[tensor, &own], &[tensor.elem_count() as u32, 1])?;
            start += rounds(tensor);
        }
        self.sum_rows(&sums)
    }

    pub(crate) fn update(
        &self,
        update: Update,
        moving: Moving<'_>,
        gradient: &Tensor,
        squared_norm: &Tensor,
    ) -> Result<()> {
        let (Update { clip, rate, decay, betas, corrections, epsilon }, Moving { weights, mean, squares }) =
            (update, moving);
        let numbers = [clip, rate, decay, betas[0], betas[1], corrections[0], corrections[1], epsilon]
            .map(f32::to_bits);
        let tensors = [weights, mean, squares.unwrap_or(mean), gradient, squared_norm];
        self.launch(
            "update",
            [1, weights.elem_count()],
            &tensors,
            &[&[squares.is_some().into()], &numbers[..]].concat(),
        )
    }
}
