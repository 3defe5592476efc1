//! Small models that ask what player embeddings hold: regression probes, and principal components.

use anyhow::{Context, Result};
use candle_core::{Tensor, Var};
use chessprint_nn::{Backend, Init, Parameters};
use chessprint_store::Seed;
use nalgebra::{DMatrix, DVector};

const MIN_EXAMPLES: usize = 25;
/// Examples are dealt into this many folds: three to train on, one to validate and one to test.
const FOLDS: usize = 5;
const MLP_WIDTH: usize = 64;
const EPOCHS: usize = 300;
const LEARNING_RATE: f64 = 0.02;
const MOMENTUM: f64 = 0.9;
/// The linear probe tries each of these penalties. The first is plain least squares, but for rounding.
const RIDGE_PENALTIES: [f64; 6] = [1e-8, 1e-3, 1e-2, 1e-1, 1.0, 10.0];

/// Vectors and the numbers to predict from them, split for training, validation and testing.
pub struct Probe {
    train: Split,
    validation: Split,
    test: Split,
    /// The training targets' standard deviation, which is the unit that all targets are held in.
    target_deviation: f64,
}

struct Split {
    /// (examples, width)
    inputs: DMatrix<f64>,
    targets: DVector<f64>,
}

/// A [`Split`] in f32.
struct TensorSplit {
    /// (examples, width)
    inputs: Tensor,
    /// (examples, 1)
    targets: Tensor,
}

/// One candidate's root mean square errors, on standardised targets.
struct Errors {
    validation: f64,
    test: f64,
}

/// Two layers with a ReLU between them.
struct Mlp {
    hidden_weight: Var,
    hidden_bias: Var,
    output_weight: Var,
    output_bias: Var,
}

impl Probe {
    /// Of every five examples three train, one validates and one tests. `None` if there are too few, or if the
    /// vectors or the targets are all alike.
    pub fn new(examples: &[(&[f32], f32)]) -> Option<Self> {
        let (vector, _) = examples.get(MIN_EXAMPLES - 1)?;
        let width = vector.len();
        let mut train = Split::new(examples, &[0, 1, 2], width);
        let mut validation = Split::new(examples, &[3], width);
        let mut test = Split::new(examples, &[4], width);

        let input_mean = train.inputs.row_mean();
        let input_deviation = train.inputs.row_variance().mean().sqrt();
        let target_mean = train.targets.mean();
        let target_deviation = train.targets.variance().sqrt();
        for split in [&mut train, &mut validation, &mut test] {
            for mut row in split.inputs.row_iter_mut() {
                row -= &input_mean;
            }
            split.inputs /= input_deviation;
            split.targets.apply(|target| *target = (*target - target_mean) / target_deviation);
        }
        let varies = target_deviation > 0.0 && input_deviation > 0.0;
        varies.then_some(Self { train, validation, test, target_deviation })
    }

    /// The root mean square error of always answering the training mean.
    pub fn mean_error(&self) -> f64 {
        self.target_deviation * root_mean_square(&self.test.targets)
    }

    /// The root mean square error of ridge regression, with the penalty that validates best.
    pub fn linear_error(&self) -> Result<f64> {
        let Split { inputs, targets } = &self.train;
        let gram = inputs.transpose() * inputs;
        let moments = inputs.tr_mul(targets);
        let width = gram.nrows();
        let mut candidates = Vec::new();
        for ridge in RIDGE_PENALTIES {
            let penalty = DMatrix::from_diagonal_element(width, width, ridge * targets.len() as f64);
            let Some(cholesky) = (&gram + penalty).cholesky() else { continue };
            let weights = cholesky.solve(&moments);
            candidates.push(Errors {
                validation: self.validation.linear_error(&weights),
                test: self.test.linear_error(&weights),
            });
        }
        self.test_error_of_best(&candidates)
    }

