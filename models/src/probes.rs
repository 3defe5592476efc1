//! Small models that ask what player vectors hold: regressions on a number, and the main axes.

use anyhow::{Context, Result};
use candle_core::{Tensor, Var};
use chessprint_nn::{Backend, Init, Parameters};
use chessprint_store::Seed;
use nalgebra::{DMatrix, DVector};

const HIDDEN: usize = 64;
const EPOCHS: usize = 300;
const RATE: f64 = 0.02;
const MOMENTUM: f64 = 0.9;
/// The linear probe tries each of these penalties. The first is plain least squares, but for rounding.
const RIDGES: [f64; 6] = [1e-8, 1e-3, 1e-2, 1e-1, 1.0, 10.0];

/// Vectors and their numbers, split into the parts to fit on, to choose by, and to measure on.
pub struct Probe {
    parts: [(DMatrix<f64>, DVector<f64>); 3],
    /// Of the numbers, which are held in this unit and about their training mean.
    deviation: f64,
}

impl Probe {
    /// Of every five examples three train, one validates and one tests. `None` with too few to say anything.
    pub fn new(examples: &[(&[f32], f32)]) -> Option<Self> {
        let width = examples.get(24)?.0.len();
        let mut parts = [0..3, 3..4, 4..5].map(|places| {
            let rows: Vec<_> = (0..).zip(examples).filter(|(row, _)| places.contains(&(row % 5))).collect();
            let inputs = DMatrix::from_fn(rows.len(), width, |row, column| f64::from(rows[row].1.0[column]));
            (inputs, DVector::from_fn(rows.len(), |row, _| f64::from(rows[row].1.1)))
        });
        let (centre, mean, deviation) =
            (parts[0].0.row_mean(), parts[0].1.mean(), parts[0].1.variance().sqrt());
        let spread = parts[0].0.row_variance().mean().sqrt();
        for (inputs, targets) in &mut parts {
            inputs.row_iter_mut().for_each(|mut row| row -= &centre);
            *inputs /= spread;
            targets.apply(|target| *target = (*target - mean) / deviation);
        }
        (deviation > 0.0 && spread > 0.0).then_some(Self { parts, deviation })
    }

    /// The root mean square error of always answering the training mean.
    pub fn mean_error(&self) -> f64 {
        self.deviation * root_mean_square(&self.parts[2].1)
    }

    /// That of least squares, with the penalty that validates best.
    pub fn linear_error(&self) -> Result<f64> {
        let [(inputs, targets), ..] = &self.parts;
        let (gram, moments) = (inputs.transpose() * inputs, inputs.tr_mul(targets));
        let errors = RIDGES.into_iter().filter_map(|ridge| {
            let penalty =
                DMatrix::from_diagonal_element(gram.nrows(), gram.nrows(), ridge * targets.len() as f64);
            let weights = (&gram + penalty).cholesky()?.solve(&moments);
            Some([1, 2].map(|part| root_mean_square(&(&self.parts[part].0 * &weights - &self.parts[part].1))))
        });
        self.test_error_of_best(errors)
    }

    /// That of a two-layer MLP, at the epoch that validates best.
    pub fn mlp_error(&self) -> Result<f64> {
        let (width, mut parameters) = (self.parts[0].0.ncols(), Parameters::new(Seed(0), Backend::Reference));
        parameters.add("hidden", &[width, HIDDEN], Init::FanIn(width))?;
        parameters.add("hidden bias", &[HIDDEN], Init::FanIn(width))?;
        parameters.add("output", &[HIDDEN, 1], Init::FanIn(HIDDEN))?;
        parameters.add("output bias", &[1], Init::Constant(0.0))?;
        let weights = parameters.all().iter().map(|parameter| Var::from_tensor(parameter.tensor()));
        let weights = weights.collect::<Result<Vec<_>, _>>()?;
        let single = |values: &[f64]| values.iter().map(|&value| value as f32).collect();
        let mut parts = Vec::new();
        for (inputs, targets) in &self.parts {
            let inputs =
                Backend::Reference.tensor(single(inputs.transpose().as_slice()), &[targets.len(), width])?;
            parts.push((inputs, Backend::Reference.tensor(single(targets.as_slice()), &[targets.len(), 1])?));
        }
        let loss = |(inputs, targets): &(Tensor, Tensor)| {
            let hidden = inputs.matmul(&weights[0])?.broadcast_add(&weights[1])?.relu()?;
            (hidden.matmul(&weights[2])?.broadcast_add(&weights[3])? - targets)?.sqr()?.mean_all()
        };
        let error = |part| anyhow::Ok(f64::from(loss(part)?.to_scalar::<f32>()?).sqrt());

        let mut velocities =
            weights.iter().map(|weight| weight.zeros_like()).collect::<Result<Vec<_>, _>>()?;
        let mut errors = Vec::new();
        for _ in 0..EPOCHS {
            errors.push([error(&parts[1])?, error(&parts[2])?]);
            let gradients = loss(&parts[0])?.backward()?;
            for (weight, velocity) in weights.iter().zip(&mut velocities) {
                let gradient = gradients.get(weight).context("a weight of the probe has no gradient")?;
                *velocity = ((&*velocity * MOMENTUM)? + gradient)?.detach();
                weight.set(&(weight.detach() - (&*velocity * RATE)?)?)?;
            }
        }
        self.test_error_of_best(errors.into_iter())
    }

