//! The style task: vectors that tell players apart, by GE2E.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::Result;
use candle_core::{Device, Tensor};
use chessprint_models::{Gradients, Kernels, Parameters, Scatter, StyleModel, Tape, ge2e};
use chessprint_store::{Array, Seed, Settings};
use rayon::prelude::*;
use tracing::trace_span;

use crate::{
    memory::Strategy,
    task::{Batch, Lesson, Task},
    tree,
};

pub struct Style {
    pub model: StyleModel,
    settings: Settings,
    kernels: Kernels,
}

impl Style {
    pub fn new(settings: &Settings, device: &Device, kernels: Kernels) -> Result<Self> {
        let model = StyleModel::new(&settings.model, Seed(settings.train.seed), device)?;
        Ok(Self { model, settings: settings.clone(), kernels })
    }
}

impl Task for Style {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn learn(&self, batch: &Batch, noise: Seed) -> Result<Lesson> {
        let strategy = Strategy::for_batch(&self.model, batch, &self.settings);
        let embed = |shard: usize, mut tape: Tape| {
            let output =
                self.model.network.embed(&mut tape, &batch.shards[shard], Some(noise.at(shard as u64)))?;
            anyhow::Ok((tape, output))
        };
        let forward = |shard: usize| {
            let tape = if strategy.recomputes {
                Tape::forward_only(self.kernels)
            } else {
                Tape::recording(self.kernels)
            };
            let pass = embed(shard, tape)?;
            Ok((pass.1.detached(), Mutex::new(Some(pass).filter(|_| !strategy.recomputes))))
        };
        let shards = 0..batch.shards.len();
        let (embeddings, passes): (Vec<_>, Vec<_>) = trace_span!("forward")
            .in_scope(|| shards.clone().into_par_iter().map(forward).collect::<Result<_>>())?;

        // The loss is over the whole batch, so it is the one thing that shards do together.
        let loss = trace_span!("loss").in_scope(|| {
            let all = Tensor::cat(&embeddings, 0)?; // (games x players, width)
            ge2e::loss(&all, batch.players, &self.model.scale(), self.settings.loss.reduction, self.kernels)
        })?;

        let backward = |shard: usize| {
            let games = |shard: usize| batch.shards[shard].lengths().len();
            let gradient = loss.of_embeddings.narrow(0, (0..shard).map(games).sum(), games(shard))?;
            let kept = passes[shard].lock().ok().and_then(|mut pass| pass.take());
            let (tape, output) = kept.map_or_else(|| embed(shard, Tape::recording(self.kernels)), Ok)?;
            Ok(tape.backward(&output, &gradient, &self.model.parameters)?)
        };
        let add = |sum: Gradients, term| Ok(sum.plus(&term)?);
        let mut gradients = trace_span!("backward")
            .in_scope(|| tree::sum(shards.clone(), strategy.width, &backward, &add))?;
        gradients.average_statistics(self.model.parameters.all(), shards.len())?;
        gradients.0.pop();
        gradients.0.push(loss.of_scale);
        Ok(Lesson { loss: loss.value, accuracy: loss.accuracy, gradients })
    }

    fn finish(
        &mut self,
        batches: &mut dyn Iterator<Item = Result<Batch>>,
    ) -> Result<BTreeMap<String, Array>> {
        let mut scatter = Scatter::new(self.model.width());
        for batch in batches {
            let players = batch?
                .shards
                .par_iter()
                .map(|games| self.model.game_vectors(games))
                .collect::<Result<Vec<_>>>()?;
            players.into_iter().for_each(|games| scatter.add_player(games));
        }
        self.model.whitening = scatter.fit(self.settings.whitening.shrinkage);
        self.model.save()
    }
}
