//! A step of the tasks in which each example has a loss of its own, so that shards need nothing of each other.

use anyhow::{Context, Result};
use candle_core::Tensor;
use chessprint_models::{Gradients, Parameters, Tape};
use chessprint_telemetry::phase;

use crate::{
    exchange::Exchange,
    task::{Lesson, Staged},
    tree,
};

/// The mean loss and the accuracy, from the four sums of a [pass](chessprint_models::Forward).
fn figures(sums: Option<Tensor>) -> Result<Tensor> {
    let sums = sums.context("a step has no shards")?;
    Ok(sums.narrow(0, 1, 2)?.broadcast_div(&sums.narrow(0, 3, 1)?.maximum(1.0)?)?)
}

/// The sums travel as one more gradient, and so are added in the same fixed order.
pub fn learn(
    parameters: &Parameters,
    Staged { share, passes }: &Staged,
    exchange: &mut dyn Exchange,
) -> Result<Lesson> {
    let backend = parameters.backend();
    let of_sums = Tensor::new(&[1.0 / share.all_games as f32, 0.0, 0.0, 0.0], backend.device())?;
    let both_ways = |index: usize| {
        let mut tape = Tape::recording(backend);
        let sums = (passes[index].forward)(&mut tape)?;
        let mut gradients = tape.backward(&sums, &of_sums, parameters)?;
        gradients.0.push(sums.read()?);
        Ok(gradients)
    };
    let width = 2 * rayon::current_num_threads();
    let own = phase!("backward", tree::own_sums(share, passes.len(), width, backend, &both_ways))?;
    let mut gradients = phase!("reduce", exchange.sum(own, share))?;
    Ok(Lesson { figures: figures(gradients.0.pop())?, gradients })
}

pub fn assess(
    parameters: &Parameters,
    Staged { share, passes }: &Staged,
    exchange: &mut dyn Exchange,
) -> Result<Tensor> {
    let backend = parameters.backend();
    let forward = |index: usize| {
        Ok(Gradients(vec![(passes[index].forward)(&mut Tape::forward_only(backend))?.read()?]))
    };
    let own = tree::own_sums(share, passes.len(), usize::MAX, backend, &forward)?;
    figures(exchange.sum(own, share)?.0.pop())
}