    /// From pairs of validation and test errors.
    fn test_error_of_best(&self, errors: impl Iterator<Item = [f64; 2]>) -> Result<f64> {
        let best = errors.filter(|errors| errors[0].is_finite()).min_by(|a, b| a[0].total_cmp(&b[0]));
        Ok(self.deviation * best.context("the probe found no fit")?[1])
    }
}

fn root_mean_square(values: &DVector<f64>) -> f64 {
    (values.norm_squared() / values.len() as f64).sqrt()
}

/// Each vector's place along the two axes on which they differ most.
pub fn main_axes(vectors: &[&[f32]]) -> Vec<[f32; 2]> {
    let width = vectors.first().map_or(0, |vector| vector.len());
    let mut rows = DMatrix::from_fn(vectors.len(), width, |row, column| f64::from(vectors[row][column]));
    let centre = rows.row_mean();
    rows.row_iter_mut().for_each(|mut row| row -= &centre);
    let eigen =
        (width >= 2).then(|| (rows.transpose() * &rows).try_symmetric_eigen(f64::EPSILON, 100 * width));
    let Some(eigen) = eigen.flatten() else { return Vec::new() };
    let mut axes: Vec<_> = (0..width).collect();
    axes.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let [across, up] = [0, 1].map(|axis| &rows * eigen.eigenvectors.column(axes[axis]));
    across.iter().zip(&up).map(|(&across, &up)| [across as f32, up as f32]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(number: impl Fn(&[f32]) -> f32) -> [f64; 3] {
        let vectors = Parameters::new(Seed(0), Backend::Cpu).add("vectors", &[600, 4], Init::Normal(1.0));
        let vectors = vectors.unwrap().to_array().unwrap().values;
        let examples: Vec<_> = vectors.chunks(4).map(|vector| (vector, number(vector))).collect();
        let probe = Probe::new(&examples).unwrap();
        [probe.mean_error(), probe.linear_error().unwrap(), probe.mlp_error().unwrap()]
    }

    #[test]
    fn a_line_is_found_by_both_probes_and_a_bend_by_the_mlp_alone() {
        let [mean, linear, mlp] = errors(|vector| 1500.0 + 200.0 * vector[1]);
        assert!((mean - 200.0).abs() < 40.0 && linear < 1.0 && mlp < 30.0, "{mean} {linear} {mlp}");
        let [mean, linear, mlp] = errors(|vector| 1500.0 + 200.0 * vector[1].abs());
        assert!(linear > 0.95 * mean && mlp < 0.3 * mean, "{mean} {linear} {mlp}");
    }

    #[test]
    fn the_longer_axis_comes_first() {
        let places = main_axes(&[&[1.0, 9.0, 5.0], &[1.0, 1.0, 5.0], &[1.0, 5.0, 6.0], &[1.0, 5.0, 4.0]]);
        let lengths: Vec<_> = places.iter().map(|place| place.map(|along| along.abs().round())).collect();
        assert_eq!(lengths, [[4.0, 0.0], [4.0, 0.0], [0.0, 1.0], [0.0, 1.0]]);
    }
}
