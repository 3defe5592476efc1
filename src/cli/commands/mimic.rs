use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, bail};
use chessprint_analysis::moves::{MimickedPlayer, seats_by_time};
use chessprint_config::{Layers, Settings};
use chessprint_dataset::{Dataset, Source};
use chessprint_games::PlayerId;
use chessprint_store::{
    MetricsLog, Run,
    folder::{self, Kind},
};
use chessprint_telemetry::counted;
use serde_json::json;

use super::{evaluate, train};
use crate::{
    EvaluateRequest, Options, Task, TrainRequest,
    cli::{
        flags::{Common, DeviceFlags, SourceFlags, TrainingFlags, refused},
        output::Output,
        platform,
    },
    jobs::{
        ingest::run_all_stages,
        train::{Recipe, preset_of_run},
    },
};

/// With fewer games there is none both to validate on and to measure on.
const FEWEST_GAMES: u32 = 10;
const PRESET: &str = "person";
/// That preset's steps grow with the games, so that each position is seen about once.
const FEWEST_STEPS: usize = 20;
const GAMES_PER_STEP: usize = 3;
const MOST_STEPS: usize = 4000;
/// With fewer games only the adapters and the new layers learn. From there on the base's own weights do too.
const GAMES_FOR_ALL_WEIGHTS: usize = 300;
const BASE_RATE: f64 = 0.04;
/// The share of the tuning that is kept grows by the same amount with each tenfold of games.
const KEPT_OF_100_GAMES: f64 = 0.45;
const KEPT_PER_TENFOLD: f64 = 0.15;
const MOST_KEPT: f64 = 0.8;
/// With fewer steps, a new head for think time is still near the even spread that it starts with.
const THINK_TIME_STEPS: u64 = 100;

#[derive(clap::Args)]
#[command(mut_arg("preset", |flag| flag.help("The schedule of the tuning [default: person]")))]
#[command(mut_arg("holdout", |flag| refused(flag, "train.reserve is the share of games that mimic holds out")))]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
    /// Whom to play like; may be given once for each of their accounts
    #[arg(long, value_name = "NAME", required = true)]
    player: Vec<String>,
    /// What to start from: a run of `train moves`, the Maia nearest to the player's rating, or a file of Maia-3
    #[arg(long, value_name = "RUN|NET")]
    base: PathBuf,
    /// The run's folder; a run that is already there is resumed
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let options = self.options(common)?;
        let data = self.out.join(Kind::Data.name());
        let request = TrainRequest {
            base: Some(self.base.clone()),
            ..TrainRequest::new(Task::Moves, &data, &self.out)
        };
        let settings = Recipe::new(&request, &options)?.settings;
        let sources = Source::resolve(&self.input.sources, &settings.sources)?;

        let _claim = folder::claim(&self.out, Kind::Run)?;
        let run = Run::at(&self.out)?;
        run_all_stages(&sources, &settings, &data, Some(&run))?;
        let dataset = Dataset::open(&data)?;
        let player = MimickedPlayer::of_accounts(&dataset)?;
        let games: u32 = dataset.games_per_player().iter().sum();
        self.check_accounts(&player, games)?;

        let options = options.over(defaults_for(&dataset, &settings)?);
        let tuned_games: u32 =
            dataset.games_per_player().iter().map(|&games| settings.train.unreserved(games)).sum();
        output.say(&format!("Tuning on the first {tuned_games} of {}'s {games} games.", player.name))?;
        train::print(&train::train(&Recipe::new(&request, &options)?)?, output)?;
        player.write(&run)?;
        let engine = platform::write_engine_script(&self.out)?;
        evaluate::evaluate(&EvaluateRequest::new(&self.out), &options, output)?;
        fit_on_all_games(&run, request, options, output)?;

        let row = json!({"player": player.name, "games": games, "engine": engine.to_string_lossy()});
        let advice = "Give this file to a chess program as a UCI engine:";
        output.result(&row, || [String::new(), advice.into(), format!("  {}", engine.display())])
    }

    /// For a dataset of this one person, all of whose earlier games are trained on.
    fn options(&self, common: &Common) -> Result<Options> {
        let mut defaults = Layers::default();
        defaults.set("preset", &preset_of_run(&self.out, PRESET), "mimic");
        defaults.set("select.min_games", "1", "mimic");
        defaults.set("select.bots", "true", "mimic");
        let mut options =
            common.options(&[&self.input.reading, &self.training, &self.device])?.over(defaults);
        options.layers.set_list("select.players", &self.player, "--player");
        Ok(options.set("task", Task::Moves.name()).set("train.holdout", 0))
    }

    fn check_accounts(&self, player: &MimickedPlayer, games: u32) -> Result<()> {
        let found: HashSet<_> = player.names().map(|name| PlayerId::new(name)).collect();
        let asked: HashSet<_> = self.player.iter().map(|name| PlayerId::new(name)).collect();
        if found.len() < asked.len()
            && let Some(missing) = self.player.iter().find(|name| !found.contains(&PlayerId::new(name)))
        {
            bail!(
                "the account {missing:?} has no games there. `chessprint games` shows how names are spelled"
            );
        }
        if games < FEWEST_GAMES {
            bail!(
                "{:?} has {} there, and at least {FEWEST_GAMES} are needed",
                player.name,
                counted(games, "game")
            );
        }
        Ok(())
    }
}

