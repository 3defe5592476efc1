use super::{Backward, CpuForm, Output, simd::add_scaled};
use crate::{host::View, ops::MeanPool, vectorised};

impl CpuForm<1> for MeanPool {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> Output<()> {
        let width = x.width();
        let count = self.segments.count();
        let mut means = vec![0.0; count * width];
        vectorised!(for (mean, segment) in means.chunks_exact_mut(width).zip(self.segments.iter()) {
            let share = 1.0 / segment.len() as f32;
            for row in x[segment.start * width..segment.end * width].chunks_exact(width) {
                add_scaled(mean, share, row);
            }
        });
        Output { values: means, shape: vec![count, width], saved: () }
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let mut grad_y = pass.grad_y;
        let mut grad_x = Vec::with_capacity(x.len());
        for (gradient, segment) in grad_y.chunks_exact_mut(x.width()).zip(self.segments.iter()) {
            let share = 1.0 / segment.len() as f32;
            for value in gradient.iter_mut() {
                *value *= share;
            }
            for _ in segment {
                grad_x.extend_from_slice(gradient);
            }
        }
        [grad_x]
    }
}
