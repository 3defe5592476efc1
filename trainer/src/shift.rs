//! A team member's work in one generation: take up the state, step, and if it is the first, save and finish.

use std::time::Instant;

use anyhow::{Context, Result};
use chessprint_models::Backend;
use chessprint_proto::{
    Wire, assemble,
    v1::{self, Activity, Phase, PlanRequest, State, StepReport},
};
use chessprint_store::{Settings, StepRecord};
use tokio::sync::watch;

use crate::{
    Trainer,
    exchange::{Mailbox, Mesh},
    feed::Feed,
    link::Standing,
    saver::Saver,
    term::{Term, stuck},
};

/// A checkpoint is taken when this many steps have none, so that their records fit in a message.
const MAX_UNSAVED: u64 = 100_000;

pub struct Shift<'a> {
    pub term: &'a Term,
    /// The run's, with this worker's own way of computing.
    pub settings: &'a Settings,
    pub backend: Backend,
    pub wire: &'a Wire,
    pub mailbox: &'a Mailbox,
    pub standing: &'a watch::Sender<Standing>,
}

impl Shift<'_> {
    /// Until the generation is over or nothing is left to do. `held` always matches the state in `standing`.
    pub fn work(&self, held: &mut Option<Trainer>) -> Result<()> {
        let (view, mesh) = (self.term.view(), Mesh::new(self.term, self.mailbox, self.wire)?);
        let trainer = self.take_up(held, &mesh)?;
        let mut saver = (self.term.rank == 0).then(|| Saver::new(self.term));
        let records = || self.standing.borrow().records.clone();
        let last = if view.phase() == Phase::Training { self.settings.train.steps } else { view.step };

        let (shards, stager, generation) =
            (mesh.shards_of(self.term.rank), trainer.stager().clone(), view.generation);
        let (first_shard, shards) = (shards.start as u32, shards.len() as u32);
        let requests = (view.step + 1..=last).map(move |step| PlanRequest {
            generation,
            step,
            part: 0,
            first_shard,
            shards,
        });
        let mut batches =
            Feed::start(self.term, self.wire, requests, self.settings.runtime.prefetch, move |batch| {
                stager.stage(&batch)
            });
        let mut exchange = mesh.into_exchange(self.backend.device())?;
        for step in view.step + 1..=last {
            let _span = tracing::debug_span!("step", step).entered();
            let (began, saved) = (Instant::now(), self.term.latest()?.view.saved);
            let batch =
                batches.next().with_context(|| format!("the coordinator has no plan for step {step}"))??;
            let wait_seconds = began.elapsed().as_secs_f32();
            let record = trainer.step(&batch, &mut *exchange)?;
            let record = StepReport::from(StepRecord {
                seconds: record.seconds + wait_seconds,
                wait_seconds,
                ..record
            });
            self.standing.send_modify(|standing| {
                standing.status.state = Some(State { step, generation });
                standing.records.push(record);
            });
            if !record.is_finite() {
                return Ok(());
            }
            // Everyone has taken part in a step, so everyone has the state.
            if step == view.step + 1 {
                self.mailbox.offer_state(None);
            }
            let is_round = step.is_multiple_of(self.settings.runtime.checkpoint_steps)
                || step.saturating_sub(saved) == MAX_UNSAVED;
            if let Some(saver) = &mut saver
                && (saver.is_due()? || is_round)
            {
                saver.checkpoint(trainer, step, records())?;
            }
        }

        let Some(mut saver) = saver else { return Ok(()) };
        saver.checkpoint(trainer, last, records())?;
        if view.phase() == Phase::Saving {
            return saver.flush();
        }
        let parts = (0..).map(move |part| PlanRequest { generation, part, ..PlanRequest::default() });
        saver.model(trainer.finish(&mut Feed::start(
            self.term,
            self.wire,
            parts,
            self.settings.runtime.prefetch,
            Ok,
        ))?)
    }

    /// Brings the trainer to the generation's first state, and offers that to those who lack it.
    fn take_up<'t>(&self, held: &'t mut Option<Trainer>, mesh: &Mesh<'_>) -> Result<&'t mut Trainer> {
        let (view, rank) = (self.term.view(), self.term.rank);
        let holders: Vec<_> = (0..view.team.len()).filter(|&rank| view.team[rank].has_state).collect();
        let source = |rank: usize| holders.get(rank % holders.len().max(1)).copied();
        if !view.team[rank].has_state {
            *held = None;
            self.standing
                .send_modify(|standing| (standing.status.state, standing.records) = (None, Vec::new()));
            let mut trainer = Trainer::new(self.settings, self.backend)?;
            let bytes = source(rank).map_or_else(|| self.download(), |source| mesh.fetch_state(source))?;
            if !bytes.is_empty() || view.step > 0 {
                trainer.restore(&bytes, view.step)?;
            }
            *held = Some(trainer);
        }
        let trainer =
            held.as_mut().context("the coordinator counts on a state that this worker does not hold")?;
        self.standing.send_modify(|Standing { status, .. }| {
            status.state = Some(State { step: view.step, generation: view.generation });
            (status.generation, status.activity) = (view.generation, Activity::Working.into());
        });
        if (0..view.team.len()).any(|other| !view.team[other].has_state && source(other) == Some(rank)) {
            self.mailbox.offer_state(Some(trainer.snapshot()?.encode()?.into()));
        }
        Ok(trainer)
    }

    fn download(&self) -> Result<Vec<u8>> {
        let (mut client, number) = (self.term.contact.client.clone(), self.term.view().generation);
        let download = async {
            assemble(client.download(v1::Generation { number }).await?.into_inner(), |_| Ok(())).await
        };
        Ok(self.term.wait(download)?.map_err(stuck("the coordinator"))?.1)
    }
}
