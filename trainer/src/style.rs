//! The style task: vectors that tell players apart, by GE2E.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::Result;
use candle_core::Tensor;
use chessprint_games::Windows;
use chessprint_models::{Backend, Fitting, Forward, Parameters, StyleModel, Tape, ge2e, to_array};
use chessprint_store::{Array, Seed, Settings};
use chessprint_telemetry::phase;
use rayon::prelude::*;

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

    /// Side by side on the CPU, and one after another on a GPU.
    fn each<T: Send>(
        &self,
        passes: &[Pass],
        work: impl Fn(&Pass) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        match self.parameters().backend().gpu() {
            Some(_) => passes.iter().map(work).collect(),
            None => passes.par_iter().map(work).collect(),
        }
    }

    /// Keeps nothing for a backward pass.
    fn embed(&self, passes: &[Pass]) -> Result<Tensor> {
        let embed =
            |pass: &Pass| Ok((pass.forward)(&mut Tape::forward_only(self.parameters().backend()))?.read()?);
        Ok(Tensor::cat(&self.each(passes, embed)?, 0)?)
    }

    /// Of all the step's embeddings, (games x players, width).
    fn loss(&self, all: &Tensor, players: usize) -> Result<ge2e::Loss> {
        Ok(ge2e::loss(
            all,
            players,
            &self.model.scale()?,
            self.settings.loss.reduction,
            self.parameters().backend(),
        )?)
    }
}

impl Task for Style {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        self.model.network.clone().stage(shards, noise)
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
            phase!("forward", self.each(passes, forward))?.into_iter().unzip();

        // The loss is over the whole batch, so every worker computes it from everyone's embeddings.
        let all = phase!("exchange", exchange.gather(Tensor::cat(&embeddings, 0)?, share))?;
        let loss = phase!("loss", self.loss(&all, share.players))?;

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
        let sums =
            phase!("backward", tree::own_sums(share, passes.len(), strategy.width, backend, &backward))?;
        Ok(Lesson { figures: loss.figures, gradients: phase!("reduce", exchange.sum(sums, share))? })
    }

    fn assess(&self, Staged { share, passes }: &Staged, exchange: &mut dyn Exchange) -> Result<Tensor> {
        let all = exchange.gather(self.embed(passes)?, share)?;
        Ok(self.loss(&all, share.players)?.figures)
    }

    fn exhibits(&self, shards: &[Windows], staged: &Staged) -> Result<BTreeMap<String, Array>> {
        let mut arrays = BTreeMap::from([("embeddings".into(), to_array(&self.embed(&staged.passes)?)?)]);
        for (shard, windows) in shards.iter().enumerate() {
            let parts = self.model.inputs(windows)?;
            arrays.extend(parts.map(|(part, array)| (format!("shard.{shard}.{part}"), array)));
        }
        Ok(arrays)
    }

    fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<BTreeMap<String, Array>> {
        let mut fitting = Fitting::new(&self.model, &self.settings);
        for batch in batches {
            let Batch { share, shards } = batch?;
            fitting.add(&shards, share.is_for_calibration)?;
        }
        fitting.tensors()
    }
}
