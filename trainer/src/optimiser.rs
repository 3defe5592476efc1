//! An optimiser's state, which can be saved, and the numbers of each step's update.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{Tensor, Var};
use chessprint_models::{
    Backend, Gradients, Kind, Moving, Parameter, Update, restore, squared_norm, to_array,
};
use chessprint_store::{
    Array,
    settings::{self, OptimiserKind},
};

/// The weight of the newest step in a running statistic.
const STATISTICS_RATE: f32 = 0.1;

pub struct Optimiser {
    settings: settings::Optimiser,
    backend: Backend,
    /// For each parameter, the running mean of its gradient, and for AdamW that of its square.
    moments: Vec<(Var, Option<Var>)>,
}

impl Optimiser {
    pub fn new(settings: &settings::Optimiser, parameters: &[Parameter], backend: Backend) -> Result<Self> {
        let moments = parameters.iter().map(|Parameter { variable, kind, .. }| {
            let zeros = || Var::zeros(variable.shape(), variable.dtype(), variable.device());
            let has_squares = settings.kind == OptimiserKind::AdamW && *kind != Kind::Statistic;
            Ok((zeros()?, has_squares.then(zeros).transpose()?))
        });
        Ok(Self { settings: settings.clone(), backend, moments: moments.collect::<Result<_>>()? })
    }

    /// Takes `step`, from 1, with the sum over so many shards. Returns the squared norm before clipping.
    pub fn step(
        &self,
        parameters: &[Parameter],
        gradients: &Gradients,
        shards: usize,
        step: u64,
        rate: f64,
    ) -> Result<Tensor> {
        let settings::Optimiser { momentum, beta2, epsilon, weight_decay, clip, .. } = self.settings;
        let pairs = parameters.iter().zip(&gradients.0);
        let learned = pairs.clone().filter(|(parameter, _)| parameter.kind != Kind::Statistic);
        let squared_norm =
            squared_norm(&learned.map(|(_, gradient)| gradient).collect::<Vec<_>>(), self.backend)?;
        let of_biases = Update {
            clip: clip as f32,
            rate: rate as f32,
            decay: 0.0,
            betas: [momentum as f32, beta2 as f32],
            corrections: [momentum, beta2].map(|beta| (1.0 - beta.powf(step as f64)).recip() as f32),
            epsilon: epsilon as f32,
        };
        for ((parameter, gradient), (mean, squares)) in pairs.zip(&self.moments) {
            let pace = if parameter.is_inherited { self.settings.base_rate } else { 1.0 };
            let of_biases = Update { rate: (pace * rate) as f32, ..of_biases };
            let update = match parameter.kind {
                Kind::Bias => of_biases,
                Kind::Weight => Update { decay: weight_decay as f32, ..of_biases },
                // A running mean is plain descent along the drift.
                Kind::Statistic => Update {
                    clip: f32::INFINITY,
                    rate: STATISTICS_RATE / shards as f32,
                    betas: [0.0; 2],
                    ..of_biases
                },
            };
            let moving = Moving { weights: &parameter.variable, mean, squares: squares.as_ref() };
            update.apply(moving, gradient, &squared_norm, self.backend)?;
        }
        Ok(squared_norm)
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

#[cfg(test)]
mod tests {
    use chessprint_models::host;
    use chessprint_store::Settings;

    use super::*;

    /// A 1 x 2 matrix that starts at (1, 2), after steps with the gradients (3, 4) and (0.6, -0.8).
    fn after_two_steps(settings: &str, backend: Backend) -> Vec<f32> {
        let matrix = |values: [f32; 2]| host::tensor(values.into(), (1, 2)).unwrap();
        let parameters = [Parameter {
            name: "w".into(),
            kind: Kind::Weight,
            is_inherited: false,
            variable: Var::from_tensor(&matrix([1.0, 2.0])).unwrap(),
        }];
        let optimiser =
            Optimiser::new(&Settings::from_toml(settings).unwrap().optimiser, &parameters, backend).unwrap();
        for (step, gradient, norm) in [(1, [3.0, 4.0], 5.0), (2, [0.6, -0.8], 1.0)] {
            let squared =
                optimiser.step(&parameters, &Gradients(vec![matrix(gradient)]), 1, step, 0.1).unwrap();
            assert!((squared.to_vec1::<f32>().unwrap()[0].sqrt() - norm).abs() < 1e-6);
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
            for backend in [Backend::Fused, Backend::Plain] {
                let found = after_two_steps(
                    &format!("[optimiser]\nkind = '{kind}'\nmomentum = 0.5\nweight_decay = 0.1\nclip = 1"),
                    backend,
                );
                assert!(
                    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5),
                    "{kind}: {found:?}"
                );
            }
        }
    }
}
