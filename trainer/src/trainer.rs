use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use candle_core::Tensor;
use chessprint_games::Windows;
use chessprint_models::{Backend, backend::if_out_of_memory};
use chessprint_store::{Array, ModelInfo, Seed, Settings, StepRecord, TensorFile};
use chessprint_telemetry::{phase, traces};

use crate::{
    exchange::Exchange,
    optimiser::Optimiser,
    patience::Patience,
    task::{self, Assets, Batch, Lesson, Pass, Staged, Task},
};

const LESS_AT_ONCE: &str =
    "set runtime.shards_per_pass below this worker's share of batch.shards, or add workers";

/// A task and its optimiser at some step. All of its state is in a [`snapshot`](Self::snapshot).
pub struct Trainer {
    stager: Stager,
    optimiser: Optimiser,
    patience: Patience,
    settings: Settings,
    step: u64,
}

/// Readies batches for a trainer, on any thread.
#[derive(Clone)]
pub struct Stager {
    pub(crate) task: Arc<dyn Task>,
    seed: Seed,
    /// Shards in a pass.
    most: usize,
}

impl Stager {
    pub(crate) fn new(task: Arc<dyn Task>, settings: &Settings) -> Self {
        let most = match (task.parameters().backend().gpu(), settings.runtime.shards_per_pass) {
            (None, _) => 1,
            // A team that is short of workers then needs no more memory than the full one.
            (Some(_), 0) => settings.batch.shards.div_ceil(settings.runtime.workers),
            (Some(_), shards) => shards,
        };
        Self { task, seed: Seed(settings.train.seed).of("noise"), most }
    }

    pub(crate) fn passes<'a>(&self, batch: &'a Batch) -> std::slice::Chunks<'a, Windows> {
        batch.shards.chunks(self.most)
    }

    /// Encodes a batch and uploads it.
    pub fn stage(&self, batch: &Batch) -> Result<Staged> {
        let _span = traces::under(&batch.share.trace, tracing::trace_span!("stage")).entered();
        let share = batch.share.clone();
        let noise: Vec<_> =
            share.shards.clone().map(|shard| self.seed.at(share.step).at(shard as u64)).collect();
        let pass = |(shards, noise): (&[Windows], _)| {
            Ok(Pass {
                games: shards.iter().map(|windows| windows.lengths().len()).sum(),
                moves: shards.iter().map(|windows| windows.turns().len()).sum(),
                forward: self
                    .task
                    .stage(shards, (!share.is_validation).then_some(noise))
                    .map_err(if_out_of_memory(LESS_AT_ONCE))?,
            })
        };
        Ok(Staged {
            passes: self.passes(batch).zip(noise.chunks(self.most)).map(pass).collect::<Result<_>>()?,
            share,
        })
    }
}

impl Trainer {
    /// Before the first step, with weights from the seed.
    pub fn new(settings: &Settings, assets: Assets<'_>, backend: Backend) -> Result<Self> {
        let make = || {
            let task = task::open(settings, assets, backend)?;
            let optimiser = Optimiser::new(&settings.optimiser, task.parameters().all(), backend)?;
            let patience = Patience::new(settings.validate.patience);
            Ok(Self {
                stager: Stager::new(task, settings),
                optimiser,
                patience,
                settings: settings.clone(),
                step: 0,
            })
        };
        make().map_err(if_out_of_memory(
            "the weights alone do not fit, so choose a smaller --preset or another --device",
        ))
    }

    /// For readying its batches.
    pub fn stager(&self) -> &Stager {
        &self.stager
    }

    /// Continues from the checkpoint of `step`. At step 0 it takes only the weights, of any model file.
    pub fn restore(&mut self, bytes: &[u8], step: u64) -> Result<()> {
        let TensorFile { info, mut arrays } = TensorFile::<ModelInfo>::decode(bytes, "the starting state")?;
        let parameters = self.stager.task.parameters();
        parameters.load(&mut arrays)?;
        if step > 0 {
            ensure!(info.step == step, "the starting state is of step {}, and not of step {step}", info.step);
            self.optimiser.load(parameters.all(), &mut arrays)?;
            self.patience.load(arrays)?;
        }
        self.step = step;
        Ok(())
    }

    /// Whether early stopping has ended the training.
    pub fn has_stopped_early(&self) -> bool {
        self.patience.is_spent()
    }

    /// Validates on any `held_out` batches, and takes the next step. If the exchange fails, nothing has changed.
    pub fn step(
        &mut self,
        staged: &Staged,
        held_out: impl Iterator<Item = Result<Staged>>,
        exchange: &mut dyn Exchange,
    ) -> Result<StepRecord> {
        let (began, step, task) = (Instant::now(), self.step + 1, &self.stager.task);
        let (validation_loss, validation_accuracy) = self.validate(held_out, exchange)?.unzip();
        let rate = self.settings.learning_rate(step);
        let mut update = |Lesson { figures, gradients }| {
            let (parameters, shards) = (task.parameters().all(), staged.share.all_shards);
            validation_loss.map_or(Ok(()), |loss| self.patience.note(loss, task.parameters()))?;
            let squared_norm = self.optimiser.step(parameters, &gradients, shards, step, rate)?;
            // The one place where the host waits for a GPU.
            Ok(Tensor::cat(&[figures, squared_norm], 0)?.to_vec1::<f32>()?)
        };
        let figures = task.learn(staged, exchange).and_then(|lesson| phase!("update", update(lesson)));
        let figures = figures.map_err(if_out_of_memory(LESS_AT_ONCE))?;
        self.step = step;
        Ok(StepRecord {
            step,
            loss: figures[0],
            accuracy: figures[1],
            gradient_norm: figures[2].sqrt(),
            learning_rate: rate as f32,
            seconds: began.elapsed().as_secs_f32(),
            validation_loss,
            validation_accuracy,
            ..StepRecord::default()
        })
    }

    /// The mean loss and accuracy of some batches, if there are any.
    fn validate(
        &self,
        batches: impl Iterator<Item = Result<Staged>>,
        exchange: &mut dyn Exchange,
    ) -> Result<Option<(f32, f32)>> {
        let (mut loss, mut accuracy, mut count) = (0.0, 0.0, 0.0);
        for staged in batches {
            let figures = phase!("validate", self.stager.task.assess(&staged?, exchange));
            let figures: Vec<f32> = figures.map_err(if_out_of_memory(LESS_AT_ONCE))?.to_vec1()?;
            (loss, accuracy, count) = (loss + figures[0], accuracy + figures[1], count + 1.0);
        }
        Ok((count > 0.0).then_some((loss / count, accuracy / count)))
    }

    /// A copy of the weights, the optimiser's state and the step. Encoded, it is a checkpoint.
    pub fn snapshot(&self) -> Result<TensorFile<ModelInfo>> {
        let parameters = self.stager.task.parameters();
        let mut arrays = parameters.save()?;
        arrays.append(&mut self.optimiser.save(parameters.all())?);
        arrays.extend(self.patience.save());
        Ok(self.file(arrays))
    }

    /// The finished model.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<TensorFile<ModelInfo>> {
        self.patience.rewind(self.stager.task.parameters())?;
        Ok(self.file(self.stager.task.finish(batches)?))
    }

    fn file(&self, arrays: BTreeMap<String, Array>) -> TensorFile<ModelInfo> {
        let (task, model) = (self.settings.task, self.settings.model.clone());
        TensorFile {
            info: ModelInfo { task, has_stopped_early: self.has_stopped_early(), step: self.step, model },
            arrays,
        }
    }
}
