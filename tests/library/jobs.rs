use std::{fs, process::Command, thread};

use chessprint::{
    EnrollRequest, Error, EvaluateRequest, IdentifyRequest, Options, PredictMovesRequest,
    PredictOutcomeRequest, Scores, Task,
};
use serde_json::Value;

use crate::support::{Project, stored, tiny};

const GAMES: &str =
    "[White \"a\"]\n[Black \"b\"]\n\n1. e4 e5 2. Nf3 *\n\n[White \"a\"]\n[Black \"c\"]\n\n1. e4 e4 *\n";

/// Every job once, for each task.
#[test]
fn every_job_runs_in_one_process() {
    let project = Project::new();
    let options = tiny(3);
    let games = [project.path("games.pgn")];
    fs::write(&games[0], GAMES).unwrap();

    let ingested =
        chessprint::ingest(&games, project.path("few"), &Options::new().set("select.rule", "all")).unwrap();
    assert_eq!((ingested.games_read, ingested.games_kept), (2, 1));
    assert_eq!(ingested.skipped["illegal_move"], 1);

    for task in [Task::Style, Task::Moves, Task::Outcome] {
        let trained = chessprint::train(&project.training(task, task.name()), &options).unwrap();
        assert_eq!(trained.steps, 3);
        let evaluated =
            chessprint::evaluate(&EvaluateRequest::new(project.path(task.name())), &options).unwrap();
        let (headline, place_in_report) = match (task, evaluated.scores) {
            (Task::Style, Scores::Style { p_at_1, .. }) => (p_at_1, "/everyone/0/p_at_1"),
            (Task::Moves, Scores::Moves { top_1, .. }) => (top_1, "/key_figures/0/1"),
            (Task::Outcome, Scores::Outcome { accuracy, ply: 20, is_still_running: true, .. }) => {
                (accuracy, "/key_figures/0/1")
            }
            other => panic!("{other:?}"),
        };
        let report = fs::read_to_string(project.path(task.name()).join("report.json")).unwrap();
        assert_eq!(report.parse::<Value>().unwrap().pointer(place_in_report), Some(&headline.into()));
        assert!(fs::read_to_string(evaluated.report_html).unwrap().contains("Written by chessprint "));
    }

    let request = EnrollRequest::from_sources(&games, project.path("style"), project.path("gallery"));
    assert_eq!(chessprint::enroll(&request, &options).unwrap().players_in_gallery, 2);
    let identified =
        chessprint::identify(&IdentifyRequest::new(&games, project.path("gallery")), &options).unwrap();
    let best: Vec<_> = identified.iter().map(|one| (&*one.player, &*one.matches[0].player)).collect();
    assert_eq!(best, [("a", "a"), ("b", "b")]);

    let request = PredictMovesRequest::from_sources(&games, project.path("moves"));
    let predicted = chessprint::predict_moves(&request, &options).unwrap();
    let played: Vec<_> =
        predicted[0].result.as_ref().unwrap().iter().map(|ply| ply.played.clone().unwrap()).collect();
    assert_eq!(played, ["e2e4", "e7e5", "g1f3"]);
    assert_eq!(predicted[1].result.as_ref().unwrap_err().reason, "illegal_move");

    let request = PredictOutcomeRequest::new(&games, project.path("outcome"));
    let forecasts = chessprint::predict_outcome(&request, &options).unwrap().remove(0).result.unwrap();
    assert_eq!(forecasts.len(), 1);
    assert_eq!(forecasts[0].ply, 3);
    assert!((forecasts[0].white + forecasts[0].draw + forecasts[0].black - 1.0).abs() < 1e-5);

    let version = Command::new(env!("CARGO_BIN_EXE_chessprint")).arg("--version").output().unwrap().stdout;
    for file in [
        "few/manifest.json",
        "style/run.json",
        "style/report.json",
        "moves/report.json",
        "gallery/gallery.json",
    ] {
        let stored: Value = fs::read_to_string(project.path(file)).unwrap().parse().unwrap();
        let [written_version, commit] =
            ["version", "commit"].map(|key| stored["written_by"][key].as_str().unwrap());
        assert!(
            version.starts_with(format!("chessprint {written_version} (commit {commit},").as_bytes()),
            "{file}"
        );
    }
}

/// The test above is run again as a process of its own, where the test harness captures nothing.
#[test]
fn the_jobs_print_nothing() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "jobs::every_job_runs_in_one_process", "--nocapture", "--format", "terse"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let lines: Vec<_> = stdout.lines().filter(|line| !line.is_empty()).collect();
    assert!(
        matches!(lines[..], ["running 1 test", ".", summary] if summary.starts_with("test result: ok")),
        "{stdout}"
    );
}

#[test]
fn runs_side_by_side_give_the_model_that_the_command_gives() {
    let project = Project::new();
    thread::scope(|scope| {
        for (name, workers) in [("one", 1), ("two", 2)] {
            let request = project.training(Task::Style, name);
            scope.spawn(move || {
                chessprint::train(&request, &tiny(5).set("runtime.workers", workers)).unwrap()
            });
        }
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_chessprint"));
    command
        .current_dir(project.path(""))
        .args("train style --data data --out command --steps 5 --device cpu".split(' '));
    assert!(command.arg("--config").arg(stored("tiny.toml")).output().unwrap().status.success());
    assert!(project.model("one") == project.model("two"));
    assert!(project.model("one") == project.model("command"));
}

#[test]
fn errors_say_whose_fault_they_are() {
    let project = Project::new();
    let misspelt = chessprint::train(&project.training(Task::Style, "run"), &tiny(1).set("train.stpes", 1));
    assert!(
        matches!(&misspelt, Err(Error::Usage(text)) if text.contains("did you mean train.steps?")),
        "{misspelt:?}"
    );

    let mut request = IdentifyRequest::new(&[stored("1/games.pgn")], stored("1/gallery"));
    request.top = 0;
    assert_eq!(
        chessprint::identify(&request, &Options::new()),
        Err(Error::Usage("top must be at least 1".into()))
    );

    fs::write(project.path("data/manifest.json"), "{").unwrap();
    let damaged = chessprint::train(&project.training(Task::Style, "run"), &tiny(1));
    assert!(
        matches!(&damaged, Err(Error::Failed(text)) if text.contains("manifest.json is damaged")),
        "{damaged:?}"
    );
}

#[test]
fn the_options_of_a_training_also_serve_its_predictions() {
    let options = Options::new().set("preset", "tune");
    let request = PredictMovesRequest::from_fen("7k/8/8/8/8/8/r7/7K w - - 0 9", stored("1/moves"));
    let plies = chessprint::predict_moves(&request, &options).unwrap().remove(0).result.unwrap();
    assert_eq!(plies[0].ply, 16);
    assert_eq!((&*plies[0].moves[0].uci, plies[0].moves[0].probability), ("h1g1", 1.0));
}
