//! The right to write a dataset or a gallery, without `flock`, which Lustre and S3 may lack.
//!
//! A writer first creates a file of its own in the folder, and then looks for those of others. Of two who come at
//! once, at least one therefore sees the other, and steps back. Unlike a run's [`Lease`](crate::Lease), this lets the
//! parts of one job work side by side, and leaves no file behind.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use crate::{
    Location,
    checksum::checksum,
    folder::Kind,
    holder::{Holder, Liveness},
    versioned::{from_json, to_json},
};

/// Begins the name of each writer's files.
pub(crate) const FILE_PREFIX: &str = ".chessprint-writer-";
/// Ends the name of the file that a writer keeps rewriting. Its lock file is written only once, so that a writer who
/// was taken for dead cannot bring that back.
const HEARTBEAT_SUFFIX: &str = ".heartbeat";
/// In a lock file's name, in place of the hash of a part's name.
const WHOLE: &str = "whole";

/// A writer on another host that is silent for this long is taken for dead.
const TTL: Duration = Duration::from_secs(20);
const HEARTBEATS_PER_TTL: u32 = 10;
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Two writers who come at once may both step back, so each tries this often.
const ATTEMPTS: u32 = 4;
/// The longest of the random pauses between those attempts.
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// The same for a writer that waits its turn.
const MAX_WAITING_PAUSE: Duration = Duration::from_secs(2);

/// How much of a folder is written.
#[derive(Clone, Copy)]
pub enum WriteScope<'a> {
    /// No other writer may be there.
    Whole,
    /// The files of the part with this name. Parts with other names may be written meanwhile.
    Part(&'a str),
}

/// Held until it is dropped.
pub struct WriterLock {
    folder: Location,
    /// Of the lock file: the prefix, the scope, a dash and a random number.
    name: String,
    heartbeat: Option<Heartbeat>,
}

/// A thread that shows other hosts that this process lives.
struct Heartbeat {
    /// Dropping it ends the thread.
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

/// The first look at another writer.
struct Sighting<'a> {
    /// Of its lock file.
    name: &'a str,
    /// What its heartbeat file held.
    beat: Option<Vec<u8>>,
    time: Instant,
}

enum Attempt {
    Taken(WriterLock),
    /// With the holder in words.
    HeldBy(String),
}

