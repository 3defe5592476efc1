//! Running the binary against the test doubles, and comparing the runs' losses.

use std::{
    env,
    fs::File,
    iter,
    path::PathBuf,
    process::{Command, Stdio},
};

use chessprint_store::MetricsLog;
use serde_json::Value;

use crate::support::{Running, Sandbox, lines, succeeded, wait_until};

pub const F32: &str = "--set runtime.precision=f32";
pub const BF16: &str = "--set runtime.precision=bf16";
/// How a double begins the line with which it aborts.
pub const REFUSAL: &str = "CUDA double:";

/// Runs a sandbox's commands with the doubles in place of NVIDIA's libraries.
pub struct Doubles<'a> {
    sandbox: &'a Sandbox,
    variables: Vec<(&'static str, &'static str)>,
}

impl<'a> Doubles<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, variables: Vec::new() }
    }

    /// Sets one of the variables in `tests/doubles/driver/options.h`.
    pub fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    pub fn command(&self, words: &str) -> Command {
        let doubles =
            env::var_os("CUDA_DOUBLES").expect("`.ci/cuda` builds the doubles, and sets CUDA_DOUBLES");
        let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = iter::once(PathBuf::from(doubles)).chain(env::split_paths(&inherited));
        let mut command = self.sandbox.command(words);
        command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        command.envs(self.variables.iter().copied());
        command
    }

    /// The lines of a command that must succeed.
    #[track_caller]
    pub fn json(&self, words: &str) -> Vec<Value> {
        let (out, errors) = succeeded(self.command(&format!("{words} --json")).output().unwrap());
        // `train` replaces a worker that aborts, so its success proves too little.
        assert!(!errors.contains(REFUSAL), "{words}: {errors}");
        lines(&out)
    }

    /// Starts a command whose standard error is added to the sandbox's log.
    pub fn start(&self, words: &str) -> Running {
        let log = File::options().create(true).append(true).open(self.sandbox.path("log")).unwrap();
        Running(self.command(words).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    /// Runs a command until a double refuses it, which must be for `fault`.
    #[track_caller]
    pub fn assert_refuses(&self, words: &str, fault: &str) {
        let mut running = self.start(words);
        wait_until(|| running.0.try_wait().unwrap().is_some() || self.sandbox.log().contains(REFUSAL));
        let log = self.sandbox.log();
        assert!(log.contains(&format!("{REFUSAL} {fault}")), "{log}");
    }
}

pub fn losses(sandbox: &Sandbox, run: &str) -> Vec<f32> {
    let records = MetricsLog::read(&sandbox.location(run).join("metrics.jsonl")).unwrap();
    records.iter().map(|record| record.loss).collect()
}

#[track_caller]
fn assert_within(share: f32, found: &[f32], expected: &[f32]) {
    assert!(!expected.is_empty());
    assert_eq!(found.len(), expected.len());
    let is_close = |(found, expected): (&f32, &f32)| (found - expected).abs() <= share * expected.abs();
    assert!(iter::zip(found, expected).all(is_close), "{found:?}\nis not within {share} of\n{expected:?}");
}

/// Two runs in f32 agree closely until rounding flips some ReLU, which is rare in the first steps.
#[track_caller]
pub fn assert_same_in_f32(found: &[f32], expected: &[f32]) {
    assert_within(2e-4, &found[..5], &expected[..5]);
    assert_within(0.02, found, expected);
}

#[track_caller]
pub fn assert_same_in_bf16(found: &[f32], expected: &[f32]) {
    assert_within(0.05, found, expected);
}
