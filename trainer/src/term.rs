//! One generation as a member of its team sees it. Whatever waits on the network gives up when it is over.

use std::time::Duration;

use anyhow::Result;
use chessprint_proto::{describe, v1};
use tokio::{runtime::Handle, sync::watch};
use tonic::Status;

use crate::link::Contact;

/// The generation ended during a wait.
#[derive(Debug, thiserror::Error)]
#[error("the generation is over")]
pub struct Over;

/// A call to another service failed, which a new generation may cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stuck(String);

pub fn stuck(peer: &str) -> impl Fn(Status) -> anyhow::Error {
    move |status| Stuck(format!("{peer}: {}", describe(&status))).into()
}

#[derive(Clone)]
pub struct Term {
    pub network: Handle,
    /// As the generation began.
    pub contact: Contact,
    pub rank: usize,
    pub contacts: watch::Receiver<Option<Contact>>,
}

impl Term {
    /// As the generation began.
    pub fn view(&self) -> &v1::View {
        &self.contact.view
    }

    /// The newest view, unless the generation is over.
    pub fn latest(&self) -> Result<Contact> {
        Ok(self.contacts.borrow().clone().filter(|latest| latest.is_same_term(&self.contact)).ok_or(Over)?)
    }

    pub async fn over(&self) {
        let is_over = |latest: &Option<Contact>| {
            latest.as_ref().is_none_or(|latest| !latest.is_same_term(&self.contact))
        };
        drop(self.contacts.clone().wait_for(is_over).await);
    }

    /// Blocks for at most `time`, and says whether the generation is still on.
    pub fn outlasts(&self, time: Duration) -> bool {
        self.wait(async { tokio::time::sleep(time).await }).is_ok()
    }

    /// Blocks until `work` is done, or fails with [`Over`].
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.network.block_on(async {
            tokio::select! {
                biased;
                done = work => Ok(done),
                () = self.over() => Err(Over.into()),
            }
        })
    }
}
