use std::{
    cell::Cell,
    sync::{Arc, OnceLock},
};

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::{
    matmul::Matrix,
    packed::Packed,
    winograd::{Layout, POINTS, TILES, Transform},
};
use crate::{
    host::View,
    simd::total,
    tape::{Backward, Operation},
};

/// Boards that are transformed together, and boards in one task.
const BLOCK: usize = 24;
const TASK: usize = 4 * BLOCK;

/// A 3 x 3 convolution with zero padding and no bias, of `x` (boards x 64, channels) with `weight`
/// (outputs, inputs, 3, 3). Channels and outputs are multiples of 8; channels past the inputs are ignored.
#[derive(Clone, Default)]
pub struct Convolution {
    /// For weights that no longer change. Transforming them takes longer than convolving a board.
    pub settled: Option<Filters>,
}

/// A place to keep the filters at every point.
pub type Filters = Arc<OnceLock<Vec<Packed>>>;

thread_local! {
    /// Kept between tasks, since they are as large as a task's output and would otherwise be zeroed for each.
    static POINT_BUFFERS: Cell<[Vec<f32>; 2]> = Cell::default();
}

/// This thread's buffers, holding anything, and large enough for these layouts.
fn borrow_points(layouts: [Layout; 2]) -> [Vec<f32>; 2] {
    let mut buffers = POINT_BUFFERS.take();
    for (buffer, layout) in buffers.iter_mut().zip(layouts) {
        buffer.resize(buffer.len().max(POINTS * layout.stride), 0.0);
    }
    buffers
}

/// The sizes of one convolution.
#[derive(Clone, Copy)]
struct Sizes {
    channels: usize,
    inputs: usize,
    outputs: usize,
}

impl Sizes {
    fn new(x: View<'_>, weight: View<'_>) -> Self {
        Self { channels: x.width(), inputs: weight.shape[1], outputs: weight.shape[0] }
    }

    fn layouts(self) -> [Layout; 2] {
        [self.channels, self.outputs].map(|channels| Layout::new(BLOCK, channels))
    }

    /// The filters at every point, as (channels, outputs) or transposed. Each product has them laid out its own way,
    /// which spares it a copy.
    fn filters(self, weight: &[f32], is_transposed: bool) -> Vec<f32> {
        let [by_input, by_output] = if is_transposed { [1, self.channels] } else { [self.outputs, 1] };
        let mut taps = vec![0.0; 9 * self.channels * self.outputs];
        for (tap, plane) in taps.chunks_exact_mut(self.channels * self.outputs).enumerate() {
            for (output, kernels) in weight.as_chunks::<9>().0.chunks_exact(self.inputs).enumerate() {
                for (input, kernel) in kernels.iter().enumerate() {
                    plane[input * by_input + output * by_output] = kernel[tap];
                }
            }
        }
        self.transform_filters(Transform::Filters, &taps, POINTS)
    }

    /// From (9, channels, outputs) to the order of the weights.
    fn kernels(self, taps: &[f32]) -> Vec<f32> {
        let mut kernels = vec![[0.0; 9]; self.outputs * self.inputs];
        for (tap, plane) in taps.chunks_exact(self.channels * self.outputs).enumerate() {
            for (output, kernels) in kernels.chunks_exact_mut(self.inputs).enumerate() {
                for (input, kernel) in kernels.iter_mut().enumerate() {
                    kernel[tap] = plane[input * self.outputs + output];
                }
            }
        }
        kernels.into_flattened()
    }

    /// To (`rows`, channels, outputs).
    fn transform_filters(self, transform: Transform, from: &[f32], rows: usize) -> Vec<f32> {
        let mut to = vec![0.0; rows * self.channels * self.outputs];
        Layout::new(0, self.channels * self.outputs).transform(transform, from, &mut to);
        to
    }
}

impl Operation<2> for Convolution {
    type Saved = ();

