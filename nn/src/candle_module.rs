//! Modules written with candle-nn, trained by our tape and optimisers.
//!
//! A module is built anew for each pass, from a `VarBuilder` over that pass's own candle variables. So passes share no
//! graph and can run side by side, and a module keeps no state but its [`Parameter`]s.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use candle_core::{DType, Device, Shape, Tensor, Var, backprop::GradStore, bail};
use candle_nn::{
    VarBuilder,
    init::{FanInOut, NonLinearity, NormalOrUniform},
    var_builder::SimpleBackend,
};
use chessprint_config::{Usage, misuse};

use crate::{Init, Parameter, ParameterKind, Parameters, Tape, Value, optimiser::STATISTICS_MOMENTUM};

/// The parameters of a candle-nn module.
#[derive(Clone)]
pub struct CandleModule {
    /// Such as `the network "bag"`, for messages.
    title: String,
    /// Of every parameter's name.
    prefix: &'static str,
    parameters: Vec<Parameter>,
    device: &'static Device,
}

/// A loss, with its gradients.
pub struct ModuleLoss {
    /// One value.
    pub loss: Tensor,
    /// Shaped like the input.
    pub grad_input: Tensor,
    /// For each of the module's parameters.
    pub grad_parameters: Vec<(Parameter, Tensor)>,
}

/// The tensors that stand for the parameters in one call of a module, in their order.
type Leaves = Vec<Tensor>;