impl WriterLock {
    /// Locks a folder that has been claimed for a `kind`. It fails if a live process is writing the same files.
    pub fn take(folder: &Location, kind: Kind, scope: WriteScope<'_>) -> Result<Self> {
        let mut attempts = 0;
        loop {
            let holder = match Self::try_take(folder, kind, scope, &Holder::this_process(TTL))? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::HeldBy(holder) => holder,
            };
            attempts += 1;
            if attempts == ATTEMPTS {
                bail!(
                    "{folder} is being written by another process ({holder}): try again when that has ended"
                );
            }
            sleep(MAX_PAUSE.mul_f64(rand::random()));
        }
    }

    /// Like [`take`](Self::take), but waits for the other process to end.
    pub fn wait_and_take(folder: &Location, kind: Kind, scope: WriteScope<'_>) -> Result<Self> {
        let mut has_logged = false;
        loop {
            let holder = match Self::try_take(folder, kind, scope, &Holder::this_process(TTL))? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::HeldBy(holder) => holder,
            };
            if !has_logged {
                tracing::info!("waiting for the process that is writing {folder} ({holder})");
                has_logged = true;
            }
            sleep(MAX_WAITING_PAUSE.mul_f64(rand::random()));
        }
    }

    /// Waits for any one of `turns` locks, of which each is a part of the folder. So at most that many processes are
    /// doing the `activity` at once.
    pub fn wait_for_turn(folder: &Location, kind: Kind, activity: &str, turns: usize) -> Result<Self> {
        let mut has_logged = false;
        loop {
            for turn in 0..turns {
                let scope = WriteScope::Part(&format!("{activity} {turn}"));
                if let Attempt::Taken(lock) = Self::try_take(folder, kind, scope, &Holder::this_process(TTL))?
                {
                    return Ok(lock);
                }
            }
            if !has_logged {
                tracing::info!("waiting for a turn to {activity}, which other parts have");
                has_logged = true;
            }
            sleep(MAX_WAITING_PAUSE.mul_f64(rand::random()));
        }
    }

    /// Fails if another process has taken over, as it may have if this one was frozen or cut off.
    pub fn check(&self) -> Result<()> {
        ensure!(self.folder.join(&self.name).exists()?, "another process has taken over {}", self.folder);
        Ok(())
    }

    fn try_take(folder: &Location, kind: Kind, scope: WriteScope<'_>, holder: &Holder) -> Result<Attempt> {
        let scope = match scope {
            WriteScope::Whole => WHOLE.into(),
            WriteScope::Part(name) => checksum(name.as_bytes()),
        };
        let name = format!("{FILE_PREFIX}{scope}-{:016x}", rand::random::<u64>());
        // The value comes first, so that dropping it cleans up after any failure below.
        let mut lock = Self { folder: folder.clone(), name, heartbeat: None };
        // The name is this attempt's alone, so a file that is already there is from a retried request.
        folder.join(&lock.name).write_new(to_json(holder)?.as_bytes())?;
        lock.heartbeat = Some(Heartbeat::start(heartbeat_file(folder, &lock.name), holder.ttl));

        let names = folder.list()?;
        // They are all looked at first, so that many dead ones cost one wait.
        let mut others = Vec::new();
        for name in names.iter().filter(|name| lock.conflicts_with(name)) {
            let beat = read_if_there(&heartbeat_file(folder, name))?;
            others.push(Sighting { name, beat, time: Instant::now() });
        }
        for other in &others {
            if let Some(rival) = live_holder(folder, other, holder)? {
                return Ok(Attempt::HeldBy(rival));
            }
            folder.join(other.name).remove()?;
        }
        if scope == WHOLE {
            lock.remove_stray_heartbeats(&names)?;
        }
        // A writer that failed just before may have taken the marker away with it.
        if !names.contains(&kind.marker()) {
            folder.join(&kind.marker()).write_new(b"")?;
        }
        Ok(Attempt::Taken(lock))
    }

    /// Whether `name` is the lock file of another writer of the same files.
    fn conflicts_with(&self, name: &str) -> bool {
        let Some(theirs) = scope_of_lock_file(name) else { return false };
        let ours = scope_of_lock_file(&self.name).unwrap_or(WHOLE);
        name != self.name && (ours == WHOLE || theirs == WHOLE || ours == theirs)
    }

    /// Once the whole folder is held, any other writer's heartbeat among `names` is left from a dead one.
    fn remove_stray_heartbeats(&self, names: &[String]) -> Result<()> {
        for name in names {
            let is_heartbeat = name.starts_with(FILE_PREFIX) && name.contains(HEARTBEAT_SUFFIX);
            if is_heartbeat && !name.starts_with(&self.name) {
                self.folder.join(name).remove()?;
            }
        }
        Ok(())
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if let Some(Heartbeat { stop, thread }) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        // What cannot be removed now is removed by the next writer.
        let _ = heartbeat_file(&self.folder, &self.name).remove();
        let _ = self.folder.join(&self.name).remove();
    }
}

impl Heartbeat {
    fn start(file: Location, ttl: Duration) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || beat_until_stopped(&file, ttl / HEARTBEATS_PER_TTL, &stopped));
        Self { stop, thread }
    }
}

fn beat_until_stopped(file: &Location, period: Duration, stopped: &Receiver<()>) {
    let mut beats = 0_u64;
    while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        beats += 1;
        // A failure shows at the holder's next check, if it has cost the lock.
        let _ = file.write(beats.to_string().as_bytes());
    }
}

fn heartbeat_file(folder: &Location, lock_name: &str) -> Location {
    folder.join(&format!("{lock_name}{HEARTBEAT_SUFFIX}"))
}

/// `None` if `name` is not that of a lock file.
fn scope_of_lock_file(name: &str) -> Option<&str> {
    let (scope, number) = name.strip_prefix(FILE_PREFIX)?.split_once('-')?;
    u64::from_str_radix(number, 16).is_ok().then_some(scope)
}