    fn forward(&self, [x, weight]: [View<'_>; 2]) -> (Vec<f32>, Vec<usize>, ()) {
        let sizes @ Sizes { channels, outputs, .. } = Sizes::new(x, weight);
        let pack = || {
            let filters = sizes.filters(&weight, false);
            let points = filters.chunks_exact(channels * outputs);
            points.map(|filter| Packed::new(filter, [channels, outputs], [outputs, 1])).collect()
        };
        let (kept, [from, to]) = (self.settled.clone().unwrap_or_default(), sizes.layouts());
        let filters = kept.get_or_init(pack);
        let mut y = vec![0.0; x.rows() * outputs];
        x.par_chunks(TASK * 64 * channels).zip(y.par_chunks_mut(TASK * 64 * outputs)).for_each(|(x, y)| {
            let [mut inputs, mut products] = borrow_points([from, to]);
            for (x, y) in x.chunks(BLOCK * 64 * channels).zip(y.chunks_mut(BLOCK * 64 * outputs)) {
                let tiles = TILES * x.len() / (64 * channels);
                from.transform(Transform::Inputs, x, &mut inputs);
                for (point, filter) in filters.iter().enumerate() {
                    let products = &mut products[point * to.stride..][..tiles * outputs];
                    products.fill(0.0);
                    filter.add_product(&inputs[point * from.stride..][..tiles * channels], products);
                }
                to.transform(Transform::Outputs, &products, y);
            }
            POINT_BUFFERS.set([inputs, products]);
        });
        (y, vec![x.rows(), outputs], ())
    }

    fn backward(&self, [x, weight]: [View<'_>; 2], pass: Backward<'_, ()>) -> [Vec<f32>; 2] {
        let sizes @ Sizes { channels, outputs, .. } = Sizes::new(x, weight);
        let (mut of_x, filters, [from, to]) =
            (vec![0.0; x.len()], sizes.filters(&weight, true), sizes.layouts());
        let tasks = (
            x.par_chunks(TASK * 64 * channels),
            pass.gradient.par_chunks(TASK * 64 * outputs),
            of_x.par_chunks_mut(TASK * 64 * channels),
        );
        let of_taps = tasks.into_par_iter().map(|(x, of_y, of_x)| {
            let [mut inputs, mut of_products] = borrow_points([from, to]);
            let mut of_filters = vec![0.0; POINTS * channels * outputs];
            let blocks = x.chunks(BLOCK * 64 * channels).zip(of_y.chunks(BLOCK * 64 * outputs));
            for ((x, of_y), of_x) in blocks.zip(of_x.chunks_mut(BLOCK * 64 * channels)) {
                let tiles = TILES * x.len() / (64 * channels);
                // Transforming the inputs again is cheaper than keeping points, which are 2.25 times their size.
                from.transform(Transform::Inputs, x, &mut inputs);
                to.transform(Transform::OutputGradients, of_y, &mut of_products);
                let points = filters
                    .chunks_exact(channels * outputs)
                    .zip(of_filters.chunks_exact_mut(channels * outputs));
                for (point, (filter, of_filter)) in points.enumerate() {
                    let inputs = &mut inputs[point * from.stride..][..tiles * channels];
                    let of_products =
                        Matrix::new(&of_products[point * to.stride..][..tiles * outputs], outputs);
                    Matrix::new(inputs, channels).transposed().add_times(of_products, of_filter);
                    if pass.wants_first {
                        of_products.write_times(Matrix::new(filter, channels), inputs);
                    }
                }
                if pass.wants_first {
                    from.transform(Transform::InputGradients, &inputs, of_x);
                }
            }
            POINT_BUFFERS.set([inputs, of_products]);
            sizes.transform_filters(Transform::FilterGradients, &of_filters, 9)
        });
        let of_taps = total(of_taps.collect(), 9 * channels * outputs);
        [of_x, sizes.kernels(&of_taps)]
    }

    /// As a product with each square's neighbours, since candle's own convolution goes backward very slowly.
    fn plain(&self, [x, weight]: [&Tensor; 2]) -> Result<Tensor> {
        let (squares, (outputs, inputs, ..)) = (x.dim(0)?, weight.dims4()?);
        let boards = x.narrow(1, 0, inputs)?.reshape((squares / 64, 8, 8, inputs))?;
        let padded = boards.pad_with_zeros(1, 1, 1)?.pad_with_zeros(2, 1, 1)?;
        let taps = (0..9)
            .map(|tap| padded.narrow(1, tap / 3, 8)?.narrow(2, tap % 3, 8))
            .collect::<Result<Vec<_>>>()?;
        let patches = Tensor::cat(&taps, 3)?.reshape((squares, 9 * inputs))?;
        patches.matmul(&weight.permute((2, 3, 1, 0))?.reshape((9 * inputs, outputs))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_twins;

    #[test]
    fn matches_its_twin() {
        assert_twins(Convolution::default(), [&[64, 8], &[24, 8, 3, 3]]);
        assert_twins(Convolution::default(), [&[(TASK + BLOCK + 1) * 64, 16], &[8, 10, 3, 3]]);
    }
}