    /// The root mean square error of a two-layer MLP, at the epoch that validates best.
    pub fn mlp_error(&self) -> Result<f64> {
        let mlp = Mlp::new(self.train.inputs.ncols())?;
        let train = self.train.to_tensors()?;
        let validation = self.validation.to_tensors()?;
        let test = self.test.to_tensors()?;

        let mut velocities = Vec::new();
        for weight in mlp.weights() {
            velocities.push(weight.zeros_like()?);
        }
        let mut candidates = Vec::new();
        for _ in 0..EPOCHS {
            candidates.push(Errors { validation: mlp.error(&validation)?, test: mlp.error(&test)? });
            mlp.step(&train, &mut velocities)?;
        }
        self.test_error_of_best(&candidates)
    }

    /// The test error of the candidate that validates best, in the targets' own unit.
    fn test_error_of_best(&self, candidates: &[Errors]) -> Result<f64> {
        let best = candidates
            .iter()
            .filter(|errors| errors.validation.is_finite())
            .min_by(|a, b| a.validation.total_cmp(&b.validation))
            .context("the probe found no fit")?;
        Ok(self.target_deviation * best.test)
    }
}

impl Split {
    /// Of the examples in these folds.
    fn new(examples: &[(&[f32], f32)], folds: &[usize], width: usize) -> Self {
        let mut vectors = Vec::new();
        let mut targets = Vec::new();
        for (index, &(vector, target)) in examples.iter().enumerate() {
            if folds.contains(&(index % FOLDS)) {
                vectors.push(vector);
                targets.push(f64::from(target));
            }
        }
        Self { inputs: matrix_of_rows(&vectors, width), targets: DVector::from_vec(targets) }
    }

    fn linear_error(&self, weights: &DVector<f64>) -> f64 {
        root_mean_square(&(&self.inputs * weights - &self.targets))
    }

    fn to_tensors(&self) -> Result<TensorSplit> {
        let to_f32 = |values: &[f64]| values.iter().map(|&value| value as f32).collect();
        let (examples, width) = self.inputs.shape();
        // nalgebra is column-major, and candle row-major.
        let row_major = self.inputs.transpose();
        Ok(TensorSplit {
            inputs: Backend::Reference.tensor(to_f32(row_major.as_slice()), &[examples, width])?,
            targets: Backend::Reference.tensor(to_f32(self.targets.as_slice()), &[examples, 1])?,
        })
    }
}

impl Mlp {
    fn new(inputs: usize) -> Result<Self> {
        let mut parameters = Parameters::new(Seed(0), Backend::Reference);
        let mut add = |name: &str, shape: &[usize], init| -> Result<Var> {
            Ok(Var::from_tensor(parameters.add(name, shape, init)?.tensor())?)
        };
        Ok(Self {
            hidden_weight: add("hidden", &[inputs, MLP_WIDTH], Init::FanIn(inputs))?,
            hidden_bias: add("hidden bias", &[MLP_WIDTH], Init::FanIn(inputs))?,
            output_weight: add("output", &[MLP_WIDTH, 1], Init::FanIn(MLP_WIDTH))?,
            output_bias: add("output bias", &[1], Init::Constant(0.0))?,
        })
    }

    fn weights(&self) -> [&Var; 4] {
        [&self.hidden_weight, &self.hidden_bias, &self.output_weight, &self.output_bias]
    }

    fn mean_square_error(&self, split: &TensorSplit) -> Result<Tensor> {
        let hidden = split.inputs.matmul(&self.hidden_weight)?.broadcast_add(&self.hidden_bias)?.relu()?;
        let predictions = hidden.matmul(&self.output_weight)?.broadcast_add(&self.output_bias)?;
        Ok((predictions - &split.targets)?.sqr()?.mean_all()?)
    }

    /// The root mean square error.
    fn error(&self, split: &TensorSplit) -> Result<f64> {
        Ok(f64::from(self.mean_square_error(split)?.to_scalar::<f32>()?).sqrt())
    }

