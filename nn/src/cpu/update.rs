//! AdamW and SGD with momentum, in one pass over a parameter.

use candle_core::Result;
use rayon::prelude::*;

use super::simd::CHUNK;
use crate::{
    host,
    ops::{Update, UpdateTarget},
    vectorised,
};

/// Changes the target in place, by `gradient` times `clip_factor`.
pub(crate) fn apply(
    update: Update,
    target: UpdateTarget<'_>,
    gradient: &[f32],
    clip_factor: f32,
) -> Result<()> {
    host::write(target.weights, |weights| {
        host::write(target.mean, |mean| match target.squares {
            Some(squares) => host::write(squares, |squares| {
                adamw(update, weights, mean, squares, gradient, clip_factor);
                Ok(())
            }),
            None => {
                sgd(update, weights, mean, gradient, clip_factor);
                Ok(())
            }
        })
    })
}

fn sgd(update: Update, weights: &mut [f32], velocity: &mut [f32], gradient: &[f32], clip_factor: f32) {
    let tasks = (weights.par_chunks_mut(CHUNK), velocity.par_chunks_mut(CHUNK), gradient.par_chunks(CHUNK));
    tasks.into_par_iter().for_each(|(weights, velocity, gradient)| {
        vectorised!(sgd_task(update, weights, velocity, gradient, clip_factor));
    });
}

#[inline(always)]
fn sgd_task(update: Update, weights: &mut [f32], velocity: &mut [f32], gradient: &[f32], clip_factor: f32) {
    let Update { learning_rate, weight_decay, beta1, .. } = update;
    let count = weights.len();
    let velocity = &mut velocity[..count];
    let gradient = &gradient[..count];
    for i in 0..count {
        let clipped = clip_factor * gradient[i];
        velocity[i] = flush_to_zero(beta1 * velocity[i] + clipped + weight_decay * weights[i]);
        weights[i] -= learning_rate * velocity[i];
    }
}

fn adamw(
    update: Update,
    weights: &mut [f32],
    mean: &mut [f32],
    squares: &mut [f32],
    gradient: &[f32],
    clip_factor: f32,
) {
    let tasks = (
        weights.par_chunks_mut(CHUNK),
        mean.par_chunks_mut(CHUNK),
        squares.par_chunks_mut(CHUNK),
        gradient.par_chunks(CHUNK),
    );
    tasks.into_par_iter().for_each(|(weights, mean, squares, gradient)| {
        vectorised!(adamw_task(update, weights, mean, squares, gradient, clip_factor));
    });
}

#[inline(always)]
fn adamw_task(
    update: Update,
    weights: &mut [f32],
    mean: &mut [f32],
    squares: &mut [f32],
    gradient: &[f32],
    clip_factor: f32,
) {
    let Update { learning_rate, weight_decay, beta1, beta2, correction1, correction2, epsilon, .. } = update;
    let count = weights.len();
    let mean = &mut mean[..count];
    let squares = &mut squares[..count];
    let gradient = &gradient[..count];
    for i in 0..count {
        let clipped = clip_factor * gradient[i];
        mean[i] = flush_to_zero(beta1 * mean[i] + (1.0 - beta1) * clipped);
        squares[i] = flush_to_zero(beta2 * squares[i] + (1.0 - beta2) * clipped * clipped);
        let deviation = (squares[i] * correction2).sqrt() + epsilon;
        weights[i] -= learning_rate * (mean[i] * correction1 / deviation + weight_decay * weights[i]);
    }
}

/// The moments of a table entry that is seldom used decay into subnormal numbers, which are very slow.
#[inline(always)]
fn flush_to_zero(moment: f32) -> f32 {
    if moment.abs() < 1e-30 { 0.0 } else { moment }
}
