//! The right to be a run's only writer, without `flock`, which Lustre and S3 may lack.
//!
//! Each holder creates the next numbered file in `lease/`, which only one process can do, and rewrites it as a
//! heartbeat. The highest number holds the lease. It is free once its holder has released it, or is a process on
//! this host that has exited, or has missed its heartbeats for its whole time to live.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use crate::{
    Location,
    holder::{Holder, Liveness},
    versioned::{from_json, to_json},
};

/// Heartbeats in each time to live.
const RENEWALS_PER_TTL: u32 = 4;
/// How often the file of a holder on another host is read, to see whether it changes.
const POLL_PERIOD: Duration = Duration::from_millis(100);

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

/// The numbers of the lease files in `folder`.
fn lease_numbers(folder: &Location) -> Result<Vec<u64>> {
    Ok(folder.list()?.iter().filter_map(|name| name.parse().ok()).collect())
}

fn lease_file(folder: &Location, number: u64) -> Location {
    folder.join(&number.to_string())
}

impl Lease {
    /// Takes the lease on `run`, which may mean waiting until that of a holder on another host has expired. It is
    /// renewed in the background, and expires if that fails for `ttl`.
    pub fn take(run: &Location, ttl: Duration) -> Result<Arc<Self>> {
        Self::take_as(run, Holder::this_process(ttl))
    }

    fn take_as(run: &Location, holder: Holder) -> Result<Arc<Self>> {
        let folder = run.join("lease");
        let earlier = lease_numbers(&folder)?;
        let mut number = 1;
        if let Some(&last) = earlier.iter().max() {
            wait_until_free(run, &lease_file(&folder, last), &holder)?;
            number = last.saturating_add(1);
        }
        let is_first = lease_file(&folder, number).write_new(to_json(&holder)?.as_bytes())?;
        ensure!(is_first, "{run} is being trained by another process");

        let renewal_period = holder.ttl / RENEWALS_PER_TTL;
        let lease = Arc::new(Self { folder, number, holder: Mutex::new(holder) });
        lease.check()?;
        for old in earlier {
            lease_file(&lease.folder, old).remove()?;
        }
        let weak = Arc::downgrade(&lease);
        std::thread::spawn(move || renew_until_dropped(&weak, renewal_period));
        Ok(lease)
    }

    /// Fails with [`LeaseLost`] if another process has taken over, as it may have if this one was frozen.
    pub fn check(&self) -> Result<()> {
        let is_highest = lease_numbers(&self.folder)?.iter().all(|&number| number <= self.number);
        ensure!(is_highest, LeaseLost(self.folder.to_string()));
        Ok(())
    }

    /// Whether a process is at work on `run`. It waits for the next heartbeat, or until that is overdue.
    pub fn is_being_renewed(run: &Location) -> Result<bool> {
        let folder = run.join("lease");
        let Some(number) = lease_numbers(&folder)?.into_iter().max() else { return Ok(false) };
        let file = lease_file(&folder, number);
        let first_bytes = file.read()?;
        let Ok(holder) = from_json::<Holder>(&first_bytes, "the lease") else { return Ok(false) };
        if holder.liveness(&Holder::this_process(holder.ttl)) == Liveness::Gone {
            return Ok(false);
        }
        let began = Instant::now();
        while began.elapsed() < holder.ttl {
            sleep(POLL_PERIOD);
            // A successor removes the file.
            if !file.exists()? || file.read()? != first_bytes {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Releases the lease, so that the next holder need not wait.
    pub fn release(&self) {
        let _ = self.update(|holder| holder.is_released = true);
    }

    /// Changes the holder and rewrites its file, unless the lease has been released or lost.
    fn update(&self, change: impl FnOnce(&mut Holder)) -> Result<()> {
        let mut holder = self.holder.lock().unwrap_or_else(PoisonError::into_inner);
        if holder.is_released {
            return Ok(());
        }
        change(&mut holder);
        self.check()?;
        lease_file(&self.folder, self.number).write(to_json(&*holder)?.as_bytes())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

/// Writes a heartbeat in each `period`. While it sleeps, it does not keep the lease from being dropped.
fn renew_until_dropped(lease: &Weak<Lease>, period: Duration) {
    loop {
        sleep(period);
        let Some(lease) = lease.upgrade() else { return };
        // A failure shows at the holder's next check, if it has cost the lease.
        let _ = lease.update(|holder| holder.renewals += 1);
    }
}

/// Returns once the lease in `file` is free, and fails as soon as it is seen to be held.
///
/// It watches the file for a change, so the clocks of different hosts are never compared.
fn wait_until_free(run: &Location, file: &Location, observer: &Holder) -> Result<()> {
    let first_bytes = file.read()?;
    let began = Instant::now();
    let mut has_logged = false;
    loop {
        let bytes = file.read()?;
        // A file that does not parse may be one that is being created.
        let holder = from_json::<Holder>(&bytes, "the lease").ok();
        let liveness = holder.as_ref().map_or(Liveness::Unknown, |holder| holder.liveness(observer));
        if liveness == Liveness::Gone {
            return Ok(());
        }
        let who = holder.as_ref().map_or("unknown".into(), Holder::to_string);
        if liveness == Liveness::Alive || bytes != first_bytes {
            bail!("{run} is being trained by another process ({who})");
        }
        let ttl = holder.map_or(observer.ttl, |holder| holder.ttl);
        if began.elapsed() >= ttl {
            return Ok(());
        }
        if !has_logged {
            tracing::info!("waiting to see whether the process that last trained {run} ({who}) is alive");
            has_logged = true;
        }
        sleep(POLL_PERIOD);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Writes the lease file that `holder` would have left behind.
    fn leave_lease_file(run: &Location, holder: &Holder) {
        run.join("lease").join("7").write(to_json(holder).unwrap().as_bytes()).unwrap();
    }

    #[test]
    fn one_of_many_gets_it_and_the_next_follows_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        let tries: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|_| scope.spawn(|| Lease::take(&run, HOUR))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(tries.iter().flatten().count(), 1);
        drop(tries);
        Lease::take(&run, HOUR).unwrap();
    }

    #[test]
    fn a_dead_process_on_this_host_is_not_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        leave_lease_file(&run, &Holder { process: i32::MAX as u32, ..Holder::this_process(HOUR) });
        assert_eq!(Lease::take(&run, HOUR).unwrap().number, 8);
    }

    #[test]
    fn another_host_holds_it_only_while_it_gives_signs_of_life() {
        let folder = tempfile::tempdir().unwrap();
        let run = Location::on_disk(folder.path());
        let elsewhere = |ttl| Holder { host: "elsewhere".into(), ..Holder::this_process(ttl) };
        let other = Lease::take_as(&run, elsewhere(Duration::from_secs(4))).unwrap();
        assert!(Lease::take(&run, HOUR).err().unwrap().to_string().contains("on elsewhere"));

        leave_lease_file(&run, &elsewhere(Duration::from_millis(200)));
        let _successor = Lease::take(&run, HOUR).unwrap();
        assert!(other.check().unwrap_err().to_string().contains("taken over"));
    }
}