/// The settings that follow from the games, unless the user has chosen them.
fn defaults_for(dataset: &Dataset, settings: &Settings) -> Result<Layers> {
    let mut defaults = Layers::default();
    if settings.preset != PRESET {
        return Ok(defaults);
    }
    let seats = seats_by_time(dataset)?;
    let steps = (FEWEST_STEPS + seats.len() / GAMES_PER_STEP).min(MOST_STEPS);
    defaults.set("train.steps", &steps.to_string(), "mimic");
    let base_rate = if seats.len() < GAMES_FOR_ALL_WEIGHTS { 0.0 } else { BASE_RATE };
    defaults.set("optimiser.base_rate", &format!("{base_rate:.2}"), "mimic");
    let kept = (KEPT_OF_100_GAMES + KEPT_PER_TENFOLD * (seats.len() as f64 / 100.0).log10()).min(MOST_KEPT);
    // A base with a family is shrunk toward that, which predicts better than its own network.
    let has_family = !settings.model.moves.shape.family.is_empty();
    let shrinkage = if has_family { "model.moves.family_share" } else { "train.shrinkage" };
    defaults.set(shrinkage, &format!("{:.2}", 1.0 - kept), "mimic");
    defaults.set("batch.players", &dataset.games_per_player().len().to_string(), "mimic");
    Ok(defaults)
}

/// The step whose weights the run kept: with early stopping, the one that validated best. A loss of 0 is over no positions.
fn kept_step(run: &Run) -> Result<u64> {
    let settings = run.settings()?;
    if settings.validate.patience == 0 {
        return Ok(settings.train.steps);
    }
    let records = MetricsLog::read(&run.metrics())?;
    let validated = records.iter().filter_map(|record| Some((record.validation_loss?, record.step)));
    match validated.filter(|&(loss, _)| loss > 0.0).min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, step)) => Ok(step),
        None => Ok(settings.train.steps),
    }
}

/// Tunes the base again with no game held out.
fn fit_on_all_games(run: &Run, request: TrainRequest, options: Options, output: Output) -> Result<()> {
    let steps = kept_step(run)?;
    let folder = MimickedPlayer::whole_fit(run);
    let out = folder.absolute()?;
    if Run::open(&out)
        .and_then(|earlier| earlier.settings())
        .is_ok_and(|earlier| earlier.train.steps != steps)
    {
        folder.remove_all()?;
    }
    output.say(&format!("Tuning the engine on all the games, for {}.", counted(steps, "step")))?;
    let mut options = options
        .set("train.steps", steps)
        .set("train.reserve", 0)
        .set("validate.every", 0)
        .set("validate.patience", 0);
    if steps < THINK_TIME_STEPS {
        // A head that the base has is kept all the same.
        options = options.set("model.moves.think_time", false);
    }
    train::train(&Recipe::new(&TrainRequest { out, ..request }, &options)?).map(drop)
}
