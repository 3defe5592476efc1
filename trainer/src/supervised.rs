//! A step of the tasks in which each example has a loss of its own, so that shards need nothing of each other.

use anyhow::Result;
use chessprint_nn::{Gradients, Parameters, Recording, Tape};
use chessprint_telemetry::phase;

use crate::{
    exchange::Exchange,
    task::{Figures, Staged, StepOutput},
    tree::Summation,
};

pub fn learn(parameters: &Parameters, staged: &Staged, exchange: &mut dyn Exchange) -> Result<StepOutput> {
    let backend = parameters.backend();
    // Only the first of a pass's four sums is descended.
    let grad_sums = backend.tensor(vec![1.0 / staged.share.all_games as f32, 0.0, 0.0, 0.0], &[4])?;
    let add_pass = |index: usize, gradients: &mut Gradients| {
        let recording = Recording::new(backend);
        let sums = (staged.passes[index].forward)(recording.tape())?;
        gradients.add_totals(&sums.to_tensor()?)?;
        recording.backward(&sums, &grad_sums, gradients)
    };
    let summation =
        Summation { staged, backend, width: 2 * rayon::current_num_threads(), team: exchange.gpu_team() };
    let own = phase!("backward", summation.own_sums(|| Gradients::zeros(parameters), add_pass))?;
    let gradients = phase!("reduce", exchange.sum(own, &staged.share))?;
    Ok(StepOutput { gradients, figures: None })
}

pub fn assess(parameters: &Parameters, staged: &Staged, exchange: &mut dyn Exchange) -> Result<Figures> {
    let backend = parameters.backend();
    let add_pass = |index: usize, totals: &mut Gradients| {
        let sums = (staged.passes[index].forward)(&Tape::forward_only(backend))?;
        totals.add_totals(&sums.to_tensor()?)
    };
    let summation = Summation { staged, backend, width: usize::MAX, team: None };
    let own = summation.own_sums(|| Gradients::of_totals(backend), add_pass)?;
    Figures::of_totals(&exchange.sum(own, &staged.share)?)
}
