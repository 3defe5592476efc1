//! The style task: vectors that tell players apart, trained with the GE2E loss or a custom one.
//!
//! The loss compares every game of a step with every player. So each worker embeds its own games, gathers everyone's
//! embeddings, computes the whole loss, and then back-propagates its own rows of the embeddings' gradient.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::Result;
use candle_core::Tensor;
use chessprint_config::Settings;
use chessprint_games::Windows;
use chessprint_models::{Forward, LossModule, ModelContext, PostTrainingFit, StyleModel};
use chessprint_nn::{Backend, Gradients, ModuleLoss, Parameter, Parameters, Recording, Tape, Value, ge2e};
use chessprint_store::{Array, Seed};
use chessprint_telemetry::phase;
use rayon::prelude::*;

use super::{
    accumulate::GradientAccumulator,
    memory::{MemoryBudget, MemoryPlan},
    output::{BatchMetrics, StepOutput},
    task::Task,
};
use crate::{
    batch::{Batch, Pass, StagedBatch},
    exchange::Exchange,
};

pub struct StyleTask {
    pub model: StyleModel,
    /// In place of GE2E.
    custom_loss: Option<LossModule>,
    settings: Settings,
}

/// The loss of a whole step, with its gradients.
struct BatchLoss {
    /// The loss and the accuracy.
    metrics: Tensor,
    /// (all workers' games, embedding)
    grad_embeddings: Tensor,
    /// For the loss's own parameters.
    grad_parameters: Vec<(Parameter, Tensor)>,
}

/// A pass that has gone forward, and is ready to go backward.
struct RecordedPass {
    recording: Recording,
    embeddings: Value,
}

impl StyleTask {
    pub fn new(settings: &Settings, context: ModelContext) -> Result<Self> {
        let mut model = StyleModel::new(&settings.model.style_config(), Seed(settings.train.seed), context)?;
        let custom_loss = match settings.loss.custom.as_str() {
            "" => None,
            name => Some(LossModule::new(
                name,
                model.game_vector_len(),
                &mut model.parameters,
                context.extensions,
            )?),
        };
        Ok(Self { model, custom_loss, settings: settings.clone() })
    }

    pub fn memory_plan(&self, passes: &[Pass]) -> Result<MemoryPlan> {
        MemoryPlan::new(&self.model, passes, MemoryBudget::new(&self.settings))
    }

    fn backend(&self) -> Backend {
        self.model.parameters.backend()
    }

    /// In parallel on the CPU, and one after another on a GPU.
    fn map_passes<T: Send>(
        &self,
        passes: &[Pass],
        work: impl Fn(&Pass) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        match self.backend().gpu() {
            Some(_) => passes.iter().map(work).collect(),
            None => passes.par_iter().map(work).collect(),
        }
    }

    /// (games, embedding), keeping nothing for a backward pass.
    fn embed(&self, passes: &[Pass]) -> Result<Tensor> {
        let backend = self.backend();
        let embeddings =
            self.map_passes(passes, |pass| (pass.forward)(&Tape::forward_only(backend))?.to_tensor())?;
        backend.concatenate(&embeddings)
    }

    /// Runs a pass forward, and keeps its activations.
    fn record(&self, pass: &Pass) -> Result<RecordedPass> {
        let recording = Recording::new(self.backend());
        let embeddings = (pass.forward)(recording.tape())?;
        Ok(RecordedPass { recording, embeddings })
    }

    /// This worker's embeddings, and each pass's recording unless the plan is to recompute them.
    fn forward(&self, passes: &[Pass], plan: MemoryPlan) -> Result<(Tensor, Vec<RecordedPass>)> {
        if plan.recomputes {
            return Ok((self.embed(passes)?, Vec::new()));
        }
        let recorded = self.map_passes(passes, |pass| self.record(pass))?;
        let embeddings =
            recorded.iter().map(|pass| pass.embeddings.to_tensor()).collect::<Result<Vec<_>>>()?;
        Ok((self.backend().concatenate(&embeddings)?, recorded))
    }

