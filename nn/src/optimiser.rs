//! An optimiser's state, which can be saved, and its step.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::Tensor;
use chessprint_config::{self as config, OptimiserKind};
use chessprint_store::Array;

use crate::{
    Backend, Gradients, OpKind, Parameter, ParameterKind, Parameters, cpu,
    gpu::forms::{self, UpdateTable},
    ops::{Update, UpdateTarget},
    parameters::take_array,
    simd,
};

/// The weight of the newest step in a running statistic.
pub(crate) const STATISTICS_MOMENTUM: f32 = 0.1;

/// AdamW or SGD with momentum, with clipping by the norm of all the gradients.
pub struct Optimiser {
    settings: config::Optimiser,
    backend: Backend,
    states: Vec<ParameterState>,
    /// With it a GPU updates every parameter in one launch.
    table: Option<UpdateTable>,
}

/// What the optimiser keeps for one parameter.
pub(crate) struct ParameterState {
    pub parameter: Parameter,
    /// The running mean of its gradient.
    pub mean: Tensor,
    /// For AdamW, that of its square.
    pub squares: Option<Tensor>,
    /// Of the learning rate.
    pub rate_factor: f64,
    pub weight_decay: f32,
}

impl ParameterState {
    fn target(&self) -> UpdateTarget<'_> {
        UpdateTarget { weights: self.parameter.tensor(), mean: &self.mean, squares: self.squares.as_ref() }
    }
}

impl Optimiser {
    /// Before the first step.
    pub fn new(settings: &config::Optimiser, parameters: &Parameters) -> Result<Self> {
        let backend = parameters.backend();
        let mut states = Vec::new();
        for parameter in parameters.all() {
            let shape = parameter.tensor().dims();
            let has_squares =
                settings.kind == OptimiserKind::AdamW && parameter.kind() != ParameterKind::Statistic;
            let decays = parameter.kind() == ParameterKind::Weight;
            states.push(ParameterState {
                parameter: parameter.clone(),
                mean: backend.zeros(shape)?,
                squares: if has_squares { Some(backend.zeros(shape)?) } else { None },
                rate_factor: if parameters.is_inherited(parameter) { settings.base_rate } else { 1.0 },
                weight_decay: if decays { settings.weight_decay as f32 } else { 0.0 },
            });
        }
        let table = match backend.kernels_for(OpKind::Update) {
            Some(gpu) => Some(UpdateTable::new(gpu, &states)?),
            None => None,
        };
        Ok(Self { settings: settings.clone(), backend, states, table })
    }

    /// Takes step number `step`, from 1, with the sum of the gradients over so many shards. Returns their norm
    /// before clipping, and so waits for a GPU.
    pub fn step(&self, gradients: &Gradients, shards: usize, step: u64, learning_rate: f64) -> Result<f32> {
        let config::Optimiser { momentum, beta2, epsilon, clip, .. } = self.settings;
        let correction = |beta: f64| (1.0 - beta.powf(step as f64)).recip() as f32;
        let common = Update {
            clip: clip as f32,
            learning_rate: learning_rate as f32,
            weight_decay: 0.0,
            beta1: momentum as f32,
            beta2: beta2 as f32,
            correction1: correction(momentum),
            correction2: correction(beta2),
            epsilon: epsilon as f32,
        };
        let statistics_rate = STATISTICS_MOMENTUM / shards as f32;
        let squared_norm = self.squared_norm(gradients)?;
        if let Some(table) = &self.table {
            table.update(common, statistics_rate, gradients.flat()?, &squared_norm)?;
            return Ok(self.backend.read(&squared_norm)?[0].sqrt());
        }

        let squared_norm = self.backend.read(&squared_norm)?[0];
        for state in &self.states {
            let update = if state.parameter.kind() == ParameterKind::Statistic {
                // A running mean is plain descent along the drift.
                Update { clip: f32::INFINITY, learning_rate: statistics_rate, beta1: 0.0, ..common }
            } else {
                let learning_rate = (state.rate_factor * learning_rate) as f32;
                Update { learning_rate, weight_decay: state.weight_decay, ..common }
            };
            self.update(state, update, gradients, update.clip_factor(squared_norm))?;
        }
        Ok(squared_norm.sqrt())
    }

