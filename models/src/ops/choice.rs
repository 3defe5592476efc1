use candle_core::{DType, Result, Tensor};

use super::{Runs, Words};
use crate::{
    host::View,
    simd::softmax,
    tape::{Backward, Operation},
};

/// Cross-entropy on logits, where each example has a run of options of its own. A target that is none of them leaves
/// its example out.
///
/// The output is four sums: the loss times `weight`, which is what to descend; and if `is_counted`, the loss, the
/// hits and the examples. Options that tie for first share a hit.
#[derive(Clone)]
pub struct Choice {
    pub options: Runs,
    /// Counting from the start of each run.
    pub targets: Words,
    pub weight: f32,
    pub is_counted: bool,
}

impl Choice {
    pub fn weights(&self) -> [f32; 2] {
        [self.weight, self.is_counted.into()]
    }

    /// Each example that has a target.
    fn examples(&self) -> impl Iterator<Item = (std::ops::Range<usize>, usize)> {
        let targets = self.targets.iter().map(|&target| target as usize);
        self.options.iter().zip(targets).filter(|(run, target)| *target < run.len())
    }
}

impl Operation<1> for Choice {
    /// The loss's gradient.
    type Saved = Vec<f32>;

    fn forward(&self, [logits]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, Vec<f32>) {
        let (mut slopes, [mut loss, mut hits, mut count]) = (vec![0.0; logits.len()], [0.0; 3]);
        for (run, target) in self.examples() {
            let (logits, slopes) = (&logits[run.clone()], &mut slopes[run]);
            slopes.copy_from_slice(logits);
            loss += softmax(slopes) - logits[target];
            slopes[target] -= 1.0;
            if logits.iter().all(|&logit| logit <= logits[target]) {
                hits += 1.0 / logits.iter().filter(|&&logit| logit == logits[target]).count() as f32;
            }
            count += 1.0;
        }
        let [weight, counts] = self.weights();
        (vec![weight * loss, counts * loss, counts * hits, counts * count], vec![4], slopes)
    }

    fn backward(&self, _: [View<'_>; 1], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 1] {
        let [weight, counts] = self.weights();
        let of_loss = weight * pass.gradient[0] + counts * pass.gradient[1];
        [pass.saved.into_iter().map(|slope| of_loss * slope).collect()]
    }

    /// Runs are padded to the longest with a logit that is never chosen.
    fn plain(&self, [logits]: [&Tensor; 1]) -> Result<Tensor> {
        let (device, longest, padding) = (logits.device(), self.options.longest(), logits.elem_count());
        let places = self.examples().flat_map(|(run, _)| run.chain(std::iter::repeat(padding)).take(longest));
        let places = Tensor::from_iter(places.map(|place| place as u32), device)?;
        let targets =
            Tensor::from_iter(self.examples().map(|(run, target)| (run.start + target) as u32), device)?;
        if targets.elem_count() == 0 {
            return Tensor::zeros(4, DType::F32, device);
        }
        let all = Tensor::cat(&[logits.flatten_all()?, Tensor::new(&[-1e9_f32], device)?], 0)?;
        let (rows, own) =
            (all.index_select(&places, 0)?.reshape(((), longest))?, all.index_select(&targets, 0)?);
        let top = rows.detach().max_keepdim(1)?;
        let normaliser = (rows.broadcast_sub(&top)?.exp()?.sum(1)?.log()? + top.squeeze(1)?)?;
        let tied = rows.detach().broadcast_eq(&top)?.to_dtype(DType::F32)?.sum(1)?;
        let hits = (own.detach().eq(&top.squeeze(1)?)?.to_dtype(DType::F32)? / tied)?.sum_all()?;
        let (loss, count) =
            ((normaliser - own)?.sum_all()?, Tensor::new(targets.elem_count() as f32, device)?);
        let [weight, counts] = self.weights();
        Tensor::stack(&[&loss, &loss, &hits, &count], 0)?
            * Tensor::new(&[weight, counts, counts, counts], device)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, testing::runs};

    #[test]
    fn figures_are_as_worked_by_hand() {
        let targets = Words::new(vec![1, 0, 9, 0], Backend::Fused).unwrap();
        let choice = Choice { options: runs(&[2, 2, 1, 0]), targets, weight: 0.5, is_counted: true };
        let (figures, ..) = choice.forward([View { shape: &[5], values: &[1.0, 1.0, 0.0, 3_f32.ln(), 7.0] }]);
        let loss = 2_f32.ln() + 4_f32.ln();
        assert!(
            figures
                .iter()
                .zip([0.5 * loss, loss, 0.5, 2.0])
                .all(|(found, expected)| (found - expected).abs() < 1e-5)
        );
    }
}