    /// One step of gradient descent with momentum, on the whole split.
    fn step(&self, split: &TensorSplit, velocities: &mut [Tensor]) -> Result<()> {
        let gradients = self.mean_square_error(split)?.backward()?;
        for (weight, velocity) in self.weights().into_iter().zip(velocities) {
            let gradient = gradients.get(weight).context("a weight of the probe has no gradient")?;
            *velocity = ((&*velocity * MOMENTUM)? + gradient)?.detach();
            weight.set(&(weight.detach() - (&*velocity * LEARNING_RATE)?)?)?;
        }
        Ok(())
    }
}

fn matrix_of_rows(rows: &[&[f32]], width: usize) -> DMatrix<f64> {
    DMatrix::from_fn(rows.len(), width, |row, column| f64::from(rows[row][column]))
}

fn root_mean_square(values: &DVector<f64>) -> f64 {
    (values.norm_squared() / values.len() as f64).sqrt()
}

/// Each vector's coordinates on the first two principal components. Empty if those cannot be found.
pub fn main_axes(vectors: &[&[f32]]) -> Vec<[f32; 2]> {
    let width = vectors.first().map_or(0, |vector| vector.len());
    if width < 2 {
        return Vec::new();
    }
    let mut rows = matrix_of_rows(vectors, width);
    let mean = rows.row_mean();
    for mut row in rows.row_iter_mut() {
        row -= &mean;
    }

    let max_iterations = 100 * width;
    let Some(eigen) = (rows.transpose() * &rows).try_symmetric_eigen(f64::EPSILON, max_iterations) else {
        return Vec::new();
    };
    let mut by_variance: Vec<_> = (0..width).collect();
    by_variance.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let xs = &rows * eigen.eigenvectors.column(by_variance[0]);
    let ys = &rows * eigen.eigenvectors.column(by_variance[1]);
    xs.iter().zip(&ys).map(|(&x, &y)| [x as f32, y as f32]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On 600 random vectors.
    fn probe_of(target: impl Fn(&[f32]) -> f32) -> Probe {
        let vectors = Parameters::new(Seed(0), Backend::Cpu).add("vectors", &[600, 4], Init::Normal(1.0));
        let vectors = vectors.unwrap().to_array().unwrap().values;
        let examples: Vec<_> = vectors.chunks(4).map(|vector| (vector, target(vector))).collect();
        Probe::new(&examples).unwrap()
    }

    #[test]
    fn both_probes_find_a_linear_target() {
        let probe = probe_of(|vector| 1500.0 + 200.0 * vector[1]);
        let mean = probe.mean_error();
        let linear = probe.linear_error().unwrap();
        let mlp = probe.mlp_error().unwrap();
        assert!((mean - 200.0).abs() < 40.0, "{mean}");
        assert!(linear < 1.0, "{linear}");
        assert!(mlp < 30.0, "{mlp}");
    }

    #[test]
    fn only_the_mlp_finds_a_nonlinear_target() {
        let probe = probe_of(|vector| 1500.0 + 200.0 * vector[1].abs());
        let mean = probe.mean_error();
        let linear = probe.linear_error().unwrap();
        let mlp = probe.mlp_error().unwrap();
        assert!(linear > 0.95 * mean, "{linear} against {mean}");
        assert!(mlp < 0.3 * mean, "{mlp} against {mean}");
    }

    #[test]
    fn the_longer_axis_comes_first() {
        let points = main_axes(&[&[1.0, 9.0, 5.0], &[1.0, 1.0, 5.0], &[1.0, 5.0, 6.0], &[1.0, 5.0, 4.0]]);
        let lengths: Vec<_> = points.iter().map(|point| point.map(|along| along.abs().round())).collect();
        assert_eq!(lengths, [[4.0, 0.0], [4.0, 0.0], [0.0, 1.0], [0.0, 1.0]]);
    }
}
