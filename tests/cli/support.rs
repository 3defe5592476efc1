//! Running the binary in a temporary folder, and reading what it prints.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use chessprint_dataset::simulate::Population;
use chessprint_store::{Location, MetricsLog, Seed, StepRecord};
use serde_json::Value;
use tempfile::TempDir;

/// Flags for a network that takes a few milliseconds a step.
pub const TINY: &str = "--preset demo --set batch.players=8 --set batch.games=4 --set model.compact.width=16 \
                        --set model.compact.hidden=16 --set model.embedding=16";

/// The exit status of a job that failed.
pub const FAILURE: i32 = 1;
/// The exit status for wrong flags or settings.
pub const USAGE_ERROR: i32 = 2;
/// The exit status of a job that a signal stopped, and that the same command resumes.
pub const INTERRUPTED: i32 = 75;

/// How far a number may move, since other processors and other batches round differently.
const ROUNDING: f64 = 2e-3;
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A temporary folder in which commands run. A command is given as `words`: its arguments, separated by spaces.
pub struct Sandbox(TempDir);

/// A child process that is killed when dropped, so that it does not outlive its test.
pub struct Running(pub Child);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With three dumps of 20 simulated players in `dumps`, and their dataset in `data`.
    pub fn with_dataset() -> Self {
        Self::with_games_a_month(150)
    }

    /// Like [`with_dataset`](Self::with_dataset), with this many games in each dump.
    pub fn with_games_a_month(games_per_month: usize) -> Self {
        let sandbox = Self::new();
        fs::create_dir(sandbox.path("dumps")).unwrap();
        Population { players: 20, games_per_month, seed: Seed(1) }
            .write_dumps(&sandbox.path("dumps"))
            .unwrap();
        sandbox.json("ingest dumps --out data");
        sandbox
    }

    /// Like [`with_dataset`](Self::with_dataset), with a briefly trained style model in `run`.
    pub fn with_model() -> Self {
        let sandbox = Self::with_dataset();
        sandbox.json(&format!("train style --data data --out run --steps 20 {TINY}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A path as the store crate takes it.
    pub fn location(&self, name: &str) -> Location {
        Location::on_disk(&self.path(name))
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The bytes of a run's finished model.
    pub fn read_model(&self, run: &str) -> Vec<u8> {
        self.read(&format!("{run}/model.safetensors"))
    }

    /// Equal for datasets that hold the same games and players.
    pub fn fingerprint(&self, data: &str) -> Value {
        let manifest: Value = serde_json::from_slice(&self.read(&format!("{data}/manifest.json"))).unwrap();
        assert!(manifest["fingerprint"].is_string());
        manifest["fingerprint"].clone()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Makes `to` a copy of the files in a folder.
    pub fn copy_folder(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        fs::create_dir(self.path(to)).unwrap();
        for name in self.list(from) {
            let source = self.path(from).join(&name);
            if source.is_file() {
                fs::copy(source, self.path(to).join(&name)).unwrap();
            }
        }
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chessprint"));
        command.args(words.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Starts a command without waiting for it.
    pub fn spawn(&self, words: &str) -> Running {
        Running(self.command(words).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Standard output and error of a command that must succeed.
    #[track_caller]
    pub fn text(&self, words: &str) -> (String, String) {
        succeeded(self.command(words).output().unwrap())
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn stdout(&self, words: &str) -> String {
        let (stdout, _) = self.text(words);
        stdout
    }

    /// Standard error of a command that must succeed, which holds its log and its warnings.
    #[track_caller]
    pub fn stderr(&self, words: &str) -> String {
        let (_, stderr) = self.text(words);
        stderr
    }

    /// Runs a command with `--json`, and returns the rows that it prints. It must succeed.
    #[track_caller]
    pub fn json(&self, words: &str) -> Vec<Value> {
        lines(&self.stdout(&format!("{words} --json")))
    }

    /// The first row of [`json`](Self::json).
    #[track_caller]
    pub fn first_row(&self, words: &str) -> Value {
        self.json(words).remove(0)
    }

    /// Runs a command that must exit with `status` and print one line of error that contains each of `parts`.
    #[track_caller]
    pub fn fails(&self, words: &str, status: i32, parts: &[&str]) {
        let output = self.command(words).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let error = stderr.replace("\nFor more information, try '--help'.\n", "");
        assert_eq!(output.status.code(), Some(status), "{words}: {error}");
        assert_eq!(error.lines().count(), 1, "{words}: {error}");
        for part in parts {
            assert!(error.contains(part), "{words}: {part:?} is not in: {error}");
        }
    }

    /// Sends `input` to the UCI engine, and returns its answers without the `info` lines about its candidate moves.
    pub fn uci(&self, flags: &str, input: &str) -> Vec<String> {
        self.write("lines", input);
        let stdin = fs::File::open(self.path("lines")).unwrap();
        stdout_of(self.command(&format!("uci {flags}")).stdin(stdin))
            .lines()
            .filter(|line| !line.starts_with("info depth") && !line.contains("the chance"))
            .map(String::from)
            .collect()
    }

    /// The records in a run's `metrics.jsonl`, which may be half written.
    pub fn metrics(&self, run: &str) -> Vec<StepRecord> {
        MetricsLog::read(&self.location(run).join("metrics.jsonl")).unwrap()
    }

    /// The numbers of the steps that a run has logged so far.
    pub fn steps(&self, run: &str) -> Vec<u64> {
        self.metrics(run).iter().map(|record| record.step).collect()
    }

    /// Asserts that two runs produced bit-identical models.
    #[track_caller]
    pub fn assert_same_model(&self, run: &str, other: &str) {
        assert!(self.read_model(run) == self.read_model(other), "the models of {run} and {other} differ");
    }
}

/// Asserts that a process succeeded, and returns its standard output and error.
#[track_caller]
pub fn succeeded(output: Output) -> (String, String) {
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {stderr}", output.status);
    (stdout, stderr)
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let (stdout, _) = succeeded(command.output().unwrap());
    stdout
}

/// Parses JSON Lines.
pub fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

#[track_caller]
pub fn array(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The value of `key` in each row.
pub fn column(rows: &[Value], key: &str) -> Vec<Value> {
    rows.iter().map(|row| row[key].clone()).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Asserts that two numbers differ by less than `tolerance`.
#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() < tolerance, "{found} is not within {tolerance} of {expected}");
}

/// Asserts that the lines that were `found` say all that the `expected` ones do, but for rounding. They may have more keys.
#[track_caller]
pub fn assert_agree(expected: &[Value], found: &[Value]) {
    assert!(!expected.is_empty());
    assert_eq!(found.len(), expected.len());
    for (expected, found) in expected.iter().zip(found) {
        assert!(agrees(expected, found), "{found} should be {expected}");
    }
}

fn agrees(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(key, expected)| found.get(key).is_some_and(|found| agrees(expected, found)))
        }
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len()
                && expected.iter().zip(found).all(|(expected, found)| agrees(expected, found))
        }
        _ => match (expected.as_f64(), found.as_f64()) {
            (Some(expected), Some(found)) => (expected - found).abs() < ROUNDING,
            _ => expected == found,
        },
    }
}

/// Polls until `condition` holds, and panics after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < WAIT_TIMEOUT, "gave up waiting");
        sleep(POLL_INTERVAL);
    }
}

/// A file or folder under `tests/`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The file name of a step's checkpoint.
pub fn checkpoint_name(step: usize) -> String {
    format!("step-{step:08}.safetensors")
}

/// A month of games among 20 simulated players, in PGN.
pub fn simulated_month(month: &str, games: usize) -> String {
    Population { players: 20, games_per_month: games, seed: Seed(1) }.month(month).unwrap()
}

/// A game as PGN: a rated blitz game that White won, unless `tags` say otherwise.
pub fn game(tags: &[(&str, &str)], moves: &str) -> String {
    let defaults = [("Event", "Rated Blitz game"), ("Result", "1-0"), ("TimeControl", "180+2")];
    let defaults = defaults.iter().filter(|(name, _)| tags.iter().all(|(given, _)| given != name));
    let header: String =
        defaults.chain(tags).map(|(name, value)| format!("[{name} \"{value}\"]\n")).collect();
    format!("{header}\n{moves} 1-0\n\n")
}

/// A [`game`] between two named players.
pub fn game_between(white: &str, black: &str, moves: &str) -> String {
    game(&[("White", white), ("Black", black)], moves)
}

impl Running {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// Waits for the process, and returns its exit status, or `None` if a signal killed it.
    pub fn exit_status(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }

    /// Kills the process with no warning, as a crash would, and waits until it is gone.
    pub fn kill(self) {
        drop(self);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
