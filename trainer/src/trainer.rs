//! A training step and the state that it changes. Nothing here knows of the coordinator.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use chessprint_config::{ModelInfo, Settings};
use chessprint_models::ModelContext;
use chessprint_nn::{Optimiser, device::if_out_of_memory};
use chessprint_store::{Array, SavedModel, StepRecord};
use chessprint_telemetry::phase;

use crate::{
    batch::{Batch, StagedBatch},
    early_stopping::EarlyStopping,
    exchange::Exchange,
    stager::{SMALLER_PASSES_ADVICE, Stager},
    tasks::{self, AssetLoader, BatchMetrics, StepOutput, Task},
};

const SMALLER_MODEL_ADVICE: &str =
    "the weights alone do not fit, so choose a smaller --preset or another --device";

/// A task and its optimiser at some step. All of its state is in a [`snapshot`](Self::snapshot).
pub struct Trainer {
    task: Arc<dyn Task>,
    stager: Stager,
    optimiser: Optimiser,
    early_stopping: EarlyStopping,
    settings: Settings,
    /// The steps taken so far.
    step: u64,
}

impl Trainer {
    /// A trainer before its first step, with weights initialised from the seed.
    pub fn new(settings: &Settings, assets: AssetLoader<'_>, context: ModelContext) -> Result<Self> {
        let advise = if_out_of_memory(SMALLER_MODEL_ADVICE);
        let task = tasks::build(settings, assets, context).map_err(&advise)?;
        let optimiser = Optimiser::new(&settings.optimiser, task.parameters()).map_err(&advise)?;
        Ok(Self {
            stager: Stager::new(task.clone(), settings),
            task,
            optimiser,
            early_stopping: EarlyStopping::new(settings.validate.patience),
            settings: settings.clone(),
            step: 0,
        })
    }

    /// What prepares this trainer's batches.
    pub fn stager(&self) -> &Stager {
        &self.stager
    }

    /// Continues from the checkpoint of `step`. At step 0 it loads only the weights, from any model file.
    pub fn restore(&mut self, bytes: &[u8], step: u64) -> Result<()> {
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, "the starting state")?;
        if step == 0 {
            self.add_new_loss_parameters(&mut arrays)?;
        }
        self.task.parameters().load(&mut arrays)?;
        if step > 0 {
            ensure!(info.step == step, "the starting state is of step {}, and not of step {step}", info.step);
            self.optimiser.load(&mut arrays)?;
            self.early_stopping.load(arrays)?;
        }
        self.step = step;
        Ok(())
    }

    /// A model may be fine-tuned with a custom loss that it was not trained with, whose parameters start from the seed.
    fn add_new_loss_parameters(&self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        for (name, array) in self.task.parameters().save()? {
            if name.starts_with("loss.") {
                arrays.entry(name).or_insert(array);
            }
        }
        Ok(())
    }

    /// Whether early stopping has ended the training.
    pub fn has_stopped_early(&self) -> bool {
        self.early_stopping.should_stop()
    }

    /// Validates on any `validation_batches`, and takes the next step. If the exchange fails, nothing has changed.
    pub fn step(
        &mut self,
        batch: &StagedBatch,
        validation_batches: impl Iterator<Item = Result<StagedBatch>>,
        exchange: &mut dyn Exchange,
    ) -> Result<StepRecord> {
        let began = Instant::now();
        let step = self.step + 1;
        let advise = if_out_of_memory(SMALLER_PASSES_ADVICE);

        let validation = self.validate(validation_batches, exchange).map_err(&advise)?;
        let output = self.task.forward_backward(batch, exchange).map_err(&advise)?;
        let record = phase!("update", self.update(step, &output, batch.info.total_shards, validation))
            .map_err(&advise)?;

        self.step = step;
        Ok(StepRecord { seconds: began.elapsed().as_secs_f32(), ..record })
    }

    /// The mean loss and accuracy of some batches, if there are any.
    fn validate(
        &self,
        batches: impl Iterator<Item = Result<StagedBatch>>,
        exchange: &mut dyn Exchange,
    ) -> Result<Option<BatchMetrics>> {
        let mut sum = BatchMetrics { loss: 0.0, accuracy: 0.0 };
        let mut count = 0.0;
        for batch in batches {
            let metrics = phase!("validate", self.task.validate(&batch?, exchange))?;
            sum.loss += metrics.loss;
            sum.accuracy += metrics.accuracy;
            count += 1.0;
        }
        if count == 0.0 {
            return Ok(None);
        }
        Ok(Some(BatchMetrics { loss: sum.loss / count, accuracy: sum.accuracy / count }))
    }

    /// Runs the optimiser. This is where the host waits for a GPU.
    fn update(
        &mut self,
        step: u64,
        output: &StepOutput,
        total_shards: usize,
        validation: Option<BatchMetrics>,
    ) -> Result<StepRecord> {
        let parameters = self.task.parameters();
        if let Some(validation) = validation {
            self.early_stopping.observe(validation.loss, parameters)?;
        }
        let learning_rate = self.settings.learning_rate(step);
        let gradient_norm = self.optimiser.step(&output.gradients, total_shards, step, learning_rate)?;
        let BatchMetrics { loss, accuracy } = output.read_metrics(parameters.backend())?;
        Ok(StepRecord {
            step,
            loss,
            accuracy,
            gradient_norm,
            learning_rate: learning_rate as f32,
            validation_loss: validation.map(|metrics| metrics.loss),
            validation_accuracy: validation.map(|metrics| metrics.accuracy),
            ..StepRecord::default()
        })
    }

    /// A copy of the weights, the optimiser's state and the step. Encoded, it is a checkpoint.
    pub fn snapshot(&self) -> Result<SavedModel> {
        let mut arrays = self.task.parameters().save()?;
        arrays.append(&mut self.optimiser.save()?);
        arrays.append(&mut self.early_stopping.save());
        Ok(self.saved_model(arrays))
    }

    /// Restores any best weights that early stopping kept, and runs the post-training fitting on `batches`.
    #[tracing::instrument(name = "finish", level = "debug", skip_all)]
    pub fn final_model(&self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<SavedModel> {
        self.early_stopping.restore_best_weights(self.task.parameters())?;
        Ok(self.saved_model(self.task.fit_after_training(batches)?))
    }

    fn saved_model(&self, arrays: BTreeMap<String, Array>) -> SavedModel {
        let mut info = ModelInfo::new(self.settings.task, &self.settings.model, self.step);
        info.has_stopped_early = self.has_stopped_early();
        SavedModel { info, arrays }
    }
}
