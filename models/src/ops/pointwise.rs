//! Operations that treat each value alone.

use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use crate::{
    host::View,
    simd::{self, CHUNK, exp, logistic},
    tape::{Backward, Operation},
    vectorised,
};

/// The sum of two tensors of one shape.
#[derive(Clone)]
pub struct Add;

/// `x` times the normal distribution's probability below `x`.
#[derive(Clone)]
pub struct Gelu;

/// The hyperbolic tangent.
#[derive(Clone)]
pub struct Tanh;

/// `x`, or zero if it is negative.
#[derive(Clone)]
pub struct Relu;

/// `x` times its logistic function.
#[derive(Clone)]
pub struct Swish;

pub(super) fn plain_logistic(x: &Tensor) -> Result<Tensor> {
    (x * 0.5)?.tanh()?.affine(0.5, 0.5)
}

impl Operation<2> for Add {
    type Saved = ();

    fn forward(&self, [a, b]: [View<'_>; 2]) -> (Vec<f32>, Vec<usize>, ()) {
        let mut sum = a.to_vec();
        simd::add(&mut sum, &b);
        (sum, a.shape.into(), ())
    }

    fn backward(&self, _: [View<'_>; 2], pass: Backward<'_, ()>) -> [Vec<f32>; 2] {
        [pass.gradient.clone(), pass.gradient]
    }

    fn plain(&self, [a, b]: [&Tensor; 2]) -> Result<Tensor> {
        a + b
    }
}

/// The normal distribution's probability below `x`, and its density there. The first is within 1e-7, by
/// formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn normal(x: f32) -> (f32, f32) {
    let (bell, t) = (exp(-0.5 * x * x), 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs()));
    let tail = 0.5
        * bell
        * t
        * (0.254_829_6 + t * (-0.284_496_74 + t * (1.421_413_8 + t * (-1.453_152 + t * 1.061_405_4))));
    (if x < 0.0 { tail } else { 1.0 - tail }, bell / TAU.sqrt())
}

impl Operation<1> for Gelu {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        let mut y = x.to_vec();
        y.par_chunks_mut(CHUNK).for_each(|values| {
            vectorised!(for value in values {
                *value *= normal(*value).0;
            });
        });
        (y, x.shape.into(), ())
    }

    fn backward(&self, [x]: [View<'_>; 1], mut pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        pass.gradient.par_chunks_mut(CHUNK).zip(x.par_chunks(CHUNK)).for_each(|(gradient, x)| {
            vectorised!(for (gradient, &x) in gradient.iter_mut().zip(x) {
                let (probability, density) = normal(x);
                *gradient *= probability + x * density;
            });
        });
        [pass.gradient]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        x.gelu_erf()
    }
}

impl Operation<1> for Tanh {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        (x.iter().map(|x| x.tanh()).collect(), x.shape.into(), ())
    }

    fn backward(&self, _: [View<'_>; 1], mut pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        pass.gradient.iter_mut().zip(pass.output).for_each(|(gradient, y)| *gradient *= 1.0 - y * y);
        [pass.gradient]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        x.tanh()
    }
}

impl Operation<1> for Relu {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        (x.iter().map(|&x| if x < 0.0 { 0.0 } else { x }).collect(), x.shape.into(), ())
    }

    fn backward(&self, _: [View<'_>; 1], mut pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let pairs = pass.gradient.iter_mut().zip(pass.output);
        pairs.for_each(|(gradient, &y)| *gradient = if y > 0.0 { *gradient } else { 0.0 });
        [pass.gradient]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        x.relu()
    }
}

impl Operation<1> for Swish {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        (x.iter().map(|&x| x * logistic(x)).collect(), x.shape.into(), ())
    }

    fn backward(&self, [x]: [View<'_>; 1], mut pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        for (gradient, &x) in pass.gradient.iter_mut().zip(x.values) {
            *gradient *= logistic(x) * (1.0 + x * (1.0 - logistic(x)));
        }
        [pass.gradient]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        x * plain_logistic(x)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_twins;

    #[test]
    fn each_matches_its_twin() {
        assert_twins(Add, [&[300, 111], &[300, 111]]);
        assert_twins(Gelu, [&[300, 111]]);
        assert_twins(Tanh, [&[30, 11]]);
    }
}
