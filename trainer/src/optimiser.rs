//! AdamW and SGD with momentum as PyTorch defines them, with state that can be saved.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{Tensor, Var};
use chessprint_models::{
    Gradients, Kernels, Kind, Parameter, host, restore, simd::CHUNK, to_array, vectorised,
};
use chessprint_store::{
    Array,
    settings::{self, OptimiserKind},
};
use rayon::prelude::*;

/// The weight of the newest observation in a running statistic.
const STATISTICS_RATE: f64 = 0.1;

pub struct Optimiser {
    settings: settings::Optimiser,
    kernels: Kernels,
    /// For each parameter, the running mean of its gradient, and for AdamW that of its square.
    moments: Vec<(Var, Option<Var>)>,
}

/// The numbers of one parameter's update.
#[derive(Clone, Copy)]
struct Update {
    /// Of the gradient, from clipping.
    scale: f32,
    rate: f32,
    decay: f32,
    betas: [f32; 2],
    /// Undo the moments' start at zero.
    corrections: [f32; 2],
    epsilon: f32,
}

impl Optimiser {
    pub fn new(settings: &settings::Optimiser, parameters: &[Parameter], kernels: Kernels) -> Result<Self> {
        let moments = parameters.iter().map(|Parameter { variable, .. }| {
            let zeros = || Var::zeros(variable.shape(), variable.dtype(), variable.device());
            Ok((zeros()?, (settings.kind == OptimiserKind::AdamW).then(zeros).transpose()?))
        });
        Ok(Self { settings: settings.clone(), kernels, moments: moments.collect::<Result<_>>()? })
    }

    /// Takes `step`, from 1, and returns the gradients' norm before clipping.
    pub fn step(&self, parameters: &[Parameter], gradients: &Gradients, step: u64, rate: f64) -> Result<f64> {
        let settings::Optimiser { momentum, beta2, epsilon, weight_decay, clip, .. } = self.settings;
        let norm = gradients.norm(parameters, self.kernels)?;
        for ((parameter, gradient), (mean, squares)) in parameters.iter().zip(&gradients.0).zip(&self.moments)
        {
            if parameter.kind == Kind::Statistic {
                let running = parameter.variable.detach();
                parameter.variable.set(&(&running + ((gradient - &running)? * STATISTICS_RATE)?)?)?;
                continue;
            }
            let update = Update {
                scale: (clip / (norm + 1e-6)).min(1.0) as f32,
                rate: rate as f32,
                decay: if parameter.kind == Kind::Weight { weight_decay as f32 } else { 0.0 },
                betas: [momentum as f32, beta2 as f32],
                corrections: [momentum, beta2].map(|beta| (1.0 - beta.powf(step as f64)).recip() as f32),
                epsilon: epsilon as f32,
            };
            match self.kernels {
                Kernels::Fused => update.fused(&parameter.variable, gradient, mean, squares.as_ref())?,
                Kernels::Plain => update.plain(&parameter.variable, gradient, mean, squares.as_ref())?,
            }
        }
        Ok(norm)
    }

    fn state<'a>(&'a self, parameters: &'a [Parameter]) -> impl Iterator<Item = (String, &'a Var)> {
        parameters.iter().zip(&self.moments).flat_map(|(Parameter { name, .. }, (mean, squares))| {
            let squares = squares.as_ref().map(|squares| (format!("optimiser.squares.{name}"), squares));
            [(format!("optimiser.mean.{name}"), mean)].into_iter().chain(squares)
        })
    }

    pub fn save(&self, parameters: &[Parameter]) -> Result<BTreeMap<String, Array>> {
        self.state(parameters).map(|(name, moment)| Ok((name, to_array(moment)?))).collect()
    }

    pub fn load(&self, parameters: &[Parameter], arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        self.state(parameters).try_for_each(|(name, moment)| restore(moment, &name, arrays))
    }
}

