use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use crate::{IndexBuffer, OpKind, Operation, Segments, Value, gpu::forms};

/// A logit that is never chosen.
const PADDING: f32 = -1e9;

/// Cross-entropy on logits, where each example has a segment of classes of its own. A target that is none of
/// them leaves its example out.
///
/// The output is four sums: the loss times `weight`, which is what to descend; and if `is_counted`, the loss,
/// the hits and the examples. Classes that tie for first share a hit.
#[derive(Clone)]
pub struct CrossEntropy {
    /// Each example's logits.
    pub classes: Segments,
    /// Counting from the start of each segment.
    pub targets: IndexBuffer,
    /// Of the loss that is descended.
    pub weight: f32,
    /// Whether it is among the figures that are reported.
    pub is_counted: bool,
}

impl CrossEntropy {
    /// The factor of the last three sums.
    pub(crate) fn counted(&self) -> f32 {
        self.is_counted.into()
    }

    /// The logits and the target of each example that has one.
    pub(crate) fn examples(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let targets = self.targets.iter().map(|&target| target as usize);
        self.classes.iter().zip(targets).filter(|(classes, target)| *target < classes.len())
    }
}

impl Operation<1> for CrossEntropy {
    const IS_PRECISE: bool = true;

    fn reference(&self, [logits]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
        let device = logits.device();
        let longest = self.classes.longest();
        let padding_index = logits.elem_count();
        let mut indices = Vec::new();
        let mut targets = Vec::new();
        for (classes, target) in self.examples() {
            let padded = classes.chain(std::iter::repeat(padding_index)).take(longest);
            indices.extend(padded.map(|index| index as u32));
            targets.push(target as u32);
        }
        let examples = targets.len();
        if examples == 0 {
            return Tensor::zeros(4, DType::F32, device);
        }
        let padded = Tensor::cat(&[logits.flatten_all()?, Tensor::new(&[PADDING], device)?], 0)?;
        let rows = padded.index_select(&Tensor::new(indices, device)?, 0)?.reshape((examples, longest))?;
        let targets = Tensor::new(targets, device)?;
        let loss = (candle_nn::loss::cross_entropy(&rows, &targets)? * examples as f64)?;

        let rows = rows.detach();
        let is_top = rows.broadcast_eq(&rows.max_keepdim(1)?)?.to_dtype(DType::F32)?;
        let hits = (is_top.gather(&targets.unsqueeze(1)?, 1)? / is_top.sum_keepdim(1)?)?.sum_all()?;
        let sums = Tensor::stack(&[&loss, &loss, &hits, &Tensor::new(examples as f32, device)?], 0)?;
        let counted = self.counted();
        sums * Tensor::new(&[self.weight, counted, counted, counted], device)?
    }
}

impl Value {
    /// The four sums of [`CrossEntropy`], of logits in any shape.
    pub fn cross_entropy(&self, loss: &CrossEntropy) -> Result<Self> {
        let logits = self.tensor().elem_count();
        ensure!(logits == loss.classes.rows(), "{logits} logits for {} classes", loss.classes.rows());
        ensure!(loss.targets.len() == loss.classes.count(), "each example needs one target");
        match self.tape().kernels_for(OpKind::CrossEntropy) {
            Some(gpu) => forms::cross_entropy(gpu, self, loss),
            None => self.tape().apply_cpu_form(loss.clone(), [self]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, Tape, testing::assert_close};

    #[test]
    fn the_sums_are_as_worked_by_hand() {
        for backend in [Backend::Cpu, Backend::Reference] {
            let cross_entropy = CrossEntropy {
                classes: Segments::new([2, 2, 1, 0], backend).unwrap(),
                targets: IndexBuffer::new(vec![1, 0, 9, 0], backend).unwrap(),
                weight: 0.5,
                is_counted: true,
            };
            let logits = backend.tensor(vec![1.0, 1.0, 0.0, 3_f32.ln(), 7.0], &[5]).unwrap();
            let sums = Tape::forward_only(backend).constant(logits).cross_entropy(&cross_entropy).unwrap();
            let loss = 2_f32.ln() + 4_f32.ln();
            assert_close(&sums.to_vec().unwrap(), &[0.5 * loss, loss, 0.5, 2.0], "the sums");
        }
    }
}
