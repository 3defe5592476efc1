//! The training loop of one worker in one generation. Rank 0 also uploads the checkpoints and the final model.

use std::{
    ops::{Range, RangeInclusive},
    time::Instant,
};

use anyhow::{Context, Result};
use chessprint_config::Settings;
use chessprint_proto::{
    FITTING_STEP,
    v1::{Phase, PlanRequest, State, StepReport},
};
use chessprint_telemetry::{
    metrics,
    phases::{self, PhaseAverages},
    traces,
};
use tracing::Span;

use super::{
    context::WorkerContext, fetcher::BatchFetcher, loader::BatchLoader, preparation::prepare_run,
    restore::restore_trainer, status::StatusPublisher, uploader::CheckpointUploader,
};
use crate::{
    batch::StagedBatch,
    exchange::{self, Exchange, GrpcExchange},
    generation::Generation,
    trainer::Trainer,
};

/// A checkpoint is taken when this many steps have none, so that their records fit in a message.
const MAX_UNSAVED_STEPS: u64 = 100_000;

pub struct GenerationRunner<'a> {
    pub worker: &'a WorkerContext,
    pub generation: &'a Generation,
    /// The run's settings, with this worker's own `runtime` section.
    pub settings: &'a Settings,
}

/// This worker's batches for the generation's steps.
struct Loaders {
    training: BatchLoader<StagedBatch>,
    validation: BatchLoader<StagedBatch>,
    schedule: ValidationSchedule,
}

/// A step that has its batch.
struct PendingStep {
    step: u64,
    batch: StagedBatch,
    began: Instant,
    /// How long it waited for the batch.
    wait_seconds: f32,
    /// The step of the newest checkpoint when it began.
    saved_step: u64,
}

