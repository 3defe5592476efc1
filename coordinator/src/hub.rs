//! The machine, wired to the streams that hear of its view and to the ledger that carries out its effects.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, mpsc},
};

use chessprint_proto::v1::{RunStatus, View};
use tokio::sync::{broadcast, oneshot, watch};

use crate::{
    board::Board,
    ledger::Entry,
    machine::{Effect, Machine},
};

pub struct Hub {
    state: Mutex<State>,
    pub views: watch::Sender<View>,
    ledger: mpsc::Sender<Entry>,
    silent: broadcast::Sender<String>,
}

pub struct State {
    pub machine: Machine,
    pub board: Board,
    /// Dropping one ends that worker's stream.
    pub streams: HashMap<u64, oneshot::Sender<()>>,
    /// For the ledger, after the machine's effects.
    pub entries: Vec<Entry>,
}

/// What someone who starts workers needs to know of the run.
pub struct RunObserver {
    hub: Arc<Hub>,
    /// The name of each worker that is dropped for its silence.
    pub silent: broadcast::Receiver<String>,
}

impl RunObserver {
    /// As it is now.
    pub fn status(&self) -> RunStatus {
        self.hub.status()
    }
}

impl Hub {
    pub fn new(machine: Machine, board: Board, ledger: mpsc::Sender<Entry>) -> Self {
        Self {
            views: watch::Sender::new(machine.view.clone()),
            silent: broadcast::Sender::new(1024),
            state: State { machine, board, streams: HashMap::new(), entries: Vec::new() }.into(),
            ledger,
        }
    }

    pub fn observer(self: &Arc<Self>) -> RunObserver {
        RunObserver { hub: self.clone(), silent: self.silent.subscribe() }
    }

    /// Tells the machine something, and passes on what follows. Sending fails only when nobody is left to hear.
    pub fn apply<T>(&self, event: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = event(&mut state);
        let State { machine, board, streams, entries } = &mut *state;
        for effect in machine.effects.drain(..) {
            match effect {
                Effect::Dismiss { id, name, was_silent } => {
                    streams.remove(&id);
                    if was_silent {
                        tracing::warn!("the worker {name} is silent, and is dropped");
                        let _ = self.silent.send(name);
                    }
                }
                Effect::Begin { step, workers, is_from_checkpoint } => {
                    board.begin(step);
                    let _ = self.ledger.send(Entry::Begin { step, workers, is_from_checkpoint });
                }
                Effect::Append(record) => {
                    board.log(&record);
                    let _ = self.ledger.send(Entry::Append(record.into()));
                }
            }
        }
        entries.drain(..).for_each(|entry| drop(self.ledger.send(entry)));
        // The rest of a view changes only with these, and comparing teams would cost more than all else.
        let gist = |view: &View| (view.generation, view.phase, view.saved, view.wants_checkpoint);
        self.views.send_if_modified(|view| {
            let is_new = gist(view) != gist(&machine.view) || view.ingest != machine.view.ingest;
            if is_new {
                view.clone_from(&machine.view);
            }
            is_new
        });
        outcome
    }

    pub fn status(&self) -> RunStatus {
        self.apply(|state| state.board.status(&state.machine.view))
    }

    /// A run that cannot be recorded cannot go on.
    pub fn fail(&self, error: &anyhow::Error) {
        self.apply(|state| state.machine.fail(format!("{error:#}")));
    }
}
