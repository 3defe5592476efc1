//! A worker's life: halt for each gathering, work each generation that it is in, and leave.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use candle_core::DeviceLocation;
use chessprint_config::{Runtime, Settings};
use chessprint_models::ModelContext;
use chessprint_nn::Backend;
use chessprint_proto::{
    CoordinatorAddress, CoordinatorConnector, HttpRoutes, MAX_MESSAGE, Transport,
    v1::{self, Activity, Phase, worker_server::WorkerServer},
};
use chessprint_store::host_name;
use chessprint_telemetry::counted;
use tokio::{net::TcpListener, runtime::Handle, sync::watch};

use crate::{
    Trainer,
    exchange::Mailbox,
    link::{Contact, Link, Standing},
    shift::Shift,
    term::{Over, Stuck, Term},
};

/// A failed call most often means a death, which the coordinator is given this long to see for itself.
const GRACE: Duration = Duration::from_secs(1);

/// Ends the process.
pub type Escape = Arc<dyn Fn() + Send + Sync>;

/// One worker, not yet at work.
pub struct Worker {
    /// What the coordinator calls it.
    pub name: String,
    /// Moves messages. The computing is done on the calling thread and rayon's.
    pub network: Handle,
    /// Where the coordinator is.
    pub coordinator: CoordinatorAddress,
    /// How to connect and listen.
    pub transport: Transport,
    /// For the other workers.
    pub listener: TcpListener,
    /// By which they reach it.
    pub address: String,
    /// Where it computes, and any network of this program's own.
    pub context: ModelContext,
    /// How. The number of workers and when checkpoints are taken are the coordinator's choices.
    pub runtime: Runtime,
    /// Ends the process from another thread, when a call to NCCL will never return. Without it NCCL is not used.
    pub escape: Option<Escape>,
}

/// Why a worker's work ended, short of its own failure.
pub enum WorkerExit {
    /// The model is written.
    Finished,
    /// The run failed, for this reason.
    RunFailed(String),
    /// It was asked to leave, or its NCCL team changed.
    Left,
}

/// What the coordinator calls the worker that has this process id on this host.
pub fn worker_name(process: u32) -> String {
    format!("{}/{process}", host_name())
}

impl Worker {
    /// Works until the run ends. Once `stop` resolves, it leaves as soon as nothing would be lost. Once `abort`
    /// does, it leaves after the step that it is in.
    pub fn work(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
        abort: impl Future<Output = ()> + Send + 'static,
    ) -> Result<WorkerExit> {
        let Self { network, coordinator, transport, listener, address, context, runtime, escape, name } =
            self;
        let (mailbox, standing) = (Arc::new(Mailbox::default()), watch::Sender::new(Standing::default()));
        let service = WorkerServer::from_arc(mailbox.clone()).max_decoding_message_size(MAX_MESSAGE);
        network.spawn(transport.clone().serve(service, HttpRoutes::new(), listener, std::future::pending()));
        let leaver = standing.clone();
        network.spawn(async move {
            stop.await;
            leaver.send_modify(|standing| standing.status.is_leaving = true);
        });
        let ((sender, contacts), dialler) =
            (watch::channel(None), CoordinatorConnector::new(transport.clone(), coordinator));
        let link = Link {
            dialler,
            introduction: introduce(name, address, context.backend, escape.is_some()),
            standing: standing.clone(),
            contacts: sender,
        };
        let link = network.spawn(async move {
            let contacts = link.contacts.clone();
            let last_view = tokio::select! {
                last_view = link.keep() => last_view,
                () = abort => Ok(None),
            };
            // This ends the generation, so that nothing waits on the network any longer.
            contacts.send_replace(None);
            last_view
        });

        Member { network: network.clone(), transport, context, runtime, escape, mailbox, standing, contacts }
            .follow()?;
        Ok(match network.block_on(link)?? {
            Some(last) if last.phase() == Phase::Finished => WorkerExit::Finished,
            Some(last) => WorkerExit::RunFailed(last.reason.clone()),
            None => WorkerExit::Left,
        })
    }
}

