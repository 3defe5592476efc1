//! The manual's guides, run as they are written: on simulated games, and with settings that keep them small.

use std::{
    collections::VecDeque, env, fs, net::TcpListener, os::unix::fs::symlink, path::Path, process::Command,
};

use chessprint_dataset::simulate::Population;
use chessprint_store::Seed;

use crate::{
    lc0_network::Lc0Network,
    mock_server::MockServer,
    support::{Sandbox, assert_contains, fixture, stdout_of, text, wait_until},
};

/// Environment variables that shrink every job without a change to the guide's commands.
const SMALL_SETTINGS: [(&str, &str); 13] = [
    ("CHESSPRINT_TRAIN_STEPS", "6"),
    ("CHESSPRINT_BATCH_PLAYERS", "4"),
    ("CHESSPRINT_BATCH_GAMES", "4"),
    ("CHESSPRINT_BATCH_EXAMPLES", "8"),
    ("CHESSPRINT_MODEL_OUTCOME_CELLS", "4,4"),
    ("CHESSPRINT_MODEL_THESIS_BLOCKS", "1"),
    ("CHESSPRINT_VALIDATE_BATCHES", "1"),
    ("CHESSPRINT_VALIDATE_PATIENCE", "1"),
    ("CHESSPRINT_EVALUATE_POSITIONS", "100"),
    ("CHESSPRINT_EVALUATE_CONDITIONS", "shuffled"),
    ("CHESSPRINT_EVALUATE_REFERENCE_GAMES", "8"),
    ("CHESSPRINT_WHITENING_GAMES", "8"),
    ("CHESSPRINT_SCHEDULE_KIND", "constant"),
];

/// A fenced block of a Markdown page.
struct CodeBlock {
    language: String,
    code: String,
}

fn code_blocks(page: &str) -> VecDeque<CodeBlock> {
    let mut blocks = VecDeque::new();
    for fenced in page.split("```").skip(1).step_by(2) {
        let (language, code) = fenced.split_once('\n').unwrap();
        blocks.push_back(CodeBlock { language: language.into(), code: code.into() });
    }
    blocks
}

/// A page of `docs/` that is being followed, with stand-ins for Lichess and, from `tests/slurm`, for Slurm.
struct Guide {
    sandbox: Sandbox,
    lichess: MockServer,
    /// The blocks that have not run yet.
    blocks: VecDeque<CodeBlock>,
    /// Environment variables for every command.
    settings: Vec<(&'static str, &'static str)>,
}

