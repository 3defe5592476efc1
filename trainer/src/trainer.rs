use std::{collections::BTreeMap, time::Instant};

use anyhow::Result;
use candle_core::Device;
use chessprint_models::Kernels;
use chessprint_store::{Array, ModelInfo, Seed, Settings, StepRecord, TensorFile};

use crate::{
    optimiser::Optimiser,
    style::Style,
    task::{Batch, Task},
};

/// A task and its optimiser at some step. All of its state is in a [`checkpoint`](Self::checkpoint).
pub struct Trainer {
    task: Box<dyn Task>,
    optimiser: Optimiser,
    settings: Settings,
    step: u64,
}

impl Trainer {
    /// Before the first step, with weights from the seed.
    pub fn new(settings: &Settings, device: &Device, kernels: Kernels) -> Result<Self> {
        let task = Box::new(Style::new(settings, device, kernels)?);
        let optimiser = Optimiser::new(&settings.optimiser, task.parameters().all(), kernels)?;
        Ok(Self { task, optimiser, settings: settings.clone(), step: 0 })
    }

    /// Continues from the checkpoint of `step`. At step 0 it takes only the weights, of any model file.
    pub fn restore(&mut self, bytes: &[u8], step: u64) -> Result<()> {
        let mut arrays = TensorFile::<ModelInfo>::decode(bytes, "the starting state")?.arrays;
        self.task.parameters().load(&mut arrays)?;
        if step > 0 {
            self.optimiser.load(self.task.parameters().all(), &mut arrays)?;
        }
        self.step = step;
        Ok(())
    }

    /// Takes the next step.
    pub fn step(&mut self, batch: &Batch) -> Result<StepRecord> {
        let (began, step) = (Instant::now(), self.step + 1);
        let lesson = self.task.learn(batch, Seed(self.settings.train.seed).of("noise").at(step))?;
        let rate = self.settings.learning_rate(step);
        let update = || self.optimiser.step(self.task.parameters().all(), &lesson.gradients, step, rate);
        let norm = tracing::trace_span!("update").in_scope(update)?;
        self.step = step;
        Ok(StepRecord {
            step,
            loss: lesson.loss,
            accuracy: lesson.accuracy,
            gradient_norm: norm as f32,
            learning_rate: rate as f32,
            seconds: began.elapsed().as_secs_f32(),
            wait_seconds: 0.0,
        })
    }

    /// The weights, the optimiser's state and the step, as a file.
    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        let mut arrays = self.task.parameters().save()?;
        arrays.append(&mut self.optimiser.save(self.task.parameters().all())?);
        self.encode(arrays)
    }

    /// The finished model, as a file.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn finish(mut self, batches: &mut dyn Iterator<Item = Result<Batch>>) -> Result<Vec<u8>> {
        let arrays = self.task.finish(batches)?;
        self.encode(arrays)
    }

    fn encode(&self, arrays: BTreeMap<String, Array>) -> Result<Vec<u8>> {
        TensorFile { info: ModelInfo { step: self.step, model: self.settings.model.clone() }, arrays }
            .encode()
    }
}
