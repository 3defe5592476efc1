//! The three walks of the manual, run as they are written: on simulated games, and with variables that keep them small.

use std::{collections::VecDeque, env, fs, os::unix::fs::symlink, path::Path, process::Command};

use chessprint_dataset::simulate::Population;
use chessprint_store::Seed;

use crate::{
    lc0::with_network,
    server::Server,
    support::{Sandbox, fixture, succeeded, text, wait_until},
};

const SMALL: &str = "TRAIN_STEPS=6 BATCH_PLAYERS=4 BATCH_GAMES=4 BATCH_EXAMPLES=8 MODEL_OUTCOME_CELLS=4,4 MODEL_THESIS_BLOCKS=1 \
                     VALIDATE_BATCHES=1 VALIDATE_PATIENCE=1 EVALUATE_POSITIONS=100 EVALUATE_CONDITIONS=shuffled \
                     EVALUATE_REFERENCE_GAMES=8 WHITENING_GAMES=8 SCHEDULE_KIND=constant";

/// Someone who follows a page.
struct Reader {
    sandbox: Sandbox,
    lichess: Server,
    /// The language and the text of each block of code that is still to come.
    blocks: VecDeque<(String, String)>,
    variables: String,
}

impl Reader {
    fn of(page: &str) -> Self {
        let (sandbox, lichess) = (Sandbox::new(), Server::start());
        for folder in ["dumps", "ledger"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        let population = Population { players: 12, games_a_month: 150, seed: Seed(1) };
        population.write_dumps(&sandbox.path("dumps")).unwrap();
        lichess.mirror(&sandbox, "2013");
        fs::remove_dir_all(sandbox.path("dumps")).unwrap();
        sandbox.write("student.pgn", population.month("2022-01").unwrap());
        for folder in ["deploy", "examples"] {
            symlink(fixture("..").join(folder), sandbox.path(folder)).unwrap();
        }
        let student = text(&sandbox.json("games student.pgn")[0]["white"]);
        let page =
            fs::read_to_string(fixture(&format!("../docs/{page}.md"))).unwrap().replace("alder", &student);
        let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
        let blocks = blocks.map(|(language, code)| (language.into(), code.into())).collect();
        Self { sandbox, lichess, blocks, variables: SMALL.into() }
    }

    #[track_caller]
    fn run(&self, language: &str, code: &str) -> String {
        let built = Path::new(env!("CARGO_BIN_EXE_chessprint")).parent().unwrap();
        let path =
            format!("{}:{}:{}", built.display(), fixture("slurm").display(), env::var("PATH").unwrap());
        let variables = self.variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        let mut command = Command::new(if language == "python" { "python3" } else { "bash" });
        command
            .args((language == "sh").then_some("-e"))
            .args(["-c", code])
            .current_dir(self.sandbox.path(""));
        command.envs(variables.map(|(name, value)| (format!("CHESSPRINT_{name}"), value)));
        command.env("CHESSPRINT_SOURCES_LICHESS_DUMPS", format!("{}/dumps", self.lichess.url));
        command
            .env("PATH", path)
            .env("PYTHONPATH", "examples/pytorch")
            .env("LEDGER", self.sandbox.path("ledger"));
        succeeded(command.output().unwrap()).0
    }

    /// Runs the next block, which must print each of `parts`.
    #[track_caller]
    fn sees(&mut self, parts: &[&str]) -> String {
        let (language, code) = self.blocks.pop_front().unwrap();
        let output = self.run(&language, &code);
        assert!(parts.iter().all(|part| output.contains(part)), "{code}{output}");
        output
    }

    fn waits_for_a_team_of(&self, workers: usize) {
        wait_until(|| {
            let status = self.run("sh", "chessprint status first --json || true");
            status.matches(r#""state":"working""#).count() == workers && status.contains("% of a step")
        });
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = Command::new(fixture("slurm/scancel"))
            .arg("--me")
            .env("LEDGER", self.sandbox.path("ledger"))
            .output();
    }
}

#[test]
fn a_coach_gets_an_engine_and_similar_players() {
    let mut coach = Reader::of("for-coaches");
    coach.sandbox.write("maia-1500.pb.gz", with_network(Sandbox::new()).read("net.pb"));
    let said = coach.sees(&["report.html", "/engine"]);
    let engine = said.lines().last().unwrap().trim();
    assert!(
        coach
            .run("sh", &format!("cd / && printf 'position startpos\\ngo\\n' | '{engine}'"))
            .contains("bestmove")
    );
    coach.sees(&["1...", "%"]);
    coach.sees(&["plays most like"]);
    assert!(coach.blocks.is_empty());
}

#[test]
#[ignore = "needs PyTorch and pyarrow, which .ci/run installs"]
fn a_researcher_runs_both_papers_and_gets_the_same_vectors_in_python() {
    let mut researcher = Reader::of("for-researchers");
    researcher.sees(&["thesis/run/report.html", "thesis-moves/report.html"]);
    researcher.sees(&["algebraic", "68.9%"]);
    researcher.sees(&["model.compact.hidden", "384"]);
    researcher.sees(&["Wrote"]);
    researcher.sees(&["numbers in the vector"]);
    assert_eq!(researcher.sees(&[]).matches("apart").count(), 5);
    assert!(researcher.blocks.is_empty());
    researcher
        .run("sh", "chessprint run student.pgn --out compact; python3 examples/pytorch/vectors.py compact");
}

#[test]
fn an_operator_loses_a_node_and_is_told_what_is_slow() {
    let mut operator = Reader::of("for-operators");
    operator.variables = SMALL.replace("TRAIN_STEPS=6", "");
    operator.sees(&["census", "train", "evaluate"]);
    operator.waits_for_a_team_of(3);
    operator.sees(&["3 workers, 3 ingest services", "#token="]);
    operator.sees(&[]);
    operator.waits_for_a_team_of(2);
    operator.sees(&["2 workers", "% of a step"]);
    operator.sees(&[]);
    wait_until(|| operator.run("sh", "cat first/logs/train-*").contains("the same command resumes it"));
    assert!(operator.blocks.is_empty() && !operator.sandbox.list("first/run/checkpoints").is_empty());
}

#[test]
fn slurm_trains_and_evaluates_the_other_tasks() {
    let operator = Reader::of("for-operators");
    operator.sandbox.write("net.pb", with_network(Sandbox::new()).read("net.pb"));
    operator.run("sh", "chessprint run student.pgn --out style");
    operator.sandbox.write("tune.toml", "preset = 'tune'");
    operator.run("sh", "deploy/slurm/submit --out moves --task moves --style style --base net.pb --config tune.toml student.pgn");
    wait_until(|| operator.sandbox.path("moves/run/report.html").exists());
    assert_eq!(operator.sandbox.list("moves/run/assets").len(), 3);
}