impl GenerationRunner<'_> {
    /// Runs until the generation ends or nothing is left to do. `kept_trainer` always matches the worker's published state.
    pub fn run(&self, kept_trainer: &mut Option<Trainer>) -> Result<()> {
        let Self { worker, generation, settings } = *self;
        let rank = generation.rank;
        let peers = GrpcExchange::connect(generation, &worker.mailbox, &worker.transport)?;
        let trainer = restore_trainer(worker, generation, settings, &peers, kept_trainer)?;
        let mut uploader = (rank == 0).then(|| CheckpointUploader::new(generation));

        let steps = self.remaining_steps(trainer);
        if generation.coordinator.welcome.needs_preparation && generation.view().phase() == Phase::Training {
            prepare_run(worker, &self.fetcher())?;
        }
        let mut last_step = *steps.end();
        let mut loaders = self.start_loaders(trainer, steps.clone(), peers.shards_of(rank));
        let mut exchange = exchange::for_team(peers, worker.model_context.backend)?;
        let mut phase_times = PhaseAverages::start();
        for step in steps {
            let pending = self.wait_for_batch(&mut loaders.training, step)?;
            let span = tracing::debug_span!("work", step, rank);
            let _span = traces::under(&pending.batch.info.trace, span).entered();

            let record = take_step(trainer, &pending, &mut loaders, &mut *exchange, &worker.status)?;
            self.report(step, record, &mut phase_times);
            // The training has diverged, which the coordinator learns from the report.
            if !record.is_finite() {
                return Ok(());
            }
            // Every worker has taken part in a step, so every worker has the starting state.
            if step == generation.view().step + 1 {
                worker.mailbox.withdraw_state();
            }
            if let Some(uploader) = &mut uploader {
                self.save_if_due(uploader, trainer, &pending)?;
            }
            if trainer.has_stopped_early() {
                last_step = step;
                break;
            }
        }
        match uploader {
            Some(uploader) => self.finish(uploader, trainer, last_step),
            None => Ok(()),
        }
    }

    /// Empty if the generation is only to save, or if early stopping has ended the training.
    fn remaining_steps(&self, trainer: &Trainer) -> RangeInclusive<u64> {
        let view = self.generation.view();
        let keeps_training = view.phase() == Phase::Training && !trainer.has_stopped_early();
        let last_step = if keeps_training { self.settings.train.steps } else { view.step };
        view.step + 1..=last_step
    }

    /// Starts fetching and staging this worker's `shards` of each step, and of each validation.
    fn start_loaders(&self, trainer: &Trainer, steps: RangeInclusive<u64>, shards: Range<usize>) -> Loaders {
        let schedule = ValidationSchedule {
            every: self.settings.validate.every,
            batches: self.settings.validate.batches,
            last_step: *steps.end(),
            has_base_network: !self.settings.model.moves.base.is_empty(),
        };
        let request = PlanRequest {
            generation: self.generation.number(),
            first_shard: shards.start as u32,
            shards: shards.len() as u32,
            ..PlanRequest::default()
        };
        let training_requests = steps.clone().map(move |step| PlanRequest { step, ..request });
        let validation_requests = steps.filter(move |&step| schedule.includes(step)).flat_map(move |step| {
            (0..schedule.batches).map(move |part| PlanRequest { step, part, is_validation: true, ..request })
        });
        let prefetch = self.settings.runtime.prefetch;
        let validation_prefetch = prefetch.min(schedule.batches as usize);
        Loaders {
            training: self.staging_loader(trainer, training_requests, prefetch),
            validation: self.staging_loader(trainer, validation_requests, validation_prefetch),
            schedule,
        }
    }

    fn staging_loader(
        &self,
        trainer: &Trainer,
        requests: impl Iterator<Item = PlanRequest> + 'static,
        prefetch: usize,
    ) -> BatchLoader<StagedBatch> {
        let stager = trainer.stager().clone();
        BatchLoader::start(self.fetcher(), requests, prefetch, move |batch| stager.stage(&batch))
    }

    fn fetcher(&self) -> BatchFetcher {
        let model = &self.settings.model;
        BatchFetcher {
            generation: self.generation.clone(),
            replicas: self.worker.replicas.clone(),
            vector_width: (!model.moves.style.is_empty()).then_some(model.embedding),
        }
    }

    /// Begins a step. It fails if the generation has ended.
    fn wait_for_batch(&self, loader: &mut BatchLoader<StagedBatch>, step: u64) -> Result<PendingStep> {
        let began = Instant::now();
        let saved_step = self.generation.latest_view()?.saved;
        metrics::BATCHES_READY.set(loader.ready() as f64);
        // This phase has no span, because the trace is not known until the batch has come.
        let _waiting = phases::Phase::enter("wait", Span::none());
        let batch =
            loader.next().with_context(|| format!("the coordinator has no plan for step {step}"))??;
        Ok(PendingStep { step, batch, began, wait_seconds: began.elapsed().as_secs_f32(), saved_step })
    }

    /// Tells the coordinator of a step that has been taken.
    fn report(&self, step: u64, record: StepReport, phase_times: &mut PhaseAverages) {
        metrics::WORKER_STEPS_TOTAL.inc();
        let state = State { step, generation: self.generation.number() };
        self.worker.status.add_step(state, record, phase_times);
    }

    /// Starts uploading a checkpoint if the coordinator asks for one, or the step count calls for one.
    fn save_if_due(
        &self,
        uploader: &mut CheckpointUploader<'_>,
        trainer: &Trainer,
        &PendingStep { step, saved_step, .. }: &PendingStep,
    ) -> Result<()> {
        let is_due_by_count = step.is_multiple_of(self.settings.runtime.checkpoint_steps)
            || step.saturating_sub(saved_step) == MAX_UNSAVED_STEPS;
        if uploader.is_due_by_time()? || is_due_by_count {
            uploader.start_checkpoint(trainer, step, self.worker.status.unsaved_records())?;
        }
        Ok(())
    }

    /// Uploads the last checkpoint. Unless the generation is only to save, it then fits and uploads the final model.
    fn finish(&self, mut uploader: CheckpointUploader<'_>, trainer: &Trainer, last_step: u64) -> Result<()> {
        uploader.start_checkpoint(trainer, last_step, self.worker.status.unsaved_records())?;
        if self.generation.view().phase() == Phase::Saving {
            return uploader.flush();
        }
        // The batches of the post-training fitting end at the first empty plan.
        let generation = self.generation.number();
        let requests = (0..).map(move |part| PlanRequest {
            generation,
            step: FITTING_STEP,
            part,
            ..PlanRequest::default()
        });
        let loader = BatchLoader::start(self.fetcher(), requests, self.settings.runtime.prefetch, Ok);
        let mut batches = loader.inspect(|_| self.worker.status.begin_fitting_batch());
        uploader.upload_model(trainer.final_model(&mut batches)?)
    }
}

/// Validates if the schedule says so, and trains on the step's batch.
fn take_step(
    trainer: &mut Trainer,
    pending: &PendingStep,
    loaders: &mut Loaders,
    exchange: &mut dyn Exchange,
    status: &StatusPublisher,
) -> Result<StepReport> {
    let schedule = loaders.schedule;
    let validation_count = if schedule.includes(pending.step) { schedule.batches as usize } else { 0 };
    let validation_batches =
        loaders.validation.by_ref().take(validation_count).inspect(|_| status.begin_batch());
    let record = trainer.step(&pending.batch, validation_batches, exchange)?;
    Ok(StepReport {
        seconds: pending.began.elapsed().as_secs_f32(),
        wait_seconds: pending.wait_seconds,
        ..record.into()
    })
}

/// Which steps begin with a validation.
#[derive(Clone, Copy)]
struct ValidationSchedule {
    /// Steps between validations, or 0 for none.
    every: u64,
    /// Batches in one validation.
    batches: u32,
    last_step: u64,
    /// Whether the run fine-tunes a pretrained network.
    has_base_network: bool,
}

impl ValidationSchedule {
    fn includes(self, step: u64) -> bool {
        if self.every == 0 {
            return false;
        }
        // This measures the base network untuned, so that early stopping can keep it if fine-tuning only hurts.
        let is_baseline = self.has_base_network && step == 1;
        step.is_multiple_of(self.every) || step == self.last_step || is_baseline
    }
}
