//! The first worker's duty of sending checkpoints. Only copying the state holds training up.

use std::time::Instant;

use anyhow::{Result, ensure};
use chessprint_config::Usage;
use chessprint_proto::{
    PayloadKind, chunks,
    v1::{Label, StepReport},
};
use chessprint_store::SavedModel;
use chessprint_telemetry::phase;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::Instrument;

use crate::{
    Trainer,
    term::{Term, stuck},
};

/// Checkpoints taken by the clock may cost at most one part in this many of the time.
const BUDGET: u32 = 50;

pub struct Saver<'a> {
    term: &'a Term,
    under_way: Option<JoinHandle<Result<()>>>,
    /// The newest step that is saved or under way.
    step: u64,
    rests_until: Instant,
}

impl<'a> Saver<'a> {
    pub fn new(term: &'a Term) -> Self {
        Self { term, under_way: None, step: term.view().saved, rests_until: Instant::now() }
    }

    /// Whether the coordinator asks for a checkpoint, and one can be afforded.
    pub fn is_due(&mut self) -> Result<bool> {
        if self.under_way.as_ref().is_some_and(JoinHandle::is_finished) {
            self.flush()?;
        }
        let view = self.term.latest()?.view;
        Ok(view.wants_checkpoint && view.saved >= self.step && Instant::now() >= self.rests_until)
    }

    /// Starts sending the checkpoint of the trainer's `step`, after any that is under way.
    pub fn checkpoint(&mut self, trainer: &Trainer, step: u64, records: Vec<StepReport>) -> Result<()> {
        if step > self.step {
            phase!("checkpoint", self.flush())?;
            let (began, snapshot) = (Instant::now(), phase!("checkpoint", trainer.snapshot())?);
            (self.step, self.rests_until) = (step, began + BUDGET * began.elapsed());
            self.send(snapshot, PayloadKind::Checkpoint, records);
        }
        Ok(())
    }

    pub fn model(&mut self, model: SavedModel) -> Result<()> {
        self.flush()?;
        self.send(model, PayloadKind::Model, Vec::new());
        self.flush()
    }

    /// Waits until what is under way is saved.
    pub fn flush(&mut self) -> Result<()> {
        self.under_way.take().map_or(Ok(()), |upload| self.term.wait(upload)??)
    }

    fn send(&mut self, file: SavedModel, cargo: PayloadKind, records: Vec<StepReport>) {
        let (step, generation) = (file.info.step, self.term.view().generation);
        let (label, mut client) = (
            Label { cargo: cargo.into(), generation, step, records, ..Label::default() },
            self.term.contact.client.clone(),
        );
        let encode = move || {
            let is_finite =
                file.arrays.values().all(|array| array.values.iter().all(|value| value.is_finite()));
            ensure!(
                is_finite,
                Usage(format!(
                    "the weights are not finite after step {step}: lower optimiser.learning_rate. The last checkpoint is intact"
                ))
            );
            file.encode()
        };
        let upload = async move {
            let bytes = spawn_blocking(encode).await??;
            client.upload(chunks(bytes.into(), label)).await.map(drop).map_err(stuck("the coordinator"))
        };
        self.under_way = Some(self.term.network.spawn(upload.instrument(tracing::trace_span!("upload"))));
    }
}
