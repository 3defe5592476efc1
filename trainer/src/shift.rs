//! A team member's work in one generation: take up the state, step, and if it is the first, save and finish.

use std::{ops::Range, time::Instant};

use anyhow::{Context, Result, ensure};
use chessprint_config::Settings;
use chessprint_proto::{
    assemble,
    v1::{self, Activity, Phase, PlanRequest, State, StepReport},
};
use chessprint_store::{Asset, file};
use chessprint_telemetry::{
    metrics,
    phases::{self, Recent},
    traces,
};
use tracing::Span;

use crate::{
    Staged, Trainer,
    exchange::Mesh,
    feed::Feed,
    link::Standing,
    saver::Saver,
    term::{Term, stuck},
    worker::Member,
};

/// A checkpoint is taken when this many steps have none, so that their records fit in a message.
const MAX_UNSAVED: u64 = 100_000;

pub struct Shift<'a> {
    pub term: &'a Term,
    /// The run's, with this worker's own way of computing.
    pub settings: &'a Settings,
    pub member: &'a Member,
}

impl Shift<'_> {
    /// Until the generation is over or nothing is left to do. `held` always matches the state in `standing`.
    pub fn work(&self, held: &mut Option<Trainer>) -> Result<()> {
        let (view, mesh) =
            (self.term.view(), Mesh::new(self.term, &self.member.mailbox, &self.member.transport)?);
        let trainer = self.take_up(held, &mesh)?;
        let mut saver = (self.term.rank == 0).then(|| Saver::new(self.term));
        let records = || self.member.standing.borrow().records.clone();
        let goes_on = view.phase() == Phase::Training && !trainer.has_stopped_early();
        let mut last = if goes_on { self.settings.train.steps } else { view.step };

        let (steps, every, shards) =
            (view.step + 1..=last, self.settings.validate.every, mesh.shards_of(self.term.rank));
        // The first step's is of the base as it came, which early stopping keeps if tuning only hurts.
        let has_base = !self.settings.model.moves.base.is_empty();
        let validates = move |step: &u64| {
            every > 0 && (step.is_multiple_of(every) || *step == last || (has_base && *step == 1))
        };
        let mut batches = self.feed(trainer, steps.clone().map(|step| (step, 0)), &shards, false);
        let parts = self.settings.validate.batches;
        let held_out =
            steps.clone().filter(validates).flat_map(move |step| (0..parts).map(move |part| (step, part)));
        let mut held_out = self.feed(trainer, held_out, &shards, true);
        let (mut exchange, mut recent) = (mesh.into_exchange(self.member.context.backend)?, Recent::start());
        for step in steps {
            let (began, saved) = (Instant::now(), self.term.latest()?.view.saved);
            metrics::BATCHES_READY.set(batches.ready() as f64);
            // The trace is not known until the batch has come.
            let waiting = phases::Phase::enter("wait", Span::none());
            let batch =
                batches.next().with_context(|| format!("the coordinator has no plan for step {step}"))??;
            let wait_seconds = began.elapsed().as_secs_f32();
            drop(waiting);

            let _span =
                traces::under(&batch.share.trace, tracing::debug_span!("work", step, rank = self.term.rank))
                    .entered();
            let validation = held_out.by_ref().take(if validates(&step) { parts as usize } else { 0 });
            let record = trainer.step(&batch, validation, &mut *exchange)?;
            let record = StepReport { seconds: began.elapsed().as_secs_f32(), wait_seconds, ..record.into() };
            metrics::WORKER_STEPS_TOTAL.inc();
            self.member.standing.send_modify(|Standing { status, records }| {
                (status.state, status.phases) =
                    (Some(State { step, generation: view.generation }), recent.step().collect());
                records.push(record);
            });
            if !record.is_finite() {
                return Ok(());
            }
            // Everyone has taken part in a step, so everyone has the state.
            if step == view.step + 1 {
                self.member.mailbox.offer_state(None);
            }
            let is_round = step.is_multiple_of(self.settings.runtime.checkpoint_steps)
                || step.saturating_sub(saved) == MAX_UNSAVED;
            if let Some(saver) = &mut saver
                && (saver.is_due()? || is_round)
            {
                saver.checkpoint(trainer, step, records())?;
            }
            if trainer.has_stopped_early() {
                last = step;
                break;
            }
        }

        let Some(mut saver) = saver else { return Ok(()) };
        saver.checkpoint(trainer, last, records())?;
        if view.phase() == Phase::Saving {
            return saver.flush();
        }
        let generation = view.generation;
        let parts = (0..).map(move |part| PlanRequest { generation, part, ..PlanRequest::default() });
        let mut batches =
            Feed::start(self.term, &self.member.transport, parts, self.settings.runtime.prefetch, Ok);
        saver.model(trainer.finish(&mut batches)?)
    }

    /// This worker's shards of some steps, or of parts of the validation at those steps.
    fn feed(
        &self,
        trainer: &Trainer,
        steps: impl Iterator<Item = (u64, u32)> + 'static,
        shards: &Range<usize>,
        is_validation: bool,
    ) -> Feed<Staged> {
        let (generation, first_shard, shards) =
            (self.term.view().generation, shards.start as u32, shards.len() as u32);
        let requests = steps.map(move |(step, part)| PlanRequest {
            generation,
            step,
            part,
            first_shard,
            shards,
            is_validation,
        });
        let (stager, most) = (trainer.stager().clone(), self.settings.runtime.prefetch);
        let prefetch = if is_validation { most.min(self.settings.validate.batches as usize) } else { most };
        Feed::start(self.term, &self.member.transport, requests, prefetch, move |batch| stager.stage(&batch))
    }

    /// Brings the trainer to the generation's first state, and offers that to those who lack it.
    fn take_up<'t>(&self, held: &'t mut Option<Trainer>, mesh: &Mesh<'_>) -> Result<&'t mut Trainer> {
        let (view, rank) = (self.term.view(), self.term.rank);
        let holders: Vec<_> = (0..view.team.len()).filter(|&rank| view.team[rank].has_state).collect();
        let source = |rank: usize| holders.get(rank % holders.len().max(1)).copied();
        if !view.team[rank].has_state {
            self.member.forget(held);
            let mut trainer = Trainer::new(self.settings, &|asset| self.asset(asset), self.member.context)?;
            let bytes = source(rank).map_or_else(|| self.download(), |source| mesh.fetch_state(source))?;
            if !bytes.is_empty() || view.step > 0 {
                trainer.restore(&bytes, view.step)?;
            }
            *held = Some(trainer);
        }
        let trainer =
            held.as_mut().context("the coordinator counts on a state that this worker does not hold")?;
        self.member.standing.send_modify(|Standing { status, .. }| {
            status.state = Some(State { step: view.step, generation: view.generation });
            (status.generation, status.activity) = (view.generation, Activity::Working.into());
            status.phases.clear();
        });
        if (0..view.team.len()).any(|other| !view.team[other].has_state && source(other) == Some(rank)) {
            self.member.mailbox.offer_state(Some(trainer.snapshot()?.encode()?.into()));
        }
        Ok(trainer)
    }

    fn asset(&self, asset: Asset) -> Result<Vec<u8>> {
        let (mut client, listed) = (self.term.contact.client.clone(), &self.term.contact.welcome.assets);
        let wanted = listed.iter().find(|listed| listed.name == asset.name());
        let wanted = wanted.with_context(|| format!("the coordinator has no {}", asset.name()))?;
        let download =
            async { assemble(client.download_asset(wanted.clone()).await?.into_inner(), |_| Ok(())).await };
        let (_, bytes) = self.term.wait(download)?.map_err(stuck("the coordinator"))?;
        ensure!(file::checksum(&bytes) == wanted.checksum, "the run's {} is damaged", asset.name());
        Ok(bytes)
    }

    fn download(&self) -> Result<Vec<u8>> {
        let (mut client, number) = (self.term.contact.client.clone(), self.term.view().generation);
        let download = async {
            assemble(client.download(v1::Generation { number }).await?.into_inner(), |_| Ok(())).await
        };
        Ok(self.term.wait(download)?.map_err(stuck("the coordinator"))?.1)
    }
}
