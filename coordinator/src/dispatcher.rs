//! Shares the state machine between tasks, carries out its effects, and publishes its view.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, PoisonError, mpsc},
};

use chessprint_proto::v1::{RunStatus, View};
use chessprint_store::LeaseLost;
use tokio::sync::{broadcast, oneshot, watch};

use crate::{
    machine::{Effect, StateMachine},
    status::StatusTracker,
    write_request::WriteRequest,
};

/// How many names of silent workers an observer may leave unread.
const SILENT_WORKERS_QUEUED: usize = 1024;

/// Its channels fail only when nobody is left to receive, so it ignores their errors.
pub struct Dispatcher {
    state: Mutex<RunState>,
    views: watch::Sender<View>,
    writer: mpsc::Sender<WriteRequest>,
    silent_workers: broadcast::Sender<String>,
}

/// All that changes under the dispatcher's lock.
pub struct RunState {
    pub machine: StateMachine,
    pub tracker: StatusTracker,
    /// By worker id. Dropping one ends that worker's stream.
    pub streams: HashMap<u64, oneshot::Sender<()>>,
    /// These go to the writer after the machine's effects.
    pub write_requests: Vec<WriteRequest>,
}

impl Dispatcher {
    pub fn new(machine: StateMachine, tracker: StatusTracker, writer: mpsc::Sender<WriteRequest>) -> Self {
        Self {
            views: watch::Sender::new(machine.view.clone()),
            silent_workers: broadcast::Sender::new(SILENT_WORKERS_QUEUED),
            state: Mutex::new(RunState {
                machine,
                tracker,
                streams: HashMap::new(),
                write_requests: Vec::new(),
            }),
            writer,
        }
    }

    /// Runs `event` on the state, and passes on all that follows from it before the lock is released.
    pub fn apply<T>(&self, event: impl FnOnce(&mut RunState) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = event(&mut state);
        for effect in mem::take(&mut state.machine.effects) {
            self.carry_out(effect, &mut state);
        }
        for request in state.write_requests.drain(..) {
            let _ = self.writer.send(request);
        }
        let RunState { machine, tracker, .. } = &mut *state;
        tracker.follow(&machine.view);
        self.publish(&machine.view);
        outcome
    }

    /// Ends the run with this error.
    pub fn fail(&self, error: &anyhow::Error) {
        self.apply(|state| state.machine.fail(format!("{error:#}")));
    }

    /// The same for an error in writing the run's folder, unless that is because another coordinator has taken it over.
    pub fn fail_to_write(&self, error: &anyhow::Error) {
        if error.is::<LeaseLost>() {
            self.apply(|state| state.machine.abandon());
        } else {
            self.fail(error);
        }
    }

    pub fn status(&self) -> RunStatus {
        self.apply(|state| state.tracker.status(&state.machine.view))
    }

    /// The view that was last published.
    pub fn view(&self) -> View {
        self.views.borrow().clone()
    }

    /// Follows the views as they are published.
    pub fn subscribe(&self) -> watch::Receiver<View> {
        self.views.subscribe()
    }

    pub fn observer(self: &Arc<Self>) -> RunObserver {
        RunObserver { dispatcher: self.clone(), silent: self.silent_workers.subscribe() }
    }

    fn carry_out(&self, effect: Effect, state: &mut RunState) {
        match effect {
            Effect::Announce { name, change } => state.tracker.member_changed(&name, &change),
            Effect::AnnounceNcclFailure => state.tracker.nccl_failed(),
            Effect::Dismiss { id, name, is_unresponsive } => {
                state.streams.remove(&id);
                if is_unresponsive {
                    let _ = self.silent_workers.send(name);
                }
            }
            Effect::Resume(point) => {
                state.tracker.resume_after(point.step);
                let _ = self.writer.send(WriteRequest::Resume(point));
            }
            Effect::Append(record) => {
                state.tracker.record_step(&record);
                let _ = self.writer.send(WriteRequest::Append(record.into()));
            }
        }
    }

    /// Wakes the subscribers, if the view has changed.
    fn publish(&self, view: &View) {
        self.views.send_if_modified(|published| {
            let has_changed = differs(published, view);
            if has_changed {
                published.clone_from(view);
            }
            has_changed
        });
    }
}

/// The rest of a view changes only with these fields, and comparing teams would cost more than all else.
fn differs(old: &View, new: &View) -> bool {
    old.generation != new.generation
        || old.phase != new.phase
        || old.saved != new.saved
        || old.wants_checkpoint != new.wants_checkpoint
        || old.ingest != new.ingest
}

/// What a supervisor of workers needs to know of the run.
pub struct RunObserver {
    dispatcher: Arc<Dispatcher>,
    /// The name of each worker that is dropped because it is silent or has hung.
    pub silent: broadcast::Receiver<String>,
}

impl RunObserver {
    /// The run's status as it is now.
    pub fn status(&self) -> RunStatus {
        self.dispatcher.status()
    }
}
