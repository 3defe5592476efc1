//! The process that holds a lease or a lock, and what another process can tell of it.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::checksum::checksum;

/// What a lease file or a lock file holds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub host: String,
    /// What a process id is unique within. Containers may share a host's name and not its ids.
    pub id_space: String,
    pub process: u32,
    /// The process's start time tells it from a later one with its id.
    pub started: Option<u64>,
    /// The time to live: how long the lease lasts without a heartbeat.
    #[serde(rename = "term")]
    pub ttl: Duration,
    /// Counts the heartbeats, so that each one changes the file.
    pub renewals: u64,
    #[serde(rename = "has_let_go")]
    pub is_released: bool,
}

/// What is known of a holder without waiting for a heartbeat.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Liveness {
    Alive,
    /// It has released the lease, or exited.
    Gone,
    Unknown,
}

/// This machine's name.
pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|_| "localhost".into())
}

impl Holder {
    pub fn this_process(ttl: Duration) -> Self {
        let process = std::process::id();
        Self {
            host: host_name(),
            id_space: process_id_space(),
            process,
            started: start_time(process),
            ttl,
            renewals: 0,
            is_released: false,
        }
    }

    /// What `observer`, which is this process, can tell about the holder.
    pub fn liveness(&self, observer: &Self) -> Liveness {
        if self.is_released {
            return Liveness::Gone;
        }
        let shares_process_ids = self.host == observer.host && self.id_space == observer.id_space;
        let can_see_processes = observer.started.is_some();
        if !shares_process_ids || !can_see_processes {
            return Liveness::Unknown;
        }
        match start_time(self.process) {
            None => Liveness::Gone,
            Some(started) if Some(started) == self.started => Liveness::Alive,
            Some(_) => Liveness::Unknown,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} on {}", self.process, self.host)
    }
}

/// Identifies this boot of the machine, and this process's PID namespace.
fn process_id_space() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok();
    checksum(format!("{boot:?} {namespace:?}").as_bytes())
}

/// When a process began. `None` if it has exited, or the system does not say.
fn start_time(process: u32) -> Option<u64> {
    let mut system = System::new().ok()?;
    let pid = Pid::from_u32(process);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    let process = system.process(pid)?;
    if process.status() == ProcessStatus::Zombie {
        return None;
    }
    Some(process.start_time())
}