fn introduce(name: String, address: String, backend: Backend, can_escape: bool) -> v1::Introduction {
    let device = match backend.device().location() {
        DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}, {}", backend.real().as_str()),
        _ => format!("cpu, {}", counted(rayon::current_num_threads(), "thread")),
    };
    let has_nccl = cfg!(feature = "nccl") && backend.gpu().is_some() && can_escape;
    v1::Introduction { name, address, has_nccl, device }
}

/// A worker whose link to the coordinator is running.
pub(crate) struct Member {
    network: Handle,
    pub transport: Transport,
    pub context: ModelContext,
    runtime: Runtime,
    escape: Option<Escape>,
    pub mailbox: Arc<Mailbox>,
    pub standing: watch::Sender<Standing>,
    contacts: watch::Receiver<Option<Contact>>,
}

impl Member {
    /// Does what each view asks of it, until the link ends.
    fn follow(mut self) -> Result<()> {
        let (mut trainer, mut last, mut has_used_nccl) = (None, None::<Contact>, false);
        while let Some(contact) = self.network.block_on(next_term(&mut self.contacts, last.as_ref())) {
            if last.replace(contact.clone()).is_some_and(|last| last.welcome.run != contact.welcome.run) {
                self.forget(&mut trainer);
            }
            let Contact { view, welcome, .. } = &contact;
            if view.phase() == Phase::Gathering {
                self.mailbox.open_for(view.generation);
                self.standing.send_modify(|standing| standing.status.is_leaving |= has_used_nccl);
                self.tell(view.generation, Activity::Halted, String::new());
            } else if let Some(rank) = view.team.iter().position(|member| member.id == welcome.you) {
                has_used_nccl |= view.uses_nccl;
                self.serve(
                    &Term { network: self.network.clone(), contact, rank, contacts: self.contacts.clone() },
                    &mut trainer,
                )?;
            }
        }
        Ok(())
    }

    /// Fails only with what no new generation could cure.
    fn serve(&self, term: &Term, trainer: &mut Option<Trainer>) -> Result<()> {
        let mut settings = Settings::from_toml(&term.contact.welcome.settings)?;
        let Runtime { checkpoint_steps, workers, .. } = settings.runtime;
        settings.runtime = Runtime { checkpoint_steps, workers, ..self.runtime.clone() };
        let escape = self.escape.clone().filter(|_| term.view().uses_nccl);
        let watchdog = escape
            .map(|escape| self.network.spawn(escape_if_hung(term.clone(), self.transport.timeout, escape)));
        let outcome = Shift { member: self, term, settings: &settings }.work(trainer);
        watchdog.inspect(|watchdog| watchdog.abort());
        match outcome {
            Err(error) if error.is::<Stuck>() && term.outlasts(GRACE) => {
                tracing::warn!("cannot go on: {error}");
                self.tell(term.view().generation, Activity::Stuck, error.to_string());
                Ok(())
            }
            Err(error) if error.is::<Stuck>() || error.is::<Over>() => Ok(()),
            outcome => outcome,
        }
    }

    fn tell(&self, generation: u64, activity: Activity, fault: String) {
        self.standing.send_modify(|Standing { status, .. }| {
            (status.generation, status.activity, status.fault) = (generation, activity.into(), fault);
        });
    }

    /// Drops the state that it holds.
    pub fn forget(&self, trainer: &mut Option<Trainer>) {
        *trainer = None;
        self.standing.send_modify(|standing| (standing.status.state, standing.records) = (None, Vec::new()));
    }
}

/// The first contact that is of another generation or phase than `last`. `None` once the link has ended.
async fn next_term(
    contacts: &mut watch::Receiver<Option<Contact>>,
    last: Option<&Contact>,
) -> Option<Contact> {
    let is_new = |contact: &Contact| last.is_none_or(|last| !last.is_same_term(contact));
    contacts.wait_for(|contact| contact.as_ref().is_some_and(is_new)).await.ok()?.clone()
}

/// A call to NCCL cannot be interrupted, and never returns if a peer has left.
async fn escape_if_hung(term: Term, timeout: Duration, escape: Escape) {
    term.over().await;
    tokio::time::sleep(timeout).await;
    tracing::warn!("NCCL is waiting for a worker that has left");
    escape();
}
