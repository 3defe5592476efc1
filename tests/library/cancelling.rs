use std::sync::{Arc, Mutex};

use chessprint::{CancelToken, EnrollRequest, Error, EvaluateRequest, Options, Task};

use crate::support::{Project, stored, tiny};

/// Cancels a job once its `stage` has got as far as `done`.
fn cancelled_at(options: Options, stage: &'static str, done: u64) -> Options {
    let token = CancelToken::new();
    options.cancel_with(token.clone()).on_progress(move |progress| {
        if progress.stage == stage && progress.done >= done {
            token.cancel();
        }
    })
}

#[test]
fn a_cancelled_training_resumes_to_the_model_of_an_unbroken_one() {
    let project = Project::new();
    // With a constant rate, a run's first steps do not depend on how many there are to be.
    let options = |steps| tiny(steps).set("schedule.kind", "constant").set("runtime.workers", 2);
    let broken = project.training(Task::Style, "broken");
    let Err(Error::Cancelled(message)) =
        chessprint::train(&broken, &cancelled_at(options(1_000_000), "train", 3))
    else {
        panic!("the run was not cancelled");
    };
    let saved: u64 = message.split([' ', ',']).find_map(|word| word.parse().ok()).unwrap();
    assert!(saved >= 3, "{message}");

    let reports = Arc::new(Mutex::new(Vec::new()));
    let recorded = reports.clone();
    let following = options(saved + 2).on_progress(move |progress| recorded.lock().unwrap().push(progress));
    chessprint::train(&broken, &following).unwrap();
    let mut reports: Vec<_> =
        reports.lock().unwrap().iter().map(|one| (one.stage, one.unit, one.done, one.total)).collect();
    // The post-training fitting is reported only if it lasts until the next look at it.
    while reports.pop_if(|(stage, ..)| *stage == "fit").is_some() {}
    assert_eq!(reports, [1, 2].map(|more| ("train", "steps", saved + more, Some(saved + 2))));

    chessprint::train(&project.training(Task::Style, "unbroken"), &options(saved + 2)).unwrap();
    assert!(project.model("broken") == project.model("unbroken"));
}

#[test]
fn the_other_jobs_stop_when_cancelled_and_finish_when_called_again() {
    let project = Project::new();
    let everyone = Options::new().set("select.rule", "all");
    let ingest =
        |options: &Options| chessprint::ingest(&[stored("1/games.pgn")], project.path("few"), options);
    assert!(matches!(ingest(&cancelled_at(everyone.clone(), "extract", 1)), Err(Error::Cancelled(_))));
    assert!(!project.path("few/manifest.json").exists());
    assert_eq!(ingest(&everyone).unwrap().games_kept, 2);

    chessprint::train(&project.training(Task::Style, "run"), &tiny(1)).unwrap();
    let evaluate =
        |options: &Options| chessprint::evaluate(&EvaluateRequest::new(project.path("run")), options);
    assert!(matches!(evaluate(&cancelled_at(tiny(1), "embed", 1)), Err(Error::Cancelled(_))));
    assert!(!project.path("run/report.json").exists());
    evaluate(&tiny(1)).unwrap();

    let request =
        EnrollRequest::from_dataset(project.path("data"), project.path("run"), project.path("gallery"));
    assert!(matches!(
        chessprint::enroll(&request, &cancelled_at(tiny(1), "enrol", 1)),
        Err(Error::Cancelled(_))
    ));
    assert!(!project.path("gallery/gallery.json").exists());
    let enrolled = chessprint::enroll(&request, &tiny(1)).unwrap();
    assert_eq!(enrolled.players_in_gallery, enrolled.players_seen);
}