impl CandleModule {
    /// Adds to `parameters`, under `prefix`, each tensor that `build` asks for.
    pub fn new(
        title: String,
        prefix: &'static str,
        parameters: &mut Parameters,
        build: impl FnOnce(VarBuilder<'_>) -> candle_core::Result<()>,
    ) -> Result<Self> {
        let first = parameters.all().len();
        let device = parameters.backend().device();
        let declarations = Box::new(Declarations(Mutex::new(parameters)));
        let built = build(VarBuilder::from_backend(declarations, DType::F32, device.clone()).pp(prefix));
        let module = Self { title, prefix, parameters: parameters.all()[first..].into(), device };
        built.map_err(|error| module.failure(&error))?;
        Ok(module)
    }

    /// Calls the module once for each of `shards`, and joins the rows of its outputs.
    pub fn forward(
        &self,
        tape: &Tape,
        shards: usize,
        call: impl Fn(usize, VarBuilder<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Value> {
        let values: Vec<_> = self.parameters.iter().map(|parameter| tape.parameter(parameter)).collect();
        let is_recorded = values.iter().any(Value::needs_gradient);
        let mut calls = Vec::new();
        let mut outputs = Vec::new();
        for shard in 0..shards {
            let leaves = self.leaves(is_recorded)?;
            outputs.push(call(shard, self.var_builder(&leaves)).map_err(|error| self.failure(&error))?);
            calls.push(leaves);
        }
        let root = Tensor::cat(&outputs, 0)?.to_dtype(DType::F32)?;

        let module = self.clone();
        let y = tape.output(root.detach().contiguous()?, &values.iter().collect::<Vec<_>>());
        Ok(y.with_backward(move |pass, y| {
            let Some(grad_y) = pass.take(y)? else { return Ok(()) };
            let gradients = module.backward(&(root * grad_y)?.sum_all()?)?;
            for (value, gradient) in values.iter().zip(module.gradients(&gradients, &calls)?) {
                pass.add(value, gradient)?;
            }
            Ok(())
        }))
    }

    /// Calls a module that turns `input` into one number, and differentiates that.
    pub fn loss(
        &self,
        input: &Tensor,
        call: impl FnOnce(VarBuilder<'_>, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<ModuleLoss> {
        let input = Var::from_tensor(input)?;
        let leaves = self.leaves(true)?;
        let loss = call(self.var_builder(&leaves), &input).map_err(|error| self.failure(&error))?;
        if loss.elem_count() != 1 {
            misuse!("{} must give one number, and gives the shape {:?}", self.title, loss.dims());
        }
        let gradients = self.backward(&loss)?;
        let Some(grad_input) = gradients.get(&input) else { return Err(self.no_gradient("the embeddings")) };
        let grad_parameters = self.gradients(&gradients, &[leaves])?;
        Ok(ModuleLoss {
            loss: loss.detach().reshape(1)?,
            grad_input: grad_input.detach().contiguous()?,
            grad_parameters: self.parameters.iter().cloned().zip(grad_parameters).collect(),
        })
    }

    /// Variables are copies, so candle-nn's batch norm cannot change a parameter in place.
    fn leaves(&self, as_variables: bool) -> Result<Leaves> {
        let mut leaves = Vec::new();
        for parameter in &self.parameters {
            let tensor = parameter.tensor();
            leaves.push(if as_variables { Var::from_tensor(tensor)?.into_inner() } else { tensor.clone() });
        }
        Ok(leaves)
    }

    fn var_builder(&self, leaves: &Leaves) -> VarBuilder<'static> {
        let names = self.parameters.iter().map(|parameter| parameter.name().to_owned());
        let tensors: HashMap<_, _> = names.zip(leaves.iter().cloned()).collect();
        VarBuilder::from_tensors(tensors, DType::F32, self.device).pp(self.prefix)
    }

    fn backward(&self, root: &Tensor) -> Result<GradStore> {
        root.backward().map_err(|error| self.failure(&error))
    }

    /// Each parameter's gradient, summed over the calls. A running statistic has its drift instead.
    fn gradients(&self, gradients: &GradStore, calls: &[Leaves]) -> Result<Vec<Tensor>> {
        let mut sums = Vec::new();
        let mut starved = Vec::new();
        for (index, parameter) in self.parameters.iter().enumerate() {
            let mut terms = Vec::new();
            for leaves in calls {
                if parameter.kind() == ParameterKind::Statistic {
                    // The module has moved its copy, and the optimiser will scale this to the same move.
                    let moved_by = (parameter.tensor() - leaves[index].detach())?;
                    terms.push((moved_by / f64::from(STATISTICS_MOMENTUM))?);
                } else if let Some(gradient) = gradients.get(&leaves[index]) {
                    terms.push(gradient.detach());
                }
            }
            match terms.split_first() {
                Some((first, rest)) => {
                    sums.push(rest.iter().try_fold(first.clone(), |sum, term| sum + term)?.contiguous()?)
                }
                None => starved.push(parameter.name()),
            }
        }
        if !starved.is_empty() {
            return Err(self.no_gradient(&starved.join(", ")));
        }
        Ok(sums)
    }

    fn no_gradient(&self, names: &str) -> anyhow::Error {
        Usage(format!(
            "in {}, no gradient reaches {names}. They are unused, or come before an operation that has no backward \
             pass in candle, such as LayerNorm, RmsNorm, softmax_last_dim, rope or sdpa: use layer_norm_slow, \
             rms_norm_slow, softmax or rope_slow",
            self.title
        ))
        .into()
    }

    /// A fault in the module's own code would only recur, so it is not retried.
    fn failure(&self, error: &candle_core::Error) -> anyhow::Error {
        Usage(format!("{} fails: {error}", self.title)).into()
    }
}

/// Makes a parameter of each tensor that is asked for. candle's own random numbers cannot be seeded on the CPU.
struct Declarations<'a>(Mutex<&'a mut Parameters>);

impl SimpleBackend for Declarations<'_> {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: candle_nn::Init,
        dtype: DType,
        _: &Device,
    ) -> candle_core::Result<Tensor> {
        if dtype != DType::F32 {
            bail!("{name} must be f32, and is {dtype:?}");
        }
        let mut parameters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // To ask twice is to share weights.
        if let Some(known) = parameters.all().iter().find(|known| known.name() == name) {
            if known.tensor().shape() != &shape {
                bail!("{name} is asked for as {:?} and as {shape:?}", known.tensor().shape());
            }
            return Ok(known.tensor().clone());
        }
        let init = seeded_init(name, &shape, init);
        let parameter = parameters.add(name, shape.dims(), init).map_err(candle_core::Error::wrap)?;
        Ok(parameter.tensor().clone())
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        bail!("{name} is asked for without a shape")
    }

