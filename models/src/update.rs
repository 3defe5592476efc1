//! From gradients to new weights: AdamW and SGD with momentum as PyTorch defines them, with clipping.

use candle_core::{Result, Shape, Tensor, Var};
use rayon::prelude::*;

use crate::{
    Backend,
    check::Op,
    host,
    simd::{self, CHUNK},
    vectorised,
};

/// One tensor for each parameter, in their order.
pub struct Gradients(pub Vec<Tensor>);

impl Gradients {
    /// Adds `other`, in place on the CPU.
    pub fn plus(mut self, other: &Self, backend: Backend) -> Result<Self> {
        for (sum, term) in self.0.iter_mut().zip(&other.0) {
            match backend {
                Backend::Fused => host::write(sum, |sum| host::read([term], |[term]| simd::add(sum, &term)))?,
                _ => *sum = (&*sum + term)?,
            }
        }
        Ok(self)
    }

    /// All the values, back to back.
    pub fn flat(&self) -> Result<Tensor> {
        Tensor::cat(&self.0.iter().map(Tensor::flatten_all).collect::<Result<Vec<_>>>()?, 0)
    }

    /// Each tensor's shape.
    pub fn shapes(&self) -> Vec<Shape> {
        self.0.iter().map(|tensor| tensor.shape().clone()).collect()
    }

    /// Undoes [`flat`](Self::flat), without copying.
    pub fn from_flat(flat: &Tensor, shapes: &[Shape]) -> Result<Self> {
        let mut end = 0;
        let next = |shape: &Shape| {
            end += shape.elem_count();
            flat.narrow(0, end - shape.elem_count(), shape.elem_count())?.reshape(shape)
        };
        shapes.iter().map(next).collect::<Result<_>>().map(Self)
    }
}

/// The squared length of all the tensors as one vector, as a tensor of one value.
pub fn squared_norm(tensors: &[&Tensor], backend: Backend) -> Result<Tensor> {
    match backend {
        Backend::Fused => {
            let squares =
                tensors.iter().map(|tensor| host::read([tensor], |[values]| simd::sum_of_squares(&values)));
            host::tensor(vec![squares.sum::<Result<f64>>()? as f32], 1)
        }
        Backend::Gpu(gpu) if gpu.trusts(Op::Norm) => gpu.sum_of_squares(tensors),
        _ => {
            let sums = tensors.iter().map(|tensor| tensor.sqr()?.sum_all()).collect::<Result<Vec<_>>>()?;
            Tensor::stack(&sums, 0)?.sum_keepdim(0)
        }
    }
}

/// The numbers of one parameter's update.
#[derive(Clone, Copy)]
pub struct Update {
    /// Gradients are scaled down to this norm.
    pub clip: f32,
    /// The learning rate.
    pub rate: f32,
    /// Of the weights.
    pub decay: f32,
    /// Of the running means of the gradient and of its square.
    pub betas: [f32; 2],
    /// Undo those means' start at zero.
    pub corrections: [f32; 2],
    /// Keeps AdamW's divisor from zero.
    pub epsilon: f32,
}

/// What an update changes in place.
#[derive(Clone, Copy)]
pub struct Moving<'a> {
    /// The parameter.
    pub weights: &'a Var,
    /// The running mean of its gradient.
    pub mean: &'a Var,
    /// That of its square. With it the update is AdamW's, and without it SGD's.
    pub squares: Option<&'a Var>,
}

impl Update {
    /// `squared_norm` is that of all the step's gradients.
    pub fn apply(
        self,
        moving: Moving<'_>,
        gradient: &Tensor,
        squared_norm: &Tensor,
        backend: Backend,
    ) -> Result<()> {
        match backend {
            Backend::Fused => host::read([gradient, squared_norm], |[gradient, squared_norm]| {
                self.fused(moving, &gradient, (self.clip / (squared_norm[0].sqrt() + 1e-6)).min(1.0))
            })?,
            Backend::Gpu(gpu) if gpu.trusts(Op::Update) => gpu.update(self, moving, gradient, squared_norm),
            _ => {
                let scale = (f64::from(self.clip) / (squared_norm.sqrt()? + 1e-6)?)?.minimum(1.0)?;
                self.plain(moving, &gradient.broadcast_mul(&scale)?)
            }
        }
    }

    fn fused(
        self,
        Moving { weights, mean, squares }: Moving<'_>,
        gradient: &[f32],
        scale: f32,
    ) -> Result<()> {
        host::write(weights, |weights| {
            host::write(mean, |mean| {
                let tasks =
                    (weights.par_chunks_mut(CHUNK), gradient.par_chunks(CHUNK), mean.par_chunks_mut(CHUNK))
                        .into_par_iter();
                let Some(squares) = squares else {
                    tasks.for_each(|(weights, gradient, mean)| {
                        vectorised!(self.sgd(scale, weights, gradient, mean))
                    });
                    return Ok(());
                };
                host::write(squares, |squares| {
                    tasks.zip(squares.par_chunks_mut(CHUNK)).for_each(
                        |((weights, gradient, mean), squares)| {
                            vectorised!(self.adamw(scale, weights, gradient, mean, squares));
                        },
                    );
                    Ok(())
                })
            })
        })
    }

    #[inline(always)]
    fn sgd(self, scale: f32, weights: &mut [f32], gradient: &[f32], mean: &mut [f32]) {
        for ((weight, gradient), mean) in weights.iter_mut().zip(gradient).zip(mean) {
            *mean = flushed(self.betas[0] * *mean + scale * gradient + self.decay * *weight);
            *weight -= self.rate * *mean;
        }
    }

    #[inline(always)]
    fn adamw(self, scale: f32, weights: &mut [f32], gradient: &[f32], mean: &mut [f32], squares: &mut [f32]) {
        let Self { rate, decay, betas, corrections, epsilon, .. } = self;
        for (((weight, gradient), mean), square) in weights.iter_mut().zip(gradient).zip(mean).zip(squares) {
            let gradient = scale * gradient;
            *mean = flushed(betas[0] * *mean + (1.0 - betas[0]) * gradient);
            *square = flushed(betas[1] * *square + (1.0 - betas[1]) * gradient * gradient);
            *weight -= rate
                * (*mean * corrections[0] / ((*square * corrections[1]).sqrt() + epsilon) + decay * *weight);
        }
    }

    fn plain(self, Moving { weights, mean, squares }: Moving<'_>, gradient: &Tensor) -> Result<()> {
        let times = |tensor: &Tensor, factor: f32| tensor.detach() * f64::from(factor);
        let decayed = times(weights, self.decay)?;
        let direction = if let Some(squares) = squares {
            mean.set(&(times(mean, self.betas[0])? + times(gradient, 1.0 - self.betas[0])?)?)?;
            squares
                .set(&(times(squares, self.betas[1])? + times(&gradient.sqr()?, 1.0 - self.betas[1])?)?)?;
            let deviation = (times(squares, self.corrections[1])?.sqrt()? + f64::from(self.epsilon))?;
            ((times(mean, self.corrections[0])? / deviation)? + decayed)?
        } else {
            mean.set(&((times(mean, self.betas[0])? + gradient)? + decayed)?)?;
            mean.detach()
        };
        weights.set(&(weights.detach() - times(&direction, self.rate)?)?)
    }
}

/// The moments of a table entry that is seldom used decay into subnormal numbers, which are very slow.
#[inline(always)]
fn flushed(moment: f32) -> f32 {
    if moment.abs() < 1e-30 { 0.0 } else { moment }
}
