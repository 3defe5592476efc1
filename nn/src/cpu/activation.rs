//! Operations that treat each value alone.

use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    simd::{self, CHUNK, exp, sigmoid},
};
use crate::{
    host::View,
    ops::{Activation, Add},
    vectorised,
};

impl CpuForm<2> for Add {
    type Saved = ();

    fn forward(&self, [x, other]: [View<'_>; 2]) -> Output<()> {
        let mut y = x.to_vec();
        simd::add(&mut y, &other);
        Output { values: y, shape: x.shape.into(), saved: () }
    }

    fn backward(&self, _: [View<'_>; 2], pass: Backward<'_, ()>) -> [Vec<f32>; 2] {
        [pass.grad_y.clone(), pass.grad_y]
    }
}

impl CpuForm<1> for Activation {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> Output<()> {
        let y = match self {
            Self::Identity => x.to_vec(),
            Self::Relu => x.iter().map(|&x| at_least(x, 0.0)).collect(),
            Self::Gelu => gelu(&x),
            Self::Tanh => x.iter().map(|x| x.tanh()).collect(),
            Self::Swish => x.iter().map(|&x| x * sigmoid(x)).collect(),
        };
        Output { values: y, shape: x.shape.into(), saved: () }
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let mut gradient = pass.grad_y;
        match self {
            Self::Identity => {}
            Self::Relu => relu_backward(&mut gradient, pass.y),
            Self::Gelu => gelu_backward(&mut gradient, &x),
            Self::Tanh => tanh_backward(&mut gradient, pass.y),
            Self::Swish => swish_backward(&mut gradient, &x),
        }
        [gradient]
    }
}

/// The least output of an operation that may end in a ReLU, so that one loop serves with and without it.
pub(super) fn output_floor(has_relu: bool) -> f32 {
    if has_relu { 0.0 } else { f32::NEG_INFINITY }
}

/// Not `max`, which would hide a NaN.
#[inline(always)]
pub(super) fn at_least(x: f32, floor: f32) -> f32 {
    if x < floor { floor } else { x }
}

/// Turns the output's gradient into the input's, as the other backward functions here do.
#[inline(always)]
pub(super) fn relu_backward(gradient: &mut [f32], y: &[f32]) {
    for (gradient, &y) in gradient.iter_mut().zip(y) {
        *gradient = if y > 0.0 { *gradient } else { 0.0 };
    }
}

fn tanh_backward(gradient: &mut [f32], y: &[f32]) {
    for (gradient, y) in gradient.iter_mut().zip(y) {
        *gradient *= 1.0 - y * y;
    }
}

fn swish_backward(gradient: &mut [f32], x: &[f32]) {
    for (gradient, &x) in gradient.iter_mut().zip(x) {
        let gate = sigmoid(x);
        *gradient *= gate * (1.0 + x * (1.0 - gate));
    }
}

fn gelu(x: &[f32]) -> Vec<f32> {
    let mut y = x.to_vec();
    y.par_chunks_mut(CHUNK).for_each(|values| {
        vectorised!(for value in values {
            *value *= Normal::at(*value).cdf;
        });
    });
    y
}

fn gelu_backward(gradient: &mut [f32], x: &[f32]) {
    gradient.par_chunks_mut(CHUNK).zip(x.par_chunks(CHUNK)).for_each(|(gradient, x)| {
        vectorised!(for (gradient, &x) in gradient.iter_mut().zip(x) {
            let normal = Normal::at(x);
            *gradient *= normal.cdf + x * normal.density;
        });
    });
}

/// The standard normal distribution at one point.
struct Normal {
    /// The probability below the point.
    cdf: f32,
    density: f32,
}

impl Normal {
    /// The probability is within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
    #[inline(always)]
    fn at(x: f32) -> Self {
        let gaussian = exp(-0.5 * x * x);
        let t = 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs());
        let polynomial =
            0.254_829_6 + t * (-0.284_496_74 + t * (1.421_413_8 + t * (-1.453_152 + t * 1.061_405_4)));
        let tail = 0.5 * gaussian * t * polynomial;
        let cdf = if x < 0.0 { tail } else { 1.0 - tail };
        Self { cdf, density: gaussian / TAU.sqrt() }
    }
}
