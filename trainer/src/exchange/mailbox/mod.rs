//! Where a worker's peers leave their payloads, and find its state.

use std::collections::HashMap;

use bytes::Bytes;
use chessprint_proto::v1::Label;
use tokio::sync::watch;
use tonic::Status;

/// A peer is at most one round ahead, so more than four rounds' payloads from the largest team is a fault.
const MAX_PAYLOADS: usize = 4 * 1024;

#[derive(Default)]
pub struct Mailbox {
    contents: watch::Sender<Contents>,
}

#[derive(Default)]
struct Contents {
    /// The only generation whose calls are accepted.
    generation: u64,
    payloads: HashMap<PayloadKey, Vec<u8>>,
    /// The checkpoint that the generation starts from.
    state: Option<Bytes>,
}

/// What names a payload within a generation. The step and the kind keep out one from a peer that is out of step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PayloadKey {
    pub round: u64,
    /// A rank.
    pub sender: u32,
    pub step: u64,
    /// A `PayloadKind`, as it is sent.
    pub kind: i32,
}

impl PayloadKey {
    pub fn of(label: &Label) -> Self {
        Self { round: label.round, sender: label.sender, step: label.step, kind: label.cargo }
    }
}

impl Mailbox {
    /// Empties it, and refuses any other generation from now on.
    pub fn reset(&self, generation: u64) {
        self.contents.send_replace(Contents { generation, ..Contents::default() });
    }

    /// Serves the checkpoint that the generation starts from, to peers that lack it.
    pub fn offer_state(&self, state: Bytes) {
        self.contents.send_modify(|contents| contents.state = Some(state));
    }

    /// Frees the checkpoint that was on offer, if any.
    pub fn withdraw_state(&self) {
        self.contents.send_modify(|contents| contents.state = None);
    }

    /// Waits until that checkpoint is on offer, or `generation` is over.
    pub async fn state(&self, generation: u64) -> Result<Bytes, Status> {
        let mut watcher = self.contents.subscribe();
        let contents = watcher
            .wait_for(|contents| contents.state.is_some() || contents.generation != generation)
            .await
            .map_err(|_| Status::unavailable("the worker is leaving"))?;
        contents.admit(generation)?;
        Ok(contents.state.clone().unwrap_or_default())
    }

    /// Whether a payload with this label would be accepted now.
    pub fn admit(&self, label: &Label) -> Result<(), Status> {
        self.contents.borrow().admit(label.generation)
    }

    /// It never takes the place of another.
    pub fn insert(&self, label: &Label, payload: Vec<u8>) -> Result<(), Status> {
        let mut inserted = Ok(());
        self.contents.send_modify(|contents| inserted = contents.insert(label, payload));
        inserted
    }

    /// Waits for a payload, and takes it out.
    pub async fn receive(&self, key: PayloadKey) -> Vec<u8> {
        // This cannot fail while `self` holds the channel's sender.
        let _ = self.contents.subscribe().wait_for(|contents| contents.payloads.contains_key(&key)).await;
        let mut payload = None;
        self.contents.send_if_modified(|contents| {
            payload = contents.payloads.remove(&key);
            // Nothing waits for a removal, so nothing is woken.
            false
        });
        payload.unwrap_or_default()
    }
}

impl Contents {
    /// Whether a call from a peer in `generation` can be served.
    fn admit(&self, generation: u64) -> Result<(), Status> {
        if generation != self.generation {
            return Err(Status::aborted("that generation is over"));
        }
        if self.payloads.len() >= MAX_PAYLOADS {
            return Err(Status::resource_exhausted("the mailbox is full"));
        }
        Ok(())
    }

    fn insert(&mut self, label: &Label, payload: Vec<u8>) -> Result<(), Status> {
        // The generation may have ended while the payload was arriving.
        self.admit(label.generation)?;
        let key = PayloadKey::of(label);
        if self.payloads.contains_key(&key) {
            return Err(Status::already_exists("that payload has been delivered before"));
        }
        self.payloads.insert(key, payload);
        Ok(())
    }
}

#[cfg(test)]
mod simulation;
