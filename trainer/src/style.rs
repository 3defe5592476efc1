//! The style task: vectors that tell players apart, by GE2E.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::Result;
use candle_core::Tensor;
use chessprint_games::Windows;
use chessprint_models::{
    Backend, Forward, Gradients, Parameters, Scatter, StyleModel, Tape, Whitening, ge2e,
};
use chessprint_store::{Array, Seed, Settings};
use rayon::prelude::*;
use tracing::trace_span;

use crate::{
    exchange::Exchange,
    memory::Strategy,
    task::{Batch, Lesson, Pass, Staged, Task},
    tree,
};

pub struct Style {
    pub model: StyleModel,
    settings: Settings,
}

impl Style {
    pub fn new(settings: &Settings, backend: Backend) -> Result<Self> {
        Ok(Self {
            model: StyleModel::new(&settings.model, Seed(settings.train.seed), backend)?,
            settings: settings.clone(),
        })
    }
}

impl Task for Style {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, shards: &[Windows], noise: &[Seed]) -> Result<Forward> {
        self.model.network.clone().stage(shards, Some(noise))
    }

    fn learn(&self, Staged { share, passes }: &Staged, exchange: &mut dyn Exchange) -> Result<Lesson> {
        let (backend, strategy) =
            (self.parameters().backend(), Strategy::new(&self.model, passes, &self.settings));
        let embed = |pass: &Pass, is_recorded: bool| {
            let mut tape = if is_recorded { Tape::recording(backend) } else { Tape::forward_only(backend) };
            (pass.forward)(&mut tape).map(|output| (tape, output))
        };
        let forward = |pass: &Pass| {
            let pass = embed(pass, !strategy.recomputes)?;
            Ok((pass.1.read()?, Mutex::new(Some(pass).filter(|_| !strategy.recomputes))))
        };
        let (embeddings, kept): (Vec<_>, Vec<_>) =
            trace_span!("forward").in_scope(|| match backend.gpu() {
                Some(_) => passes.iter().map(forward).collect::<Result<_>>(),
                None => passes.par_iter().map(forward).collect(),
            })?;

        // The loss is over the whole batch, so every worker computes it from everyone's embeddings.
        let all = exchange.gather(Tensor::cat(&embeddings, 0)?, share)?; // (games x players, width)
        let (scale, reduction) = (self.model.scale()?, self.settings.loss.reduction);
        let loss =
            trace_span!("loss").in_scope(|| ge2e::loss(&all, share.players, &scale, reduction, backend))?;

        let backward = |index: usize| {
            let first = share.games.start + passes[..index].iter().map(|pass| pass.games).sum::<usize>();
            let kept = kept[index].lock().ok().and_then(|mut pass| pass.take());
            let (tape, output) = kept.map_or_else(|| embed(&passes[index], true), Ok)?;
            let gradient = loss.of_embeddings.narrow(0, first, passes[index].games)?;
            let mut gradients = tape.backward(&output, &gradient, self.parameters())?;
            // The scale is the last parameter, and its gradient counts once.
            if first == 0 {
                gradients.0.pop();
                gradients.0.push(loss.of_scale.copy()?);
            }
            Ok(gradients)
        };
        let add = |sum: Gradients, term| Ok(sum.plus(&term, backend)?);
        let sum = |passes| tree::sum(passes, strategy.width, &backward, &add);
        let sums = trace_span!("backward").in_scope(|| match backend.gpu() {
            Some(_) => sum(0..passes.len()).map(|sum| vec![sum]),
            None => {
                let (first, subtrees) =
                    (share.shards.start, tree::subtrees(&share.shards, 0..share.all_shards));
                let side_by_side = if passes.len() <= strategy.width { 1 } else { usize::MAX };
                let subtrees = subtrees.into_par_iter().with_min_len(side_by_side);
                subtrees.map(|shards| sum(shards.start - first..shards.end - first)).collect()
            }
        })?;
        Ok(Lesson { figures: loss.figures, gradients: exchange.sum(sums, share)? })
    }

    fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<BTreeMap<String, Array>> {
        let mut scatter = Scatter::new(self.model.width());
        for batch in batches {
            let players = batch?
                .shards
                .par_iter()
                .map(|games| self.model.game_vectors(games))
                .collect::<Result<Vec<_>>>()?;
            players.into_iter().for_each(|games| scatter.add_player(games));
        }
        let mut arrays = self.parameters().save()?;
        arrays.extend(scatter.fit(self.settings.whitening.shrinkage).iter().flat_map(Whitening::save));
        Ok(arrays)
    }
}
