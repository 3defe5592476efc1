//! A worker's life: halt for each gathering, work each generation that it is in, and leave.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_models::Backend;
use chessprint_proto::{
    Dialler, MAX_MESSAGE, Meeting, Pages, Wire,
    v1::{self, Activity, Phase, worker_server::WorkerServer},
};
use chessprint_store::{Settings, host_name, settings::Runtime};
use tokio::{net::TcpListener, runtime::Handle, sync::watch};

use crate::{
    exchange::Mailbox,
    link::{Contact, Link, Standing},
    shift::Shift,
    term::{Over, Stuck, Term},
};

/// `EX_TEMPFAIL`, the exit status which means that the same command should be given again.
pub const RUN_AGAIN: u8 = 75;
/// A failed call most often means a death, which the coordinator is given this long to see for itself.
const GRACE: Duration = Duration::from_secs(1);

/// One worker, not yet at work.
pub struct Worker {
    /// Moves messages. The computing is done on the calling thread and rayon's.
    pub network: Handle,
    /// Where the coordinator is.
    pub coordinator: Meeting,
    /// How to connect and listen.
    pub wire: Wire,
    /// For the other workers.
    pub listener: TcpListener,
    /// By which they reach it.
    pub address: String,
    /// Where it computes.
    pub backend: Backend,
    /// How. The number of workers and when checkpoints are taken are the coordinator's choices.
    pub runtime: Runtime,
}

/// Why a worker's work ended, short of its own failure.
pub enum Departure {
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
    /// Works until the run ends. Once `stop` resolves, it leaves as soon as nothing would be lost.
    pub fn work(self, stop: impl Future<Output = ()> + Send + 'static) -> Result<Departure> {
        let Self { network, coordinator, wire, listener, address, backend, runtime } = self;
        let (mailbox, standing) = (Arc::new(Mailbox::default()), watch::Sender::new(Standing::default()));
        let service = WorkerServer::from_arc(mailbox.clone()).max_decoding_message_size(MAX_MESSAGE);
        network.spawn(wire.clone().serve(service, Pages::new(), listener, std::future::pending()));
        let (leaver, (sender, mut contacts)) = (standing.clone(), watch::channel(None));
        network.spawn(async move {
            stop.await;
            leaver.send_modify(|standing| standing.status.is_leaving = true);
        });
        let device = match backend.device().location() {
            candle_core::DeviceLocation::Cuda { gpu_id } => {
                format!("cuda:{gpu_id}, {}", backend.real().as_str())
            }
            _ => format!("cpu, {}", chessprint_telemetry::counted(rayon::current_num_threads(), "thread")),
        };
        let has_nccl = cfg!(feature = "nccl") && backend.gpu().is_some();
        let introduction =
            v1::Introduction { name: worker_name(std::process::id()), address, has_nccl, device };
        let link = Link {
            dialler: Dialler::new(wire.clone(), coordinator),
            introduction,
            standing: standing.clone(),
            contacts: sender,
        };
        let link = network.spawn(link.keep());

        let (mut trainer, mut last, mut has_used_nccl) = (None, None::<Contact>, false);
        while let Some(contact) = network.block_on(next_term(&mut contacts, last.as_ref())) {
            if last.replace(contact.clone()).is_some_and(|last| last.welcome.run != contact.welcome.run) {
                trainer = None;
                standing
                    .send_modify(|standing| (standing.status.state, standing.records) = (None, Vec::new()));
            }
            let (generation, rank) = (
                contact.view.generation,
                contact.view.team.iter().position(|member| member.id == contact.welcome.you),
            );
            let tell = |activity: Activity, fault: String| {
                standing.send_modify(|Standing { status, .. }| {
                    (status.generation, status.activity, status.fault) = (generation, activity.into(), fault)
                });
            };
            if contact.view.phase() == Phase::Gathering {
                mailbox.open_for(generation);
                standing.send_modify(|standing| standing.status.is_leaving |= has_used_nccl);
                tell(Activity::Halted, String::new());
            }
            let Some(rank) = rank else { continue };
            let mut settings = Settings::from_toml(&contact.welcome.settings)?;
            let Runtime { checkpoint_steps, workers, .. } = settings.runtime;
            settings.runtime = Runtime { checkpoint_steps, workers, ..runtime.clone() };
            let term = Term { network: network.clone(), contact, rank, contacts: contacts.clone() };
            let watchdog =
                term.view().uses_nccl.then(|| network.spawn(exit_if_hung(term.clone(), wire.timeout)));
            match (Shift {
                term: &term,
                settings: &settings,
                backend,
                wire: &wire,
                mailbox: &mailbox,
                standing: &standing,
            })
            .work(&mut trainer)
            {
                Err(error) if error.is::<Stuck>() && term.outlasts(GRACE) => {
                    tracing::warn!("cannot go on: {error}");
                    tell(Activity::Stuck, error.to_string());
                }
                Err(error) if !(error.is::<Stuck>() || error.is::<Over>()) => return Err(error),
                _ => {}
            }
            has_used_nccl |= watchdog.map(|watchdog| watchdog.abort()).is_some();
        }
        Ok(match network.block_on(link)?? {
            Some(last) if last.phase() == Phase::Finished => Departure::Finished,
            Some(last) => Departure::RunFailed(last.reason.clone()),
            None => Departure::Left,
        })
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
async fn exit_if_hung(term: Term, timeout: Duration) {
    term.over().await;
    tokio::time::sleep(timeout).await;
    tracing::warn!("NCCL is waiting for a worker that has left, so this one exits to be started again");
    exit_at_once();
}

/// Exits with [`RUN_AGAIN`], without the exit handlers of GPU libraries, which may wait for a kernel that never ends.
#[allow(unsafe_code)]
pub fn exit_at_once() -> ! {
    // SAFETY: it takes only a number, and does not return.
    unsafe { libc::_exit(RUN_AGAIN.into()) }
}