    /// `embeddings` are those of the whole step, a row for each game. Row `i` is by player `i % players`.
    fn loss(&self, embeddings: &Tensor, players: usize) -> Result<BatchLoss> {
        let scale = self.model.scale();
        let reduction = self.settings.loss.reduction;
        let ge2e = ge2e::loss(embeddings, players, scale.tensor(), reduction, self.backend())?;
        let Some(custom_loss) = &self.custom_loss else {
            return Ok(BatchLoss {
                metrics: ge2e.figures,
                grad_embeddings: ge2e.grad_embeddings,
                grad_parameters: vec![(scale.clone(), ge2e.grad_scale)],
            });
        };
        // The accuracy is GE2E's whatever the loss, so that runs can be compared.
        let accuracy = ge2e.figures.narrow(0, 1, 1)?;
        let ModuleLoss { loss, grad_input, grad_parameters } = custom_loss.evaluate(embeddings, players)?;
        Ok(BatchLoss {
            metrics: Tensor::cat(&[loss, accuracy], 0)?,
            grad_embeddings: grad_input,
            grad_parameters,
        })
    }

    /// Back-propagates the loss through this worker's passes. Those that are not `recorded` go forward again first.
    fn backward(
        &self,
        accumulator: &GradientAccumulator<'_>,
        recorded: Vec<RecordedPass>,
        loss: &BatchLoss,
    ) -> Result<Vec<Gradients>> {
        let StagedBatch { info, passes } = accumulator.batch;
        // Whichever thread runs a pass takes its recording out, so that its activations are freed as it goes.
        let recorded: Vec<_> = recorded.into_iter().map(|pass| Mutex::new(Some(pass))).collect();
        let add_pass = |index: usize, gradients: &mut Gradients| {
            let first_game = info.games.start + passes[..index].iter().map(|pass| pass.games).sum::<usize>();
            // Every worker has the gradients of the loss's own parameters, which must count once.
            if first_game == 0 {
                for (parameter, gradient) in &loss.grad_parameters {
                    gradients.add(parameter, gradient)?;
                }
            }
            let kept = recorded.get(index).and_then(|pass| pass.lock().ok()?.take());
            let RecordedPass { recording, embeddings } = match kept {
                Some(pass) => pass,
                None => self.record(&passes[index])?,
            };
            let grad_embeddings = loss.grad_embeddings.narrow(0, first_game, passes[index].games)?;
            recording.backward(&embeddings, &grad_embeddings, gradients)
        };
        accumulator.local_sums(|| Gradients::zeros(self.parameters()), add_pass)
    }
}

impl Task for StyleTask {
    fn parameters(&self) -> &Parameters {
        &self.model.parameters
    }

    fn stage(&self, _: &Batch, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        self.model.network.clone().stage(shards, noise)
    }

    fn forward_backward(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<StepOutput> {
        let StagedBatch { info, passes } = batch;
        let backend = self.backend();
        let plan = self.memory_plan(passes)?;

        let (local_embeddings, recorded) = phase!("forward", self.forward(passes, plan))?;
        let embeddings = phase!("exchange", exchange.all_gather(local_embeddings, info, backend))?;
        let loss = phase!("loss", self.loss(&embeddings, info.players))?;

        let accumulator = GradientAccumulator {
            batch,
            backend,
            max_parallel_passes: plan.max_parallel_passes,
            gpu_team: exchange.gpu_team(),
        };
        let local_sums = phase!("backward", self.backward(&accumulator, recorded, &loss))?;
        let gradients = phase!("reduce", exchange.all_reduce(local_sums, info))?;
        Ok(StepOutput { gradients, metrics: Some(loss.metrics) })
    }

    fn validate(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<BatchMetrics> {
        let embeddings = exchange.all_gather(self.embed(&batch.passes)?, &batch.info, self.backend())?;
        let loss = self.loss(&embeddings, batch.info.players)?;
        BatchMetrics::from_tensor(&loss.metrics, self.backend())
    }

    fn export_tensors(&self, shards: &[Windows], batch: &StagedBatch) -> Result<BTreeMap<String, Array>> {
        let embeddings = self.embed(&batch.passes)?;
        let embeddings = Array { shape: embeddings.dims().into(), values: self.backend().read(&embeddings)? };
        let mut arrays = BTreeMap::from([("embeddings".into(), embeddings)]);
        for (shard, windows) in shards.iter().enumerate() {
            for (name, array) in self.model.inputs(windows)? {
                arrays.insert(format!("shard.{shard}.{name}"), array);
            }
        }
        Ok(arrays)
    }

    fn fit_after_training(
        &self,
        batches: &mut dyn Iterator<Item = Result<Batch>>,
    ) -> Result<BTreeMap<String, Array>> {
        let mut fit = PostTrainingFit::new(&self.model, &self.settings);
        for batch in batches {
            let Batch { info, shards, .. } = batch?;
            fit.add(&shards, info.is_for_calibration)?;
        }
        fit.tensors()
    }
}
