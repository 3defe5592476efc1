use std::{path::PathBuf, slice};

use anyhow::{Result, bail};
use chessprint_analysis::moves::MimickedPlayer;
use chessprint_config::Layers;
use chessprint_dataset::{Dataset, Source};
use chessprint_store::{
    Run,
    folder::{self, Kind},
};
use chessprint_telemetry::counted;
use serde_json::json;

use super::{evaluate, train};
use crate::{
    EvaluateRequest, Options, Task, TrainRequest,
    cli::{
        flags::{Common, DeviceFlags, SourceFlags, TrainingFlags, refused},
        platform,
    },
    jobs::{ingest::run_all_stages, train::Recipe},
};

/// With fewer games there is none both to validate on and to measure on.
const FEWEST_GAMES: u32 = 10;

#[derive(clap::Args)]
#[command(mut_arg("preset", |flag| flag.help("The schedule of the tuning [default: mimic]")))]
#[command(mut_arg("holdout", |flag| refused(flag, "train.reserve is the share of games that mimic holds out")))]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
    /// Whom to play like
    #[arg(long, value_name = "NAME")]
    player: String,
    /// An lc0 network to start from: the Maia nearest to the player's rating
    #[arg(long, value_name = "NET")]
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
        let request =
            TrainRequest { base: Some(self.base), ..TrainRequest::new(Task::Moves, &data, &self.out) };
        let recipe = Recipe::new(&request, &options)?;
        let settings = &recipe.settings;
        let sources = Source::resolve(&self.input.sources, &settings.sources)?;

        let _claim = folder::claim(&self.out, Kind::Run)?;
        let run = Run::at(&self.out)?;
        run_all_stages(&sources, settings, &data, Some(&run))?;
        let dataset = Dataset::open(&data)?;
        let games = dataset.games_per_player().first().copied().unwrap_or(0);
        if games < FEWEST_GAMES {
            bail!(
                "{:?} has {} there, and at least {FEWEST_GAMES} are needed",
                self.player,
                counted(games, "game")
            );
        }
        let player = MimickedPlayer::of(&dataset, 0, 0..games)?;
        let tuned_games = settings.train.unreserved(games);
        output.say(&format!("Tuning on the first {tuned_games} of {}'s {games} games.", player.name))?;

        train::print(&train::train(&recipe)?, output)?;
        player.write(&run)?;
        let engine = platform::write_engine_script(&self.out)?;
        evaluate::evaluate(&EvaluateRequest::new(&self.out), &options, output)?;
        let row = json!({"player": player.name, "games": games, "engine": engine.to_string_lossy()});
        let advice = "Give this file to a chess program as a UCI engine:";
        output.result(&row, || [String::new(), advice.into(), format!("  {}", engine.display())])
    }

    /// For a dataset of this one player, all of whose earlier games are trained on.
    fn options(&self, common: &Common) -> Result<Options> {
        let mut defaults = Layers::default();
        defaults.set("preset", "mimic", "mimic");
        defaults.set("select.min_games", "1", "mimic");
        defaults.set("select.bots", "true", "mimic");
        let mut options =
            common.options(&[&self.input.reading, &self.training, &self.device])?.over(defaults);
        options.layers.set_list("select.players", slice::from_ref(&self.player), "--player");
        Ok(options.set("task", Task::Moves.name()).set("train.holdout", 0))
    }
}