impl Guide {
    fn open(page: &str) -> Self {
        let sandbox = Sandbox::new();
        let lichess = MockServer::start();
        // The stand-in for Slurm keeps its state in `ledger`.
        for folder in ["dumps", "ledger"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        let population = Population { players: 12, games_per_month: 150, seed: Seed(1) };
        population.write_dumps(&sandbox.path("dumps")).unwrap();
        lichess.mirror(&sandbox, "2013");
        fs::remove_dir_all(sandbox.path("dumps")).unwrap();
        sandbox.write("student.pgn", population.month("2022-01").unwrap());
        for folder in ["deploy", "examples"] {
            symlink(fixture("..").join(folder), sandbox.path(folder)).unwrap();
        }

        // The guides' example player becomes one of the simulated players.
        let student = text(&sandbox.first_row("games student.pgn")["white"]);
        let page = fs::read_to_string(fixture(&format!("../docs/{page}.md"))).unwrap();
        let blocks = code_blocks(&page.replace("alder", &student));
        Self { sandbox, lichess, blocks, settings: SMALL_SETTINGS.into() }
    }

    /// Runs code that must succeed, and returns its standard output.
    #[track_caller]
    fn run(&self, language: &str, code: &str) -> String {
        let binary_folder = Path::new(env!("CARGO_BIN_EXE_chessprint")).parent().unwrap();
        let slurm_folder = fixture("slurm");
        let inherited = env::var("PATH").unwrap();
        let path = format!("{}:{}:{inherited}", binary_folder.display(), slurm_folder.display());

        let mut command = Command::new(if language == "python" { "python3" } else { "bash" });
        if language == "sh" {
            command.arg("-e");
        }
        command
            .args(["-c", code])
            .current_dir(self.sandbox.path(""))
            .envs(self.settings.iter().copied())
            .env("CHESSPRINT_SOURCES_LICHESS_DUMPS", format!("{}/dumps", self.lichess.url))
            .env("PATH", path)
            .env("LEDGER", self.sandbox.path("ledger"));
        stdout_of(&mut command)
    }

    #[track_caller]
    fn shell(&self, code: &str) -> String {
        self.run("sh", code)
    }

    /// Runs the page's next block, which must print each of `parts`, and returns its standard output.
    #[track_caller]
    fn run_next_block(&mut self, parts: &[&str]) -> String {
        let CodeBlock { language, code } = self.blocks.pop_front().unwrap();
        let output = self.run(&language, &code);
        for part in parts {
            assert!(output.contains(part), "{part:?} is not in the output of:\n{code}{output}");
        }
        output
    }

    /// Waits until the operator's run trains on this many workers, and has timed a step.
    fn wait_for_workers(&self, workers: usize) {
        wait_until(|| {
            let status = self.shell("chessprint status first --json || true");
            status.matches(r#""state":"working""#).count() == workers && status.contains("% of a step")
        });
    }
}

impl Drop for Guide {
    /// Cancels the jobs that this guide submitted.
    fn drop(&mut self) {
        let _ = Command::new(fixture("slurm/scancel"))
            .arg("--me")
            .env("LEDGER", self.sandbox.path("ledger"))
            .output();
    }
}

#[test]
fn a_coach_gets_an_engine_and_similar_players() {
    let mut guide = Guide::open("for-coaches");
    guide.sandbox.write("maia-1500.pb.gz", Lc0Network::SUPPORTED.encode());
    let output = guide.run_next_block(&["report.html", "/engine"]);
    let engine = output.lines().last().unwrap().trim();
    let answer = guide.shell(&format!("cd / && printf 'position startpos\\ngo\\n' | '{engine}'"));
    assert_contains(&answer, "bestmove");
    guide.run_next_block(&["1...", "%"]);
    guide.run_next_block(&["plays most like"]);
    assert!(guide.blocks.is_empty());
}

#[test]
#[ignore = "needs the Python package and PyTorch, which .ci/run installs"]
fn a_researcher_scores_an_encoder_and_runs_both_papers_in_python() {
    let mut guide = Guide::open("for-researchers");
    // It installs the package.
    guide.blocks.pop_front();
    guide.run_next_block(&["thesis/run/report.html"]);
    guide.run_next_block(&["42, 8, 8)"]);
    guide.run_next_block(&["step 100", "P@1", "cosface/report/report.html"]);
    guide.run_next_block(&["seats", "Trained"]);
    guide.run_next_block(&["model.compact.hidden", "384", "2 seeds"]);
    guide.run_next_block(&["thesis-moves/report.html", "algebraic", "68.9%"]);
    assert!(guide.blocks.is_empty());
    assert_eq!(guide.shell("python3 examples/pytorch/vectors.py thesis").matches("apart").count(), 5);
    guide.shell("chessprint run student.pgn --out compact; python3 examples/pytorch/vectors.py compact");
}

#[test]
fn an_integrator_asks_over_http_and_keeps_the_gallery_up() {
    let mut guide = Guide::open("for-integrators");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let [start, python, monthly] =
        [(); 3].map(|()| guide.blocks.pop_front().unwrap().code.replace("127.0.0.1:7420", &address));
    guide.sandbox.write("ask.py", python);
    guide.sandbox.write("games.pgn", guide.sandbox.read("student.pgn"));
    let start = start.replace("serve api", &format!("serve api --listen {address}"));
    let output = guide
        .shell(&format!("trap 'kill %1' EXIT; export no_proxy=127.0.0.1\n{start}python3 ask.py\n{monthly}"));
    for part in ["\"likeliest\":", "Merged 0 new players", "removed the vector"] {
        assert_contains(&output, part);
    }
    guide.run_next_block(&["199 selected"]);
    assert!(
        !guide.shell("chessprint players site/gallery; chessprint players next").contains("simulated007")
    );
    assert!(guide.blocks.is_empty());
}

#[test]
fn an_operator_loses_a_node_and_is_told_what_is_slow() {
    let mut guide = Guide::open("for-operators");
    // The guide sets a number of steps that outlasts the test.
    guide.settings.retain(|&(name, _)| name != "CHESSPRINT_TRAIN_STEPS");
    guide.run_next_block(&["census", "train", "evaluate"]);
    guide.wait_for_workers(3);
    guide.run_next_block(&["3 workers, 3 ingest services", "#token="]);

    // This block takes a node down.
    guide.run_next_block(&[]);
    guide.wait_for_workers(2);
    guide.run_next_block(&["2 workers", "% of a step"]);

    // This block cancels the job.
    guide.run_next_block(&[]);
    wait_until(|| guide.shell("cat first/logs/train-*").contains("the same command resumes it"));
    assert!(guide.blocks.is_empty());
    assert!(!guide.sandbox.list("first/run/checkpoints").is_empty());
}

#[test]
fn slurm_requeues_a_job_that_loses_its_first_node() {
    let mut guide = Guide::open("for-operators");
    guide.settings.retain(|&(name, _)| name != "CHESSPRINT_TRAIN_STEPS");
    guide.settings.push(("NODE_CHECK_SECONDS", "0.2"));
    guide.run_next_block(&["train"]);
    guide.wait_for_workers(3);

    guide.shell("scontrol update nodename=n1 state=down reason=drill");
    let log = || guide.shell("cat first/logs/train-*");
    wait_until(|| log().matches("the coordinator listens").count() == 2);
    assert_contains(&log(), "the job has lost its first node");
    guide.wait_for_workers(3);
}

#[test]
fn slurm_trains_and_evaluates_the_other_tasks() {
    let guide = Guide::open("for-operators");
    guide.sandbox.write("net.pb", Lc0Network::SUPPORTED.encode());
    guide.shell("chessprint run student.pgn --out style");
    guide.sandbox.write("tune.toml", "preset = 'tune'");
    guide.shell(
        "deploy/slurm/submit --out moves --task moves --style style --base net.pb --config tune.toml student.pgn",
    );
    wait_until(|| guide.sandbox.path("moves/run/report.html").exists());
    assert_eq!(guide.sandbox.list("moves/run/assets"), ["base.pb.gz", "style.safetensors"]);
    assert!(!guide.sandbox.list("moves/run/prepared").is_empty());
}

#[test]
fn slurm_shares_a_style_models_evaluation_among_its_parts() {
    let guide = Guide::open("for-operators");
    guide.shell("deploy/slurm/submit --out style --parts 2 student.pgn");
    wait_until(|| guide.sandbox.path("style/run/report.html").exists());
    assert_eq!(guide.shell("cat style/logs/embed-*").matches("This part is done").count(), 2);
}
