//! From one parameter's gradient to its new weights: AdamW and SGD with momentum, as PyTorch defines them.

use anyhow::Result;
use candle_core::Tensor;

use crate::Backend;

/// The numbers of one parameter's update.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    /// Gradients are scaled down to this norm.
    pub clip: f32,
    pub learning_rate: f32,
    pub weight_decay: f32,
    /// Of the running mean of the gradient.
    pub beta1: f32,
    /// Of the running mean of its square.
    pub beta2: f32,
    /// Undoes the first mean's start at zero.
    pub correction1: f32,
    /// Undoes the second's.
    pub correction2: f32,
    /// Keeps AdamW's divisor from zero.
    pub epsilon: f32,
}

/// What an update changes in place.
#[derive(Clone, Copy)]
pub(crate) struct UpdateTarget<'a> {
    pub weights: &'a Tensor,
    /// The running mean of the gradient.
    pub mean: &'a Tensor,
    /// That of its square. With it the update is AdamW's, and without it SGD's.
    pub squares: Option<&'a Tensor>,
}

fn times(tensor: &Tensor, factor: f32) -> candle_core::Result<Tensor> {
    tensor * f64::from(factor)
}

impl Update {
    /// What clipping multiplies gradients by, given the squared norm of them all.
    pub fn clip_factor(self, squared_norm: f32) -> f32 {
        (self.clip / (squared_norm.sqrt() + 1e-6)).min(1.0)
    }

    pub fn reference(
        self,
        UpdateTarget { weights, mean, squares }: UpdateTarget<'_>,
        gradient: &Tensor,
        clip_factor: f32,
        backend: Backend,
    ) -> Result<()> {
        let gradient = times(gradient, clip_factor)?;
        let decay = times(weights, self.weight_decay)?;
        let direction = if let Some(squares) = squares {
            let new_mean = (times(mean, self.beta1)? + times(&gradient, 1.0 - self.beta1)?)?;
            let new_squares = (times(squares, self.beta2)? + times(&gradient.sqr()?, 1.0 - self.beta2)?)?;
            backend.assign(mean, &new_mean)?;
            backend.assign(squares, &new_squares)?;
            let deviation = (times(squares, self.correction2)?.sqrt()? + f64::from(self.epsilon))?;
            ((times(mean, self.correction1)? / deviation)? + decay)?
        } else {
            let velocity = ((times(mean, self.beta1)? + gradient)? + decay)?;
            backend.assign(mean, &velocity)?;
            velocity
        };
        backend.assign(weights, &(weights - times(&direction, self.learning_rate)?)?)
    }
}