/// The holder of another lock file in words, or `None` once they are known to be gone.
///
/// It watches their heartbeat for a change, so the clocks of different hosts are never compared.
fn live_holder(folder: &Location, first: &Sighting<'_>, observer: &Holder) -> Result<Option<String>> {
    let name = first.name;
    let heartbeat = heartbeat_file(folder, name);
    let mut has_logged = false;
    while let Some(bytes) = read_if_there(&folder.join(name))? {
        // A file that does not parse is being created, or was emptied by a power cut.
        let holder = from_json::<Holder>(&bytes, name).ok();
        let liveness = holder.as_ref().map_or(Liveness::Unknown, |holder| holder.liveness(observer));
        let who = holder.as_ref().map_or("unknown".into(), Holder::to_string);
        if liveness == Liveness::Gone {
            break;
        }
        if liveness == Liveness::Alive || read_if_there(&heartbeat)? != first.beat {
            return Ok(Some(who));
        }
        if first.time.elapsed() >= holder.map_or(observer.ttl, |holder| holder.ttl) {
            break;
        }
        if !has_logged && first.time.elapsed() >= POLL_PERIOD {
            tracing::info!("waiting to see whether the process that last wrote {folder} ({who}) is alive");
            has_logged = true;
        }
        sleep(POLL_PERIOD);
    }
    Ok(None)
}

fn read_if_there(file: &Location) -> Result<Option<Vec<u8>>> {
    match file.read() {
        Ok(bytes) => Ok(Some(bytes)),
        Err(_) if !file.exists()? => Ok(None),
        // It may have been made since the first try.
        Err(_) => file.read().map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(folder: &Location, scope: WriteScope<'_>) -> Result<WriterLock> {
        WriterLock::take(folder, Kind::Data, scope)
    }

    fn on_another_host(ttl: Duration) -> Holder {
        Holder { host: "elsewhere".into(), ..Holder::this_process(ttl) }
    }

    #[test]
    fn parts_share_a_folder_and_nothing_else_does() {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::on_disk(root.path());
        let first = take(&folder, WriteScope::Part("first")).unwrap();
        let second = take(&folder, WriteScope::Part("second")).unwrap();
        assert!(take(&folder, WriteScope::Part("first")).is_err());
        assert!(take(&folder, WriteScope::Whole).is_err());
        drop([first, second]);

        let whole = take(&folder, WriteScope::Whole).unwrap();
        assert!(take(&folder, WriteScope::Part("first")).is_err());
        whole.check().unwrap();
        drop(whole);
        assert_eq!(folder.list().unwrap(), [Kind::Data.marker()]);
    }

    #[test]
    fn writers_who_wait_their_turn_never_overlap() {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::on_disk(root.path());
        let counter = folder.join("counter");
        counter.write(&[0]).unwrap();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let _lock = WriterLock::wait_and_take(&folder, Kind::Data, WriteScope::Whole).unwrap();
                    counter.write(&[counter.read().unwrap()[0] + 1]).unwrap();
                });
            }
        });
        assert_eq!(counter.read().unwrap(), [4]);
    }

    #[test]
    fn a_dead_writer_s_files_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::on_disk(root.path());
        let exited = Holder { process: i32::MAX as u32, ..Holder::this_process(Duration::MAX) };
        for (number, holder) in [exited, on_another_host(Duration::ZERO)].iter().enumerate() {
            let name = format!("{FILE_PREFIX}{WHOLE}-{number}");
            folder.join(&name).write(to_json(holder).unwrap().as_bytes()).unwrap();
            heartbeat_file(&folder, &name).write(b"7").unwrap();
        }
        drop(take(&folder, WriteScope::Whole).unwrap());
        assert_eq!(folder.list().unwrap(), [Kind::Data.marker()]);
    }

    #[test]
    fn another_host_holds_it_while_its_heart_beats_and_learns_that_it_has_lost_it() {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::on_disk(root.path());
        let holder = on_another_host(Duration::from_secs(3600));
        let mut other =
            WriterLock { folder: folder.clone(), name: format!("{FILE_PREFIX}{WHOLE}-7"), heartbeat: None };
        folder.join(&other.name).write(to_json(&holder).unwrap().as_bytes()).unwrap();
        other.heartbeat = Some(Heartbeat::start(heartbeat_file(&folder, &other.name), POLL_PERIOD));
        assert!(take(&folder, WriteScope::Whole).err().unwrap().to_string().contains("on elsewhere"));

        let Heartbeat { stop, thread } = other.heartbeat.take().unwrap();
        drop(stop);
        thread.join().unwrap();
        folder
            .join(&other.name)
            .write(to_json(&on_another_host(Duration::ZERO)).unwrap().as_bytes())
            .unwrap();
        let _successor = take(&folder, WriteScope::Whole).unwrap();
        assert!(other.check().unwrap_err().to_string().contains("taken over"));
    }
}
