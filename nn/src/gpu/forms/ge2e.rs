//! The GE2E loss and its gradients, in f32, with a warp for each vector.

use anyhow::Result;
use candle_core::Tensor;

use crate::{
    ge2e::Loss,
    gpu::{
        Gpu,
        driver::Lanes,
        launch::{BLOCK, KernelCall, WARP},
        product::MatrixView,
    },
};

/// Launches a kernel that begins with `FOR_EACH_VECTOR`, and whose last parameters are the sizes of `vectors`.
fn for_each_vector(call: KernelCall<'_>, vectors: &Tensor) -> Result<()> {
    let (rows, width) = vectors.dims2()?;
    call.whole(rows).whole(width).launch(Lanes::One, (rows * WARP).div_ceil(BLOCK), BLOCK)
}

/// Vectors at unit length.
struct Normalised {
    units: Tensor,
    /// What they were.
    lengths: Tensor,
}

impl Normalised {
    fn new(gpu: &Gpu, vectors: &Tensor) -> Result<Self> {
        let units = gpu.floats(vectors.dims())?;
        let lengths = gpu.floats(&[vectors.dim(0)?])?;
        for_each_vector(gpu.kernel("normalise").reads(vectors).writes(&units).writes(&lengths), vectors)?;
        Ok(Self { units, lengths })
    }

    /// Turns the units' gradients into the vectors', in place. First adds to each its player's row of `by_player`.
    fn backward(
        &self,
        gpu: &Gpu,
        gradients: &Tensor,
        by_player: Option<&Tensor>,
        players: usize,
    ) -> Result<()> {
        let call = gpu.kernel("normalise_backward").reads(&self.units).reads(&self.lengths).reads(by_player);
        for_each_vector(call.updates(gradients).whole(players), gradients)
    }
}

/// Each game's loss counts for `weight`.
pub(crate) fn ge2e(
    gpu: &Gpu,
    embeddings: &Tensor,
    players: usize,
    scale: &Tensor,
    weight: f32,
) -> Result<Loss> {
    let (rows, width) = embeddings.dims2()?;
    let games = Normalised::new(gpu, embeddings)?;
    let sums = gpu.column_sums(&games.units, players * width)?.reshape((players, width))?;
    let centroids = Normalised::new(gpu, &sums)?;
    let game_matrix = MatrixView::new(&games.units, width);
    let centroid_matrix = MatrixView::new(&centroids.units, width);

    let cosines = gpu.floats(&[rows, players])?;
    gpu.product("gemm_ge2e", game_matrix, centroid_matrix.transposed())
        .write_to(MatrixView::new(&cosines, players))?;
    let grad_games = gpu.floats(&[rows, width])?;
    let grad_sums_by_game = gpu.floats(&[rows, width])?;
    let shares = gpu.floats(&[rows, 3])?;
    let call = gpu
        .kernel("ge2e")
        .reads(&games.units)
        .reads(&sums)
        .reads(scale)
        .updates(&cosines)
        .writes(&grad_games)
        .writes(&grad_sums_by_game)
        .writes(&shares)
        .float(weight)
        .whole(players);
    for_each_vector(call, embeddings)?;

    // The kernel has turned the cosines into their gradients.
    let grad_cosines = MatrixView::new(&cosines, players);
    let grad_sums = gpu.floats(&[players, width])?;
    gpu.product("gemm_ge2e", grad_cosines, centroid_matrix).add_to(MatrixView::new(&grad_games, width))?;
    gpu.product("gemm_ge2e", grad_cosines.transposed(), game_matrix)
        .write_to(MatrixView::new(&grad_sums, width))?;
    centroids.backward(gpu, &grad_sums, None, players)?;
    gpu.add_column_sums(&grad_sums_by_game, &[&grad_sums])?;
    games.backward(gpu, &grad_games, Some(&grad_sums), players)?;

    let totals = gpu.column_sums(&shares, 3)?;
    Ok(Loss {
        figures: totals.narrow(0, 0, 2)?,
        grad_embeddings: grad_games,
        grad_scale: totals.narrow(0, 2, 1)?,
    })
}
