use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use chessprint_config::{ModelInfo, Settings};
use chessprint_games::Windows;
use chessprint_models::ModelContext;
use chessprint_nn::{Optimiser, device::if_out_of_memory};
use chessprint_store::{Array, SavedModel, Seed, StepRecord};
use chessprint_telemetry::{phase, traces};

use crate::{
    exchange::Exchange,
    patience::Patience,
    task::{self, Assets, Batch, Figures, Pass, Staged, StepOutput, Task},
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
    pub fn new(settings: &Settings, assets: Assets<'_>, context: ModelContext) -> Result<Self> {
        let make = || {
            let task = task::open(settings, assets, context)?;
            let optimiser = Optimiser::new(&settings.optimiser, task.parameters())?;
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
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, "the starting state")?;
        let parameters = self.stager.task.parameters();
        parameters.load(&mut arrays)?;
        if step > 0 {
            ensure!(info.step == step, "the starting state is of step {}, and not of step {step}", info.step);
            self.optimiser.load(&mut arrays)?;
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
        let began = Instant::now();
        let step = self.step + 1;
        let advice = if_out_of_memory(LESS_AT_ONCE);
        let validation = self.validate(held_out, exchange).map_err(&advice)?;
        let output = self.stager.task.learn(staged, exchange).map_err(&advice)?;
        let record = phase!("update", self.update(step, &output, staged.share.all_shards, validation))
            .map_err(&advice)?;
        self.step = step;
        Ok(StepRecord { seconds: began.elapsed().as_secs_f32(), ..record })
    }

    /// This is where the host waits for a GPU.
    fn update(
        &mut self,
        step: u64,
        output: &StepOutput,
        shards: usize,
        validation: Option<Figures>,
    ) -> Result<StepRecord> {
        let parameters = self.stager.task.parameters();
        if let Some(validation) = validation {
            self.patience.note(validation.loss, parameters)?;
        }
        let learning_rate = self.settings.learning_rate(step);
        let gradient_norm = self.optimiser.step(&output.gradients, shards, step, learning_rate)?;
        let Figures { loss, accuracy } = output.figures(parameters.backend())?;
        Ok(StepRecord {
            step,
            loss,
            accuracy,
            gradient_norm,
            learning_rate: learning_rate as f32,
            validation_loss: validation.map(|figures| figures.loss),
            validation_accuracy: validation.map(|figures| figures.accuracy),
            ..StepRecord::default()
        })
    }

    /// The mean loss and accuracy of some batches, if there are any.
    fn validate(
        &self,
        batches: impl Iterator<Item = Result<Staged>>,
        exchange: &mut dyn Exchange,
    ) -> Result<Option<Figures>> {
        let mut sum = Figures { loss: 0.0, accuracy: 0.0 };
        let mut count = 0.0;
        for staged in batches {
            let figures = phase!("validate", self.stager.task.assess(&staged?, exchange))?;
            sum.loss += figures.loss;
            sum.accuracy += figures.accuracy;
            count += 1.0;
        }
        Ok((count > 0.0).then_some(Figures { loss: sum.loss / count, accuracy: sum.accuracy / count }))
    }

    /// A copy of the weights, the optimiser's state and the step. Encoded, it is a checkpoint.
    pub fn snapshot(&self) -> Result<SavedModel> {
        let parameters = self.stager.task.parameters();
        let mut arrays = parameters.save()?;
        arrays.append(&mut self.optimiser.save()?);
        arrays.extend(self.patience.save());
        Ok(self.file(arrays))
    }

    /// The finished model.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn finish(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<SavedModel> {
        self.patience.rewind(self.stager.task.parameters())?;
        Ok(self.file(self.stager.task.finish(batches)?))
    }

    fn file(&self, arrays: BTreeMap<String, Array>) -> SavedModel {
        let info = ModelInfo::new(self.settings.task, &self.settings.model, self.step);
        SavedModel { info: ModelInfo { has_stopped_early: self.has_stopped_early(), ..info }, arrays }
    }
}