impl Update {
    fn fused(
        self,
        weights: &Var,
        gradient: &Tensor,
        mean: &Var,
        squares: Option<&Var>,
    ) -> candle_core::Result<()> {
        host::read([gradient], |[gradient]| {
            host::write(weights, |weights| {
                host::write(mean, |mean| {
                    let tasks = (
                        weights.par_chunks_mut(CHUNK),
                        gradient.par_chunks(CHUNK),
                        mean.par_chunks_mut(CHUNK),
                    )
                        .into_par_iter();
                    let Some(squares) = squares else {
                        tasks.for_each(|(weights, gradient, mean)| {
                            vectorised!(self.sgd(weights, gradient, mean))
                        });
                        return Ok(());
                    };
                    host::write(squares, |squares| {
                        tasks.zip(squares.par_chunks_mut(CHUNK)).for_each(
                            |((weights, gradient, mean), squares)| {
                                vectorised!(self.adamw(weights, gradient, mean, squares));
                            },
                        );
                        Ok(())
                    })
                })
            })
        })?
    }

    #[inline(always)]
    fn sgd(self, weights: &mut [f32], gradient: &[f32], mean: &mut [f32]) {
        for ((weight, gradient), mean) in weights.iter_mut().zip(gradient).zip(mean) {
            *mean = flushed(self.betas[0] * *mean + self.scale * gradient + self.decay * *weight);
            *weight -= self.rate * *mean;
        }
    }

    #[inline(always)]
    fn adamw(self, weights: &mut [f32], gradient: &[f32], mean: &mut [f32], squares: &mut [f32]) {
        let Self { scale, rate, decay, betas, corrections, epsilon } = self;
        for (((weight, gradient), mean), square) in weights.iter_mut().zip(gradient).zip(mean).zip(squares) {
            let gradient = scale * gradient;
            *mean = flushed(betas[0] * *mean + (1.0 - betas[0]) * gradient);
            *square = flushed(betas[1] * *square + (1.0 - betas[1]) * gradient * gradient);
            *weight -= rate
                * (*mean * corrections[0] / ((*square * corrections[1]).sqrt() + epsilon) + decay * *weight);
        }
    }

    fn plain(
        self,
        weights: &Var,
        gradient: &Tensor,
        mean: &Var,
        squares: Option<&Var>,
    ) -> candle_core::Result<()> {
        let times = |tensor: &Tensor, factor: f32| tensor.detach() * f64::from(factor);
        let (gradient, decayed) = (times(gradient, self.scale)?, times(weights, self.decay)?);
        let direction = if let Some(squares) = squares {
            mean.set(&(times(mean, self.betas[0])? + times(&gradient, 1.0 - self.betas[0])?)?)?;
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

#[cfg(test)]
mod tests {
    use chessprint_store::Settings;

    use super::*;

    /// A 1 x 2 matrix that starts at (1, 2), after steps with the gradients (3, 4) and (0.6, -0.8).
    fn after_two_steps(settings: &str, kernels: Kernels) -> Vec<f32> {
        let matrix = |values: [f32; 2]| host::tensor(values.into(), (1, 2)).unwrap();
        let parameters = [Parameter {
            name: "w".into(),
            kind: Kind::Weight,
            variable: Var::from_tensor(&matrix([1.0, 2.0])).unwrap(),
        }];
        let optimiser =
            Optimiser::new(&Settings::from_toml(settings).unwrap().optimiser, &parameters, kernels).unwrap();
        for (step, gradient, norm) in [(1, [3.0, 4.0], 5.0), (2, [0.6, -0.8], 1.0)] {
            assert!(
                (optimiser.step(&parameters, &Gradients(vec![matrix(gradient)]), step, 0.1).unwrap() - norm)
                    .abs()
                    < 1e-6
            );
        }
        to_array(&parameters[0].variable).unwrap().values
    }

    /// Clipping to 1 makes the first gradient (0.6, 0.8).
    ///
    /// SGD's velocities are (0.7, 1) and 0.5 (0.7, 1) + (0.6, -0.8) + 0.1 (0.93, 1.9).
    /// AdamW's directions are (1, 1) and (1, -1/3), each with a tenth of the weights.
    #[test]
    fn both_forms_follow_steps_worked_by_hand() {
        let sgd = [0.93 - 0.1043, 1.9 + 0.011];
        let adamw = [0.89 - 0.1089, 1.88 + 0.1 / 3.0 - 0.0188];
        for (kind, expected) in [("sgd", sgd), ("adamw", adamw)] {
            for kernels in [Kernels::Fused, Kernels::Plain] {
                let found = after_two_steps(
                    &format!("[optimiser]\nkind = '{kind}'\nmomentum = 0.5\nweight_decay = 0.1\nclip = 1"),
                    kernels,
                );
                assert!(
                    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5),
                    "{kind}: {found:?}"
                );
            }
        }
    }
}
