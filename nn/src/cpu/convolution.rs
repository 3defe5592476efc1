//! The 3 x 3 convolution, as a matrix product at each point of [Winograd's transform](super::winograd).

use std::{
    cell::Cell,
    sync::{Arc, OnceLock},
};

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    matrix::Matrix,
    packed::Packed,
    simd::sum_tasks,
    winograd::{Layout, POINTS, TILES, Transform},
};
use crate::{
    host::View,
    ops::{Convolution, SQUARES},
};

/// Rows that are transformed together.
const BLOCK_ROWS: usize = 24 * SQUARES;
/// Rows in one task.
const TASK_ROWS: usize = 4 * BLOCK_ROWS;
/// Weights in a 3 x 3 kernel.
const TAPS: usize = 9;

/// A place to keep the transformed filters: a matrix (channels, outputs) for each point.
pub(crate) type FilterCache = Arc<OnceLock<Vec<Packed>>>;

impl CpuForm<2> for Convolution {
    type Saved = ();

    fn forward(&self, [x, weight]: [View<'_>; 2]) -> Output<()> {
        let sizes = Sizes::new(x, weight);
        let cache = self.filter_cache.clone().unwrap_or_default();
        let filters = cache.get_or_init(|| sizes.packed_filters(&weight));
        let mut y = vec![0.0; x.rows() * sizes.outputs];
        let tasks = x.par_chunks(TASK_ROWS * sizes.channels).zip(y.par_chunks_mut(TASK_ROWS * sizes.outputs));
        tasks.for_each(|(x, y)| forward_task(sizes, filters, x, y));
        Output { values: y, shape: vec![x.rows(), sizes.outputs], saved: () }
    }

    fn backward(&self, [x, weight]: [View<'_>; 2], pass: Backward<'_, ()>) -> [Vec<f32>; 2] {
        let sizes = Sizes::new(x, weight);
        let mut grad_x = vec![0.0; x.len()];
        let filters = sizes.filters(&weight, FilterOrder::OutputsByChannels);
        let tasks = (
            x.par_chunks(TASK_ROWS * sizes.channels),
            pass.grad_y.par_chunks(TASK_ROWS * sizes.outputs),
            grad_x.par_chunks_mut(TASK_ROWS * sizes.channels),
        );
        let partial_sums = tasks
            .into_par_iter()
            .map(|(x, grad_y, grad_x)| backward_task(sizes, &filters, x, grad_y, grad_x, pass.needs_grad_x));
        let grad_taps = sum_tasks(partial_sums.collect(), TAPS * sizes.filter_size());
        [grad_x, sizes.in_weight_order(&grad_taps)]
    }
}

/// Convolves one task's boards, a block at a time.
fn forward_task(sizes: Sizes, filters: &[Packed], x: &[f32], y: &mut [f32]) {
    let Sizes { channels, outputs, x_layout, y_layout, .. } = sizes;
    let mut points = PointBuffers::take(sizes);
    for (x, y) in x.chunks(BLOCK_ROWS * channels).zip(y.chunks_mut(BLOCK_ROWS * outputs)) {
        let tiles = TILES * x.len() / (SQUARES * channels);
        x_layout.transform(Transform::Inputs, x, &mut points.x);
        for (point, filter) in filters.iter().enumerate() {
            let inputs = &points.x[point * x_layout.stride..][..tiles * channels];
            let products = &mut points.y[point * y_layout.stride..][..tiles * outputs];
            products.fill(0.0);
            filter.add_product(inputs, products);
        }
        y_layout.transform(Transform::Outputs, &points.y, y);
    }
    points.give_back();
}

/// Writes `grad_x` for one task's boards if it is needed, and returns their share of the weights' gradient,
/// as (9, channels, outputs). `filters` is (36, outputs, channels).
fn backward_task(
    sizes: Sizes,
    filters: &[f32],
    x: &[f32],
    grad_y: &[f32],
    grad_x: &mut [f32],
    needs_grad_x: bool,
) -> Vec<f32> {
    let Sizes { channels, outputs, x_layout, y_layout, .. } = sizes;
    let filter_size = sizes.filter_size();
    let mut points = PointBuffers::take(sizes);
    let mut grad_filters = vec![0.0; POINTS * filter_size];
    for (block, grad_y) in grad_y.chunks(BLOCK_ROWS * outputs).enumerate() {
        let rows = grad_y.len() / outputs;
        let tiles = TILES * rows / SQUARES;
        let start = block * BLOCK_ROWS * channels;
        let end = start + rows * channels;
        // Transforming the inputs again is cheaper than keeping points, which are 2.25 times their size.
        x_layout.transform(Transform::Inputs, &x[start..end], &mut points.x);
        y_layout.transform(Transform::OutputGradients, grad_y, &mut points.y);
        for (point, grad_filter) in grad_filters.chunks_exact_mut(filter_size).enumerate() {
            let inputs = &mut points.x[point * x_layout.stride..][..tiles * channels];
            let grad_products = Matrix::new(&points.y[point * y_layout.stride..][..tiles * outputs], outputs);
            Matrix::new(inputs, channels).transposed().add_times(grad_products, grad_filter);
            if needs_grad_x {
                // The inputs at this point have been used, so their gradient takes their place.
                let filter = Matrix::new(&filters[point * filter_size..][..filter_size], channels);
                grad_products.write_times(filter, inputs);
            }
        }
        if needs_grad_x {
            x_layout.transform(Transform::InputGradients, &points.x, &mut grad_x[start..end]);
        }
    }
    points.give_back();
    sizes.transform_filters(Transform::FilterGradients, &grad_filters, TAPS)
}

/// Room for one block at every point.
#[derive(Default)]
struct PointBuffers {
    /// For the inputs, or their gradient.
    x: Vec<f32>,
    /// For the outputs, or their gradient.
    y: Vec<f32>,
}

thread_local! {
    /// Kept between tasks, since they are as large as a task's output and would otherwise be zeroed for each.
    static POINT_BUFFERS: Cell<PointBuffers> = Cell::default();
}

impl PointBuffers {
    /// This thread's buffers, holding anything, and large enough for these sizes.
    fn take(sizes: Sizes) -> Self {
        let Self { mut x, mut y } = POINT_BUFFERS.take();
        x.resize(x.len().max(POINTS * sizes.x_layout.stride), 0.0);
        y.resize(y.len().max(POINTS * sizes.y_layout.stride), 0.0);
        Self { x, y }
    }

    /// Leaves them for this thread's next task.
    fn give_back(self) {
        POINT_BUFFERS.set(self);
    }
}

/// The rows and columns of a filter. Each pass has them laid out its own way, which spares it a copy.
#[derive(Clone, Copy)]
enum FilterOrder {
    ChannelsByOutputs,
    OutputsByChannels,
}

/// The sizes of one convolution.
#[derive(Clone, Copy)]
struct Sizes {
    /// Of `x`.
    channels: usize,
    /// The first channels, which have weights.
    inputs: usize,
    outputs: usize,
    /// Of a block of `x`.
    x_layout: Layout,
    /// Of a block of `y`.
    y_layout: Layout,
}

impl Sizes {
    fn new(x: View<'_>, weight: View<'_>) -> Self {
        let channels = x.width();
        let outputs = weight.shape[0];
        let boards = BLOCK_ROWS / SQUARES;
        Self {
            channels,
            inputs: weight.shape[1],
            outputs,
            x_layout: Layout::new(boards, channels),
            y_layout: Layout::new(boards, outputs),
        }
    }

    /// Values in the filter at one point, or at one tap.
    fn filter_size(self) -> usize {
        self.channels * self.outputs
    }

    /// The filters at every point, from `weight` (outputs, inputs, 3, 3).
    fn filters(self, weight: &[f32], order: FilterOrder) -> Vec<f32> {
        let (input_stride, output_stride) = match order {
            FilterOrder::ChannelsByOutputs => (self.outputs, 1),
            FilterOrder::OutputsByChannels => (1, self.channels),
        };
        let (kernels, _) = weight.as_chunks::<TAPS>();
        let mut taps = vec![0.0; TAPS * self.filter_size()];
        for (tap, filter) in taps.chunks_exact_mut(self.filter_size()).enumerate() {
            for (output, kernels) in kernels.chunks_exact(self.inputs).enumerate() {
                for (input, kernel) in kernels.iter().enumerate() {
                    filter[input * input_stride + output * output_stride] = kernel[tap];
                }
            }
        }
        self.transform_filters(Transform::Filters, &taps, POINTS)
    }

    /// The filters at every point, for the forward pass.
    fn packed_filters(self, weight: &[f32]) -> Vec<Packed> {
        let filters = self.filters(weight, FilterOrder::ChannelsByOutputs);
        let points = filters.chunks_exact(self.filter_size());
        points.map(|filter| Packed::new(Matrix::new(filter, self.outputs))).collect()
    }

    /// From (9, channels, outputs) to (outputs, inputs, 3, 3).
    fn in_weight_order(self, taps: &[f32]) -> Vec<f32> {
        let mut kernels = vec![[0.0; TAPS]; self.outputs * self.inputs];
        for (tap, filter) in taps.chunks_exact(self.filter_size()).enumerate() {
            for (output, kernels) in kernels.chunks_exact_mut(self.inputs).enumerate() {
                for (input, kernel) in kernels.iter_mut().enumerate() {
                    kernel[tap] = filter[input * self.outputs + output];
                }
            }
        }
        kernels.into_flattened()
    }

    /// From taps to points or back, giving `count` filters.
    fn transform_filters(self, transform: Transform, from: &[f32], count: usize) -> Vec<f32> {
        let mut to = vec![0.0; count * self.filter_size()];
        Layout::new(0, self.filter_size()).transform(transform, from, &mut to);
        to
    }
}
