//! What the tests of several processes share.

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    sync::LazyLock,
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::support::{Running, Sandbox, fixture, wait_until};

pub const STEPS: u64 = 400;
/// A network with batch norm, in shards that two or three workers cannot share evenly.
pub const JOB: &str = "style --data data --config tiny.toml --set batch.window=6 --set batch.games=5 \
                       --set batch.shards=7 --set schedule.kind=constant";
const MEMBER: &str = "--rendezvous address --token-file token";

/// The model that one undisturbed worker ends on.
static UNDISTURBED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = Sandbox::for_cluster();
    sandbox.json(&format!("train {JOB} --out run --steps {STEPS}"));
    sandbox.read("run/model.safetensors")
});

impl Sandbox {
    pub fn for_cluster() -> Self {
        let sandbox = Self::with_dataset();
        fs::copy(fixture("recorded/tiny.toml"), sandbox.path("tiny.toml")).unwrap();
        sandbox.write("token", "0123456789abcdef");
        sandbox
    }

    /// Starts a command whose standard error is added to the [`log`](Self::log).
    pub fn start(&self, words: &str) -> Running {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Running(self.command(words).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn train(&self, flags: &str) -> Running {
        self.start(&format!("train {JOB} --out run --steps {STEPS} {flags}"))
    }

    pub fn coordinator(&self, flags: &str) -> Running {
        self.start(&format!(
            "serve coordinator {JOB} --out run --steps {STEPS} --listen 127.0.0.1:0 {MEMBER} {flags}"
        ))
    }

    pub fn ingest(&self, flags: &str) -> Running {
        self.start(&format!("serve ingest --data data {MEMBER} {flags}"))
    }

    pub fn worker(&self, flags: &str) -> Running {
        self.start(&format!("serve worker --threads 1 {MEMBER} {flags}"))
    }

    /// Waits until the run has taken so many more steps, and is not yet over.
    #[track_caller]
    pub fn advance(&self, steps: usize) {
        let target = self.steps("run").len() + steps;
        wait_until(|| self.steps("run").len() >= target);
        assert!(self.steps("run").len() < STEPS as usize, "the run ended too soon:\n{}", self.log());
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str, times: usize) {
        wait_until(|| self.log().matches(text).count() >= times);
    }

    #[track_caller]
    pub fn assert_exits(&self, process: &mut Running, status: i32) {
        wait_until(|| process.0.try_wait().unwrap().is_some());
        assert_eq!(process.0.wait().unwrap().code(), Some(status), "{}", self.log());
    }

    /// The processes all succeed, each step is logged once, and the model is that of an undisturbed run.
    #[track_caller]
    pub fn assert_ends_well(&self, processes: impl IntoIterator<Item = Running>) {
        processes.into_iter().for_each(|mut process| self.assert_exits(&mut process, 0));
        assert_eq!(self.steps("run"), (1..=STEPS).collect::<Vec<_>>());
        assert_undisturbed(&self.read("run/model.safetensors"));
    }
}

#[track_caller]
pub fn assert_undisturbed(model: &[u8]) {
    assert!(model == *UNDISTURBED);
}

pub fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// Each live process, with its parent.
fn processes() -> Vec<(u32, Option<u32>)> {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let live = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    live.map(|process| (process.pid().as_u32(), process.parent().map(Pid::as_u32))).collect()
}

pub fn children(parent: &Running) -> Vec<u32> {
    processes().into_iter().filter(|&(_, of)| of == Some(parent.0.id())).map(|(id, _)| id).collect()
}

pub fn are_gone(ids: &[u32]) -> bool {
    processes().iter().all(|(id, _)| !ids.contains(id))
}
