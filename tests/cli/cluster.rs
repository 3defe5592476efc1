//! Helpers for tests that run a coordinator, workers and ingest services as separate processes.

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    sync::LazyLock,
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::support::{Running, Sandbox, fixture, wait_until};

/// The length of a run.
pub const STEPS: u64 = 400;
/// A network with batch norm, in shards that two or three workers cannot share evenly.
pub const JOB: &str = "style --data data --config tiny.toml --set batch.window=6 --set batch.games=5 \
                       --set batch.shards=7 --set schedule.kind=constant";
/// The secret in the file `token`.
pub const TOKEN: &str = "0123456789abcdef";
/// The flags with which a service finds its coordinator and authenticates.
pub const JOIN_FLAGS: &str = "--rendezvous address --token-file token";

/// The model that one worker produces when nothing fails.
static REFERENCE_MODEL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = Sandbox::for_cluster();
    sandbox.json(&format!("train {JOB} --out run --steps {STEPS}"));
    sandbox.read_model("run")
});

impl Sandbox {
    /// With the dataset, the settings and the token that [`JOB`] and [`JOIN_FLAGS`] name.
    pub fn for_cluster() -> Self {
        let sandbox = Self::with_dataset();
        fs::copy(fixture("recorded/tiny.toml"), sandbox.path("tiny.toml")).unwrap();
        sandbox.write("token", TOKEN);
        sandbox
    }

    /// Starts a command whose standard error is added to the [`log`](Self::log).
    pub fn start(&self, words: &str) -> Running {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Running(self.command(words).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    /// Standard error so far of every process that [`start`](Self::start) started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn start_train(&self, flags: &str) -> Running {
        self.start(&format!("train {JOB} --out run --steps {STEPS} {flags}"))
    }

    pub fn start_coordinator(&self, flags: &str) -> Running {
        self.start(&format!(
            "serve coordinator {JOB} --out run --steps {STEPS} --listen 127.0.0.1:0 {JOIN_FLAGS} {flags}"
        ))
    }

    /// Of a run that no test waits to see the end of.
    pub fn start_endless_coordinator(&self, flags: &str) -> Running {
        self.start(&format!(
            "serve coordinator {JOB} --out run --steps 100000000 --listen 127.0.0.1:0 {JOIN_FLAGS} {flags}"
        ))
    }

    pub fn start_ingest(&self, flags: &str) -> Running {
        self.start(&format!("serve ingest --data data {JOIN_FLAGS} {flags}"))
    }

    pub fn start_worker(&self, flags: &str) -> Running {
        self.start(&format!("serve worker --threads 1 {JOIN_FLAGS} {flags}"))
    }

    /// Waits until the coordinator has published its address, and returns it.
    #[track_caller]
    pub fn wait_for_address(&self) -> String {
        wait_until(|| self.path("address").exists());
        self.read_text("address").trim().into()
    }

    /// Waits until the run has taken this many more steps, and asserts that it is not yet over.
    #[track_caller]
    pub fn wait_for_steps(&self, steps: usize) {
        let target = self.steps("run").len() + steps;
        wait_until(|| self.steps("run").len() >= target);
        assert!(self.steps("run").len() < STEPS as usize, "the run ended too soon:\n{}", self.log());
    }

    /// Waits until the log contains `text` at least this many times.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str, times: usize) {
        wait_until(|| self.log().matches(text).count() >= times);
    }

    #[track_caller]
    pub fn assert_exits(&self, process: &mut Running, status: i32) {
        wait_until(|| process.has_exited());
        assert_eq!(process.exit_status(), Some(status), "{}", self.log());
    }

    /// Asserts that the processes all succeed, that each step is logged once, and that the model is the reference.
    #[track_caller]
    pub fn assert_ends_well(&self, processes: impl IntoIterator<Item = Running>) {
        for mut process in processes {
            self.assert_exits(&mut process, 0);
        }
        assert_eq!(self.steps("run"), (1..=STEPS).collect::<Vec<_>>());
        assert_is_reference_model(&self.read_model("run"));
    }
}

/// Asserts that a model is bit-identical to that of a run in which nothing failed.
#[track_caller]
pub fn assert_is_reference_model(model: &[u8]) {
    assert!(model == *REFERENCE_MODEL, "the model differs from that of a run without faults");
}

/// Sends a signal, such as `TERM`, to the process with this id.
pub fn signal(name: &str, process: u32) {
    let status = Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap();
    assert!(status.success());
}

struct LiveProcess {
    id: u32,
    parent: Option<u32>,
}

fn live_processes() -> Vec<LiveProcess> {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .map(|process| LiveProcess { id: process.pid().as_u32(), parent: process.parent().map(Pid::as_u32) })
        .collect()
}

/// The ids of the live processes that `parent` started.
pub fn children(parent: &Running) -> Vec<u32> {
    live_processes()
        .iter()
        .filter(|process| process.parent == Some(parent.id()))
        .map(|process| process.id)
        .collect()
}

pub fn have_all_exited(ids: &[u32]) -> bool {
    live_processes().iter().all(|process| !ids.contains(&process.id))
}
