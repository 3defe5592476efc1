use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use chessprint_dataset::simulate::Population;
use chessprint_store::{Location, Seed};
use serde_json::Value;
use tempfile::TempDir;

/// Flags for a network that takes a few milliseconds a step.
pub const TINY: &str = "--preset demo --set batch.players=8 --set batch.games=4 --set model.compact.width=16 \
                        --set model.compact.hidden=16 --set model.embedding=16";

/// A temporary folder in which commands run. Their words are split at spaces.
pub struct Sandbox(TempDir);

/// A child process that does not outlive its test.
pub struct Running(pub Child);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With three dumps of 20 simulated players in `dumps`, and their dataset in `data`.
    pub fn with_dataset() -> Self {
        Self::with_games_a_month(150)
    }

    pub fn with_games_a_month(games_a_month: usize) -> Self {
        let sandbox = Self::new();
        fs::create_dir(sandbox.path("dumps")).unwrap();
        Population { players: 20, games_a_month, seed: Seed(1) }.write_dumps(&sandbox.path("dumps")).unwrap();
        sandbox.json("ingest dumps --out data");
        sandbox
    }

    /// The same with a briefly trained model in `run`.
    pub fn with_model() -> Self {
        let sandbox = Self::with_dataset();
        sandbox.json(&format!("train style --data data --out run --steps 20 {TINY}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn place(&self, name: &str) -> Location {
        Location::on_disk(&self.path(name))
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chessprint"));
        command.args(words.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, words: &str) -> Running {
        Running(self.command(words).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Standard output and error of a command that must succeed.
    #[track_caller]
    pub fn text(&self, words: &str) -> (String, String) {
        succeeded(self.command(words).output().unwrap())
    }

    /// The lines of a command that must succeed.
    #[track_caller]
    pub fn json(&self, words: &str) -> Vec<Value> {
        lines(&self.text(&format!("{words} --json")).0)
    }

    /// Runs a command that must end with `status` and one line of error that holds each of `parts`.
    #[track_caller]
    pub fn fails(&self, words: &str, status: i32, parts: &[&str]) {
        let output = self.command(words).output().unwrap();
        let error =
            String::from_utf8(output.stderr).unwrap().replace("\nFor more information, try '--help'.\n", "");
        assert_eq!((output.status.code(), error.lines().count()), (Some(status), 1), "{words}: {error}");
        assert!(parts.iter().all(|part| error.contains(part)), "{words}: {error}");
    }

    /// What an engine answers to some lines, but for its remarks on the moves.
    pub fn uci(&self, flags: &str, lines: &str) -> Vec<String> {
        self.write("lines", lines);
        let output =
            self.command(&format!("uci {flags}")).stdin(fs::File::open(self.path("lines")).unwrap()).output();
        let answers = succeeded(output.unwrap()).0;
        answers
            .lines()
            .filter(|line| !line.starts_with("info depth") && !line.contains("the chance"))
            .map(String::from)
            .collect()
    }

    /// The steps in a run's log, which may be half written.
    pub fn steps(&self, run: &str) -> Vec<u64> {
        let records = chessprint_store::MetricsLog::read(&self.place(run).join("metrics.jsonl")).unwrap();
        records.iter().map(|record| record.step).collect()
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> (String, String) {
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{}: {error}", output.status);
    (out, error)
}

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
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting");
        sleep(Duration::from_millis(2));
    }
}

/// A file or folder under `tests/`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// A game as PGN. Later tags replace earlier ones of the same name.
pub fn game(tags: &[(&str, &str)], moves: &str) -> String {
    let defaults = [("Event", "Rated Blitz game"), ("Result", "1-0"), ("TimeControl", "180+2")];
    let defaults = defaults.iter().filter(|(name, _)| tags.iter().all(|(given, _)| given != name));
    let header: String =
        defaults.chain(tags).map(|(name, value)| format!("[{name} \"{value}\"]\n")).collect();
    format!("{header}\n{moves} 1-0\n\n")
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
