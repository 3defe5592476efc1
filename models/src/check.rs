//! Comparing each operation with its plain twin, forward and backward, on the device that will run it.

use candle_core::{DType, Result, Tensor, Var};
use chessprint_games::planes::Plane;
use chessprint_store::{Seed, settings::Reduction};
use rand::Rng;

use crate::{
    Backend, Moving, Parameters, Tape, Update, Value, ge2e,
    ops::{self, Activation, Runs, Words},
    parameters::Start,
    squared_norm,
    tape::Operation,
};

macro_rules! ops {
    ($($name:ident),+) => {
        /// Each operation that has a form of our own. A GPU runs only those that have passed their check.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub enum Op { $($name),+ }

        impl Op {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}
ops!(
    Planes,
    Positions,
    Numbers,
    Lookup,
    Convolution,
    Moments,
    BatchNorm,
    Excite,
    MeanPool,
    Linear,
    LayerNorm,
    Attention,
    Add,
    Gelu,
    Tanh,
    Relu,
    Swish,
    Dropout,
    Lstm,
    Choice,
    Ge2e,
    Norm,
    Update
);

/// How one operation compared.
pub struct Finding {
    /// Which.
    pub op: Op,
    /// The largest distance from the twin of any result, relative to its length; or why there is none.
    pub error: std::result::Result<f32, String>,
    /// Whether that is within rounding.
    pub holds: bool,
}

/// Checks every operation.
pub fn compare(backend: Backend) -> Vec<Finding> {
    let allowed = if backend.real() == DType::BF16 { 2e-2 } else { 1e-4 };
    let twin = backend.plain();
    let error = |op: Op| {
        let mut worst = 0.0_f32;
        // The first width takes the kernels of eight lanes, and the second those of one.
        for width in [24, 21] {
            let [found, expected] =
                [backend, twin].map(|on| Case { on, shards: backend.gpu().is_some(), width }.run(op));
            for (found, expected) in found?.iter().zip(expected?) {
                let length = |tensor: &Tensor| tensor.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>();
                let error = length(&(found - &expected)?)? / length(&expected)?;
                worst = if error.is_nan() { f32::INFINITY } else { worst.max(error) };
            }
        }
        Ok(worst)
    };
    let finding = |&op: &Op| {
        let error = error(op).map_err(|error: candle_core::Error| error.to_string());
        Finding { op, holds: error.as_ref().is_ok_and(|&error| error <= allowed), error }
    };
    Op::ALL.iter().map(finding).collect()
}

/// Small inputs for an operation, the same on every backend.
struct Case {
    on: Backend,
    /// Whether a pass may hold several shards.
    shards: bool,
    width: usize,
}

impl Case {
    fn run(&self, op: Op) -> Result<Vec<Tensor>> {
        let &Self { on, width, .. } = self;
        // The tower's channels are always a multiple of 8.
        let (channels, rows) = (width / 8 * 8, 70);
        let (boards, groups) =
            ([5 * 64, channels], Runs::new(if self.shards { vec![2, 0, 3] } else { vec![5] }, on)?);
        let runs = Runs::new([5, 0, 1, 33, 31], on)?;
        match op {
            Op::Planes => {
                let plane = |at: u64| Plane { squares: Seed(at).of("squares").0, value: at as f32 / 4.0 };
                self.pass(0, [], ops::Planes::new((0..3 * 19).map(plane), 19, width, on)?)
            }
            Op::Positions => {
                self.pass(0, [], ops::Positions { numbers: Words::new((0..90).collect(), on)?, width })
            }
            Op::Lookup => {
                let indices = Words::new((0..90).map(|at| at * at % 23).collect(), on)?;
                let factors = Some(Words::of_floats((0..90).map(|at| (at % 4) as f32).collect(), on)?);
                let of_weights = ops::Lookup::new(indices, 3, width);
                let of_activations = ops::Lookup { factors, ..of_weights.clone() };
                Ok([
                    self.pass(0, [&[23, width]], of_weights)?,
                    self.pass(1, [&[12, 2 * width]], of_activations)?,
                ]
                .concat())
            }
            Op::Numbers => {
                let bits = Words::of_floats((0..3 * width).map(|at| at as f32).collect(), on)?;
                self.pass(0, [], ops::Numbers { bits, width })
            }
            Op::Convolution => self.pass(1, [&boards, &[8, channels - 3, 3, 3]], ops::Convolution::default()),
            Op::Moments => {
                let (x, running) =
                    (self.value(0, &boards)?.to_dtype(on.real())?, self.value(1, &[channels])?);
                let inputs = [x, running.clone(), running].map(Value::constant);
                Ok(vec![Tape::forward_only(on).apply(ops::Moments { groups }, inputs.each_ref())?.read()?])
            }
            Op::BatchNorm => {
                let norm = |own_moments| {
                    self.function(1, [&boards, &[channels], &[channels]], |tape, [x, gain, bias]| {
                        let moments = ops::Moments { groups: groups.clone() }.plain([
                            &x.read()?,
                            &gain.read()?,
                            &bias.read()?,
                        ])?;
                        let norm = ops::BatchNorm { groups: groups.clone(), own_moments, relu: own_moments };
                        tape.apply(norm, [x, gain, bias, &Value::constant(moments)])
                    })
                };
                Ok([norm(true)?, norm(false)?].concat())
            }
            Op::Excite => self.pass(3, [&boards, &[5, 2 * channels], &boards], ops::Excite),
            Op::MeanPool => self.pass(1, [&[rows, width]], ops::MeanPool(runs)),
            Op::Linear => {
                let linear =
                    |activation| self.pass(1, [&[rows, 19], &[width, 19], &[width]], ops::Linear(activation));
                Ok([linear(Activation::None)?, linear(Activation::Relu)?].concat())
            }
            Op::LayerNorm => self.pass(1, [&[rows, 5 * width], &[5 * width], &[5 * width]], ops::LayerNorm),
            Op::Attention => self.pass(1, [&[rows, 3 * width]], ops::Attention { windows: runs, heads: 3 }),
            Op::Add => self.pass(2, [&[rows, width]; 2].map(|shape| &shape[..]), ops::Add),
            Op::Gelu => self.pass(1, [&[rows, width]], ops::Gelu),
            Op::Tanh => self.pass(1, [&[rows, width]], ops::Tanh),
            Op::Relu => self.pass(1, [&[rows, width]], ops::Relu),
            Op::Swish => self.pass(1, [&[rows, width]], ops::Swish),
            Op::Dropout => self.pass(
                1,
                [&[rows, width]],
                ops::Dropout { keys: Words::new((0..70).collect(), on)?, share: 0.25 },
            ),
            Op::Lstm => self.pass(
                1,
                [&[15, 4 * width], &[4 * width, width], &[4 * width]],
                ops::Lstm { sequences: 5 },
            ),
            Op::Choice => {
                let targets = Words::new(vec![2, 0, 0, 7, 40], on)?;
                self.pass(
                    1,
                    [&[rows, 1]],
                    ops::Choice { options: runs, targets, weight: 0.5, is_counted: true },
                )
            }
            Op::Ge2e => {
                let scale = Tensor::new(&[if width == channels { 10_f32 } else { -3.0 }], on.device())?;
                let loss = ge2e::loss(&self.value(0, &[rows, width])?, 2, &scale, Reduction::Mean, on)?;
                Ok(vec![loss.figures, loss.of_embeddings, loss.of_scale])
            }
            Op::Norm => {
                Ok(vec![squared_norm(&[&self.value(0, &[rows, width])?, &self.value(1, &[3])?], on)?])
            }
            Op::Update => {
                let [weights, mean, squares] =
                    [0, 1, 2].map(|at| Var::from_tensor(&self.value(at, &[rows, width])?.abs()?));
                let (weights, mean, squares) = (weights?, mean?, squares?);
                let (gradient, norm) = (self.value(3, &[rows, width])?, Tensor::new(&[4_f32], on.device())?);
                for (squares, clip) in [(None, 1.0), (Some(&squares), f32::INFINITY)] {
                    let update = Update {
                        clip,
                        rate: 0.5,
                        decay: 0.3,
                        betas: [0.6, 0.7],
                        corrections: [1.5, 2.0],
                        epsilon: 0.1,
                    };
                    update.apply(Moving { weights: &weights, mean: &mean, squares }, &gradient, &norm, on)?;
                }
                Ok([weights, mean, squares].map(|variable| variable.detach()).into())
            }
        }
    }

    /// Odd eighths between -1 and 1. bf16 holds them exactly, and no odd number of their products sums to
    /// a ReLU's corner, so rounding cannot turn a gradient on or off.
    fn value(&self, index: u64, shape: &[usize]) -> Result<Tensor> {
        let mut rng = Seed(index).rng();
        let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(-4..4) as f32 / 4.0 + 0.125);
        Tensor::from_vec(values.collect(), shape, self.on.device())
    }

    fn pass<const N: usize>(
        &self,
        activations: usize,
        shapes: [&[usize]; N],
        operation: impl Operation<N>,
    ) -> Result<Vec<Tensor>> {
        self.function(activations, shapes, |tape, inputs| tape.apply(operation, inputs))
    }

    /// The output, and the gradient of each input. The first inputs are activations, and the rest weights.
    fn function<const N: usize>(
        &self,
        activations: usize,
        shapes: [&[usize]; N],
        function: impl FnOnce(&mut Tape, [&Value; N]) -> Result<Value>,
    ) -> Result<Vec<Tensor>> {
        let (mut parameters, mut tape, mut inputs) =
            (Parameters::new(Seed(0), self.on), Tape::recording(self.on), Vec::new());
        for (index, shape) in shapes.into_iter().enumerate() {
            parameters.add("input", shape, Start::Constant(0.0)).map_err(candle_core::Error::msg)?;
            let variable = &parameters.all()[index].variable;
            variable.set(&self.value(index as u64, shape)?)?;
            inputs.push(Value::parameter(
                index,
                &variable.to_dtype(if index < activations { self.on.real() } else { DType::F32 })?,
            ));
        }
        let output = function(&mut tape, std::array::from_fn(|index| &inputs[index]))?;
        let values = output.read()?;
        let gradients = tape.backward(&output, &self.value(9, values.dims())?, &parameters)?.0;
        [values].iter().chain(&gradients).map(|tensor| tensor.to_dtype(DType::F32)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::emulator::Emulator;

    #[test]
    fn every_fused_operation_and_every_kernel_matches_its_twin() {
        let on_gpu = |real| Backend::checked(Emulator::new(real, usize::MAX).unwrap(), real).1;
        for Finding { op, error, holds } in
            [compare(Backend::Fused), on_gpu(DType::F32), on_gpu(DType::BF16)].into_iter().flatten()
        {
            assert!(holds, "{op:?}: {error:?}");
        }
    }

    #[test]
    fn a_wrong_kernel_is_found_and_its_twin_takes_its_place() {
        let spoil = |text: String| {
            text.replace("(1.0f - gate.lane[i])", "1.0f")
                .replace("rank < 8 && file < 8", "rank < 8 && file < 7")
                .replace("in.squares[at] = squares;", "")
                .replace("KERNEL(positions,", "KERNEL(missing,")
        };
        let emulator = Emulator::edited(DType::BF16, usize::MAX, spoil).unwrap();
        let (backend, findings) = Backend::checked(emulator, DType::BF16);
        let failed: Vec<_> =
            findings.iter().filter(|finding| !finding.holds).map(|finding| finding.op).collect();
        assert_eq!(failed, [Op::Positions, Op::Convolution, Op::Excite, Op::Update]);
        assert!(compare(backend).iter().all(|finding| finding.holds));
    }
}
