use super::{Backward, CpuForm, Output, simd::softmax};
use crate::{host::View, ops::CrossEntropy};

impl CpuForm<1> for CrossEntropy {
    /// The gradient of the unweighted loss.
    type Saved = Vec<f32>;

    fn forward(&self, [logits]: [View<'_>; 1]) -> Output<Vec<f32>> {
        let mut grad_logits = vec![0.0; logits.len()];
        let mut loss = 0.0;
        let mut hits = 0.0;
        let mut examples = 0.0;
        for (classes, target) in self.examples() {
            let logits = &logits[classes.clone()];
            let gradient = &mut grad_logits[classes];
            gradient.copy_from_slice(logits);
            let log_sum_exp = softmax(gradient);
            gradient[target] -= 1.0;
            loss += log_sum_exp - logits[target];
            hits += hit(logits, target);
            examples += 1.0;
        }
        let counted = self.counted();
        let values = vec![self.weight * loss, counted * loss, counted * hits, counted * examples];
        Output { values, shape: vec![4], saved: grad_logits }
    }

    fn backward(&self, _: [View<'_>; 1], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 1] {
        // Only the first two sums have a gradient.
        let grad_loss = self.weight * pass.grad_y[0] + self.counted() * pass.grad_y[1];
        let mut grad_logits = pass.saved;
        for gradient in &mut grad_logits {
            *gradient *= grad_loss;
        }
        [grad_logits]
    }
}

/// One if the target has the highest logit, shared among the classes that tie with it, and otherwise zero.
fn hit(logits: &[f32], target: usize) -> f32 {
    let is_highest = logits.iter().all(|&logit| logit <= logits[target]);
    if !is_highest {
        return 0.0;
    }
    let ties = logits.iter().filter(|&&logit| logit == logits[target]).count();
    1.0 / ties as f32
}
