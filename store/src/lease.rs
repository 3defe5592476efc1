//! The right to be a run's only writer, without `flock`, which Lustre and S3 may lack.
//!
//! Each holder creates the next numbered file in `lease/`, which only one can do, and rewrites it as a sign
//! of life. The highest number holds the lease. It is free once its holder has let go, or is a process on
//! this host that is gone, or has given no sign for as long as it promised to.

use std::{
    sync::{Arc, Mutex, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::{Location, file};

/// Signs of life in each term.
const RENEWALS: u32 = 4;

#[derive(Clone, Serialize, Deserialize)]
struct Holder {
    host: String,
    /// What a process id is unique within. Containers may share a host's name and not its ids.
    id_space: String,
    process: u32,
    /// The process's age tells it from a later one with its id.
    started: Option<u64>,
    term: Duration,
    renewals: u64,
    has_let_go: bool,
}

/// The lease has passed to someone else.
#[derive(Debug, thiserror::Error)]
#[error("another process has taken over the run, as {0} shows")]
pub struct LeaseLost(String);

/// Held until it is dropped.
pub struct Lease {
    folder: Location,
    number: u64,
    holder: Mutex<Holder>,
}

/// This machine's name.
pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|_| "localhost".into())
}

impl Holder {
    fn this_process(term: Duration) -> Self {
        let id_space = format!(
            "{:?} {:?}",
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
            std::fs::read_link("/proc/self/ns/pid").ok()
        );
        let (process, id_space) = (std::process::id(), file::checksum(id_space.as_bytes()));
        Self {
            host: host_name(),
            id_space,
            process,
            started: start_of(process),
            term,
            renewals: 0,
            has_let_go: false,
        }
    }

    /// `None` if that cannot be told from here.
    fn is_alive(&self, observer: &Self) -> Option<bool> {
        let is_visible = (&self.host, &self.id_space) == (&observer.host, &observer.id_space)
            && observer.started.is_some();
        match (start_of(self.process), self.started) {
            _ if self.has_let_go => Some(false),
            (None, _) if is_visible => Some(false),
            (Some(now), Some(then)) if is_visible && now == then => Some(true),
            _ => None,
        }
    }
}

/// When a live process began.
fn start_of(process: u32) -> Option<u64> {
    let (mut system, id) = (System::new().ok()?, Pid::from_u32(process));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, ProcessRefreshKind::nothing());
    system
        .process(id)
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .map(|process| process.start_time())
}

fn numbers(folder: &Location) -> Result<Vec<u64>> {
    Ok(folder.list()?.iter().filter_map(|name| name.parse().ok()).collect())
}

impl Lease {
    /// Takes the lease on `run`, which may mean waiting out a holder on another host. It is renewed in the
    /// background, and lapses if that fails for `term`.
    pub fn take(run: &Location, term: Duration) -> Result<Arc<Self>> {
        Self::take_as(run, Holder::this_process(term))
    }

    fn take_as(run: &Location, holder: Holder) -> Result<Arc<Self>> {
        let (folder, term) = (run.join("lease"), holder.term);
        let earlier = numbers(&folder)?;
        let last = earlier.iter().copied().max();
        if let Some(last) = last {
            wait_out(run, &folder.join(&last.to_string()), &holder)?;
        }
        let number = last.map_or(1, |last| last.saturating_add(1));
        let is_first = folder.join(&number.to_string()).write_new(file::to_json(&holder)?.as_bytes())?;
        ensure!(is_first, "{run} is being trained by another process");
        let lease = Arc::new(Self { folder, number, holder: holder.into() });
        lease.check()?;
        earlier.iter().try_for_each(|old| lease.folder.join(&old.to_string()).remove())?;

        let weak = Arc::downgrade(&lease);
        std::thread::spawn(move || {
            sleep(term / RENEWALS);
            // A failure shows at the holder's next check, if it has cost the lease.
            while weak.upgrade().map(|lease| lease.sign(|holder| holder.renewals += 1)).is_some() {
                sleep(term / RENEWALS);
            }
        });
        Ok(lease)
    }

    /// Fails with [`LeaseLost`] if another process has taken over, as it may have if this one was frozen.
    pub fn check(&self) -> Result<()> {
        let is_highest = numbers(&self.folder)?.iter().all(|&number| number <= self.number);
        ensure!(is_highest, LeaseLost(self.folder.to_string()));
        Ok(())
    }

    /// Lets the next holder in at once.
    pub fn let_go(&self) {
        let _ = self.sign(|holder| holder.has_let_go = true);
    }

    fn sign(&self, change: impl FnOnce(&mut Holder)) -> Result<()> {
        let mut holder = self.holder.lock().unwrap_or_else(PoisonError::into_inner);
        if holder.has_let_go {
            return Ok(());
        }
        change(&mut holder);
        self.check()?;
        self.folder.join(&self.number.to_string()).write(file::to_json(&*holder)?.as_bytes())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// Returns once the lease in `file` is free, and fails as soon as it is seen to be held. No clocks are compared.
fn wait_out(run: &Location, file: &Location, observer: &Holder) -> Result<()> {
    let (first, began) = (file.read()?, Instant::now());
    for attempt in 0.. {
        let bytes = file.read()?;
        // A file that does not parse may be one that is being created.
        let holder = file::from_json::<Holder>(&bytes, "the lease").ok();
        let is_alive = holder.as_ref().and_then(|holder| holder.is_alive(observer));
        let who = holder
            .as_ref()
            .map_or("unknown".into(), |holder| format!("{} on {}", holder.process, holder.host));
        match is_alive.or((bytes != first).then_some(true)) {
            Some(true) => bail!("{run} is being trained by another process ({who})"),
            None if began.elapsed() < holder.map_or(observer.term, |holder| holder.term) => {}
            _ => break,
        }
        if attempt == 0 {
            tracing::info!("waiting to see whether the process that last trained {run} ({who}) is alive");
        }
        sleep(Duration::from_millis(100));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn left_by(run: &Location, holder: &Holder) {
        run.join("lease").join("7").write(file::to_json(holder).unwrap().as_bytes()).unwrap();
    }

    #[test]
    fn one_of_many_gets_it_and_the_next_follows_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        let tries: Vec<_> = std::thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(|| Lease::take(&run, HOUR)))
                .map(|thread| thread.join().unwrap())
                .into()
        });
        assert_eq!(tries.iter().flatten().count(), 1);
        drop(tries);
        Lease::take(&run, HOUR).unwrap();
    }

    #[test]
    fn a_dead_process_on_this_host_is_not_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        left_by(&run, &Holder { process: i32::MAX as u32, ..Holder::this_process(HOUR) });
        assert_eq!(Lease::take(&run, HOUR).unwrap().number, 8);
    }

    #[test]
    fn another_host_holds_it_only_while_it_gives_signs_of_life() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        let elsewhere = |term| Holder { host: "elsewhere".into(), ..Holder::this_process(term) };
        let other = Lease::take_as(&run, elsewhere(Duration::from_secs(4))).unwrap();
        assert!(Lease::take(&run, HOUR).err().unwrap().to_string().contains("on elsewhere"));

        left_by(&run, &elsewhere(Duration::from_millis(200)));
        let _successor = Lease::take(&run, HOUR).unwrap();
        assert!(other.check().unwrap_err().to_string().contains("taken over"));
    }
}
