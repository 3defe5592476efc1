use std::path::PathBuf;

use anyhow::{Result, bail};
use chessprint_analysis::moves::Mimicked;
use chessprint_dataset::Dataset;
use chessprint_ingest::Ingest;
use chessprint_nn::Backend;
use chessprint_store::{
    Place, Run,
    folder::{self, Kind},
    settings::Layers,
};
use chessprint_telemetry::counted;
use serde_json::json;

use super::train;
use crate::{
    examination::Examination,
    options::{Common, Computing, Sources, Task, Training, adopt, refused},
    platform,
    recipe::Recipe,
    services::network,
};

/// With fewer games there is none both to validate on and to measure on.
const FEWEST_GAMES: u32 = 10;

#[derive(clap::Args)]
#[command(mut_arg("preset", |flag| flag.help("The schedule of the tuning [default: mimic]")))]
#[command(mut_arg("holdout", |flag| refused(flag, "train.reserve is the share of games that mimic holds out")))]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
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
    training: Training,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (output, mut own) = (common.output(), Layers::default());
        for (key, value) in [("preset", "mimic"), ("select.min_games", "1"), ("select.bots", "true")] {
            own.set(key, value, "mimic");
        }
        let mut layers =
            own.under(common.layers(&[&self.sources.reading, &self.training, &self.computing])?);
        layers.set_list("select.players", std::slice::from_ref(&self.player), "--player");
        layers.set("train.holdout", "0", "mimic");
        let recipe = Recipe::new(adopt(&Task::Moves.over(layers))?, None, Some(&Place::parse(&self.base)?))?;
        let (settings, sources) = (&recipe.settings, self.sources.resolve(&recipe.settings)?);

        let _claim = folder::claim(&self.out, Kind::Run)?;
        let (data, run) = (self.out.join(Kind::Data.name()), Run::at(&self.out)?);
        let trained_on = run.has_progress()?.then(|| run.info()).transpose()?;
        Ingest::new(&sources, settings, &data)?.requiring(trained_on.map(|info| info.fingerprint)).run()?;
        let dataset = Dataset::open(&data)?;
        let games = dataset.counts().first().copied().unwrap_or(0);
        if games < FEWEST_GAMES {
            bail!(
                "{:?} has {} there, and at least {FEWEST_GAMES} are needed",
                self.player,
                counted(games, "game")
            );
        }
        let player = Mimicked::of(&dataset, 0, 0..games)?;
        output.say(&format!(
            "Tuning on the first {} of {}'s {games} games.",
            settings.train.unreserved(games),
            player.name
        ))?;

        // Kept to the end, since it is what answers Ctrl-C from here on.
        let network = network()?;
        train::train(&network, &data, &self.out, &recipe, output)?;
        player.write(&run)?;
        let engine = platform::write_engine_script(&self.out)?;
        Examination::new(&run, &dataset, settings, output)?
            .moves(&run.finished_model()?, Backend::open(&settings.runtime)?)?;
        output.result(
            &json!({"player": player.name, "games": games, "engine": engine.to_string_lossy()}),
            || {
                [
                    String::new(),
                    "Give this file to a chess program as a UCI engine:".into(),
                    format!("  {}", engine.display()),
                ]
            },
        )
    }
}