    fn update(
        &self,
        state: &ParameterState,
        update: Update,
        gradients: &Gradients,
        clip_factor: f32,
    ) -> Result<()> {
        let parameter = &state.parameter;
        if let Backend::Cpu = self.backend {
            let gradient = gradients.values(parameter.index())?;
            return Ok(cpu::update::apply(update, state.target(), &gradient, clip_factor)?);
        }
        update.reference(state.target(), &gradients.tensor(parameter)?, clip_factor, self.backend)?;
        parameter.refresh_rounded()
    }

    /// The squared length of all the learnt parameters' gradients as one vector, as a tensor of one value.
    pub(crate) fn squared_norm(&self, gradients: &Gradients) -> Result<Tensor> {
        if let Some(gpu) = self.backend.kernels_for(OpKind::GradientNorm) {
            return forms::sum_of_squares(gpu, &gradients.flat()?.learnt()?);
        }
        let mut sum = 0.0;
        for ParameterState { parameter, .. } in &self.states {
            if parameter.kind() == ParameterKind::Statistic {
                continue;
            }
            sum += match self.backend {
                Backend::Cpu => simd::sum_of_squares(&gradients.values(parameter.index())?),
                _ => f64::from(gradients.tensor(parameter)?.sqr()?.sum_all()?.to_scalar::<f32>()?),
            };
        }
        self.backend.tensor(vec![sum as f32], &[1])
    }

    /// Each tensor of the state, with its name in a checkpoint.
    fn named_tensors(&self) -> Vec<(String, &Tensor)> {
        let mut tensors = Vec::new();
        for state in &self.states {
            let name = state.parameter.name();
            tensors.push((format!("optimiser.mean.{name}"), &state.mean));
            if let Some(squares) = &state.squares {
                tensors.push((format!("optimiser.squares.{name}"), squares));
            }
        }
        tensors
    }

    /// Copies the state out.
    pub fn save(&self) -> Result<BTreeMap<String, Array>> {
        let mut arrays = BTreeMap::new();
        for (name, tensor) in self.named_tensors() {
            arrays.insert(name, Array { shape: tensor.dims().into(), values: self.backend.read(tensor)? });
        }
        Ok(arrays)
    }

    /// Takes the state out of `arrays`.
    pub fn load(&self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        for (name, tensor) in self.named_tensors() {
            let values = take_array(arrays, &name, tensor.dims())?;
            self.backend.assign(tensor, &self.backend.tensor(values, tensor.dims())?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;
    use chessprint_store::Seed;

    use super::*;
    use crate::{Init, testing::EMULATED_F32};

    /// A 1 x 2 matrix that starts at (1, 2), after steps with the gradients (3, 4) and (0.6, -0.8).
    fn after_two_steps(kind: &str, backend: Backend) -> Vec<f32> {
        let settings = format!("[optimiser]\nkind = '{kind}'\nmomentum = 0.5\nweight_decay = 0.1\nclip = 1");
        let mut parameters = Parameters::new(Seed(0), backend);
        let matrix = parameters.add("matrix", &[1, 2], Init::Constant(0.0)).unwrap();
        matrix.set(vec![1.0, 2.0]).unwrap();
        let optimiser =
            Optimiser::new(&Settings::from_toml(&settings).unwrap().optimiser, &parameters).unwrap();
        for (step, gradient, norm) in [(1, [3.0, 4.0], 5.0), (2, [0.6, -0.8], 1.0)] {
            let mut gradients = Gradients::zeros(&parameters).unwrap();
            gradients.set(&gradient).unwrap();
            assert!((optimiser.step(&gradients, 1, step, 0.1).unwrap() - norm).abs() < 1e-6);
        }
        matrix.to_array().unwrap().values
    }

    /// Clipping to 1 makes the first gradient (0.6, 0.8).
    ///
    /// SGD's velocities are (0.7, 1) and 0.5 (0.7, 1) + (0.6, -0.8) + 0.1 (0.93, 1.9).
    /// AdamW's directions are (1, 1) and (1, -1/3), each with a tenth of the weights.
    #[test]
    fn every_form_follows_steps_worked_by_hand() {
        let sgd = [0.93 - 0.1043, 1.9 + 0.011];
        let adamw = [0.89 - 0.1089, 1.88 + 0.1 / 3.0 - 0.0188];
        for (kind, expected) in [("sgd", sgd), ("adamw", adamw)] {
            for backend in [Backend::Cpu, Backend::Reference, *EMULATED_F32] {
                let found = after_two_steps(kind, backend);
                for (found, expected) in found.iter().zip(expected) {
                    assert!((found - expected).abs() < 1e-5, "{kind}: {found} for {expected}");
                }
            }
        }
    }
}