    fn contains_tensor(&self, name: &str) -> bool {
        let parameters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        parameters.all().iter().any(|known| known.name() == name)
    }
}

fn seeded_init(name: &str, shape: &Shape, init: candle_nn::Init) -> Init {
    use candle_nn::Init::{Const, Kaiming, Randn, Uniform};

    match init {
        Const(value) if name.ends_with(".running_mean") || name.ends_with(".running_var") => {
            Init::Statistic(value as f32)
        }
        Const(value) => Init::Constant(value as f32),
        Randn { mean, stdev } => Init::ShiftedNormal { mean: mean as f32, deviation: stdev as f32 },
        Uniform { lo, up } => Init::Uniform { low: lo as f32, high: up as f32 },
        // candle's default for linear layers and convolutions is 2.4 times as wide as PyTorch's, which is used instead.
        Kaiming {
            dist: NormalOrUniform::Normal,
            fan: FanInOut::FanIn,
            non_linearity: NonLinearity::ReLU,
        } => Init::FanIn(FanInOut::FanIn.for_shape(shape)),
        Kaiming { dist, fan, non_linearity } => {
            let deviation = (non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt()) as f32;
            let bound = 3_f32.sqrt() * deviation;
            match dist {
                NormalOrUniform::Normal => Init::Normal(deviation),
                NormalOrUniform::Uniform => Init::Uniform { low: -bound, high: bound },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_nn::{Module, ModuleT};
    use chessprint_store::Seed;

    use super::*;
    use crate::{Backend, Gradients, Recording};

    /// The gradients of the sum of a module's outputs, on the rows (1, 2) and (3, 6) in each of `shards`.
    fn gradients_of(
        shards: usize,
        call: impl Fn(VarBuilder<'_>, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<HashMap<String, Vec<f32>>> {
        let x = Tensor::new(&[[1_f32, 2.0], [3.0, 6.0]], &Device::Cpu)?;
        let mut parameters = Parameters::new(Seed(1), Backend::Cpu);
        let module =
            CandleModule::new("the test".into(), "net", &mut parameters, |vb| call(vb, &x).map(drop))?;

        let recording = Recording::new(Backend::Cpu);
        let y = module.forward(recording.tape(), shards, |_, vb| call(vb, &x))?;
        let mut gradients = Gradients::zeros(&parameters)?;
        recording.backward(&y, &y.to_tensor()?.ones_like()?, &mut gradients)?;
        parameters
            .all()
            .iter()
            .map(|parameter| Ok((parameter.name().into(), gradients.of(parameter)?)))
            .collect()
    }

    #[test]
    fn gradients_are_summed_over_the_shards() {
        let gradients = gradients_of(2, |vb, x| candle_nn::linear(2, 1, vb)?.forward(x)).unwrap();
        assert_eq!(gradients["net.weight"], [8.0, 16.0]);
        assert_eq!(gradients["net.bias"], [4.0]);
    }

    #[test]
    fn a_cut_gradient_is_an_error_that_names_the_starved_parameters() {
        let error = gradients_of(1, |vb, x| {
            let hidden = candle_nn::linear(2, 2, vb.pp("first"))?.forward(x)?;
            candle_nn::linear(2, 1, vb.pp("second"))?.forward(&candle_nn::ops::softmax_last_dim(&hidden)?)
        })
        .unwrap_err();
        assert!(error.is::<Usage>());
        assert!(error.to_string().contains("reaches net.first.weight, net.first.bias. "), "{error}");
    }

    /// The columns' means are 2 and 4 and their unbiased variances 2 and 8, against running values of 0 and 1.
    #[test]
    fn batch_norm_reports_the_drift_of_its_running_statistics() {
        let gradients =
            gradients_of(1, |vb, x| candle_nn::batch_norm(2, 1e-5, vb.pp("norm"))?.forward_t(x, true))
                .unwrap();
        for (name, expected) in [("running_mean", [-2.0, -4.0]), ("running_var", [-1.0, -7.0])] {
            for (found, expected) in gradients[&format!("net.norm.{name}")].iter().zip(expected) {
                assert!((found - expected).abs() < 1e-4, "{name}: {found} for {expected}");
            }
        }
    }
}
