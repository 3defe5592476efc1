//! Rank 0's uploads of checkpoints and the final model. Training waits only while the state is copied.

use std::time::Instant;

use anyhow::{Result, ensure};
use chessprint_config::Usage;
use chessprint_proto::{
    PayloadKind, chunks,
    v1::{Label, StepReport},
    within,
};
use chessprint_store::SavedModel;
use chessprint_telemetry::phase;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::Instrument;

use crate::{
    generation::{Generation, coordinator_failed},
    trainer::Trainer,
};

/// Timed checkpoints are at least this many times as far apart as a snapshot takes, so they cost at most 2% of the time.
const COOLDOWN_FACTOR: u32 = 50;

pub struct CheckpointUploader<'a> {
    generation: &'a Generation,
    in_flight: Option<JoinHandle<Result<()>>>,
    /// The step of the newest checkpoint that is saved or in flight.
    newest_step: u64,
    cooldown_ends: Instant,
}

impl<'a> CheckpointUploader<'a> {
    pub fn new(generation: &'a Generation) -> Self {
        Self {
            generation,
            in_flight: None,
            newest_step: generation.view().saved,
            cooldown_ends: Instant::now(),
        }
    }

    /// Whether the coordinator's clock asks for a checkpoint, and one can be afforded. It fails if an upload has.
    pub fn is_due_by_time(&mut self) -> Result<bool> {
        if self.in_flight.as_ref().is_some_and(JoinHandle::is_finished) {
            self.flush()?;
        }
        let view = self.generation.latest_view()?;
        let newest_is_saved = view.saved >= self.newest_step;
        Ok(view.wants_checkpoint && newest_is_saved && Instant::now() >= self.cooldown_ends)
    }

    /// Waits for any upload in flight, and starts that of the trainer's `step`, unless it already has a checkpoint.
    pub fn start_checkpoint(&mut self, trainer: &Trainer, step: u64, records: Vec<StepReport>) -> Result<()> {
        if step <= self.newest_step {
            return Ok(());
        }
        phase!("checkpoint", self.flush())?;
        let began = Instant::now();
        let snapshot = phase!("checkpoint", trainer.snapshot())?;
        self.newest_step = step;
        self.cooldown_ends = began + COOLDOWN_FACTOR * began.elapsed();
        self.start_upload(snapshot, PayloadKind::Checkpoint, records);
        Ok(())
    }

    /// Uploads the final model, and waits until it is saved.
    pub fn upload_model(&mut self, model: SavedModel) -> Result<()> {
        self.flush()?;
        self.start_upload(model, PayloadKind::Model, Vec::new());
        self.flush()
    }

    /// Waits until any upload in flight is saved.
    pub fn flush(&mut self) -> Result<()> {
        let Some(upload) = self.in_flight.take() else { return Ok(()) };
        self.generation.block_on(upload)??
    }

    fn start_upload(&mut self, model: SavedModel, kind: PayloadKind, records: Vec<StepReport>) {
        let label = Label {
            cargo: kind.into(),
            generation: self.generation.number(),
            step: model.info.step,
            records,
            ..Label::default()
        };
        let mut client = self.generation.coordinator_client();
        let deadlines = self.generation.deadlines;
        let upload = async move {
            let bytes = spawn_blocking(move || encode_if_finite(&model)).await??;
            let deadline = deadlines.storing(bytes.len());
            within(deadline, client.upload(chunks(bytes.into(), label))).await.map_err(coordinator_failed)?;
            Ok(())
        };
        self.in_flight = Some(self.generation.tokio.spawn(upload.instrument(tracing::trace_span!("upload"))));
    }
}

/// Refuses weights that have diverged, so that they never replace a good checkpoint.
fn encode_if_finite(model: &SavedModel) -> Result<Vec<u8>> {
    let step = model.info.step;
    let is_finite = model.arrays.values().all(|array| array.values.iter().all(|value| value.is_finite()));
    ensure!(
        is_finite,
        Usage(format!(
            "the weights are not finite after step {step}: lower optimiser.learning_rate. The last checkpoint is intact"
        ))
    );
    model.encode()
}
