use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_analysis::{Earlier, Enrolment, Gallery, ModelFile};
use chessprint_dataset::{Dataset, Source, simulate::Population};
use chessprint_ingest::Ingest;
use chessprint_nn::{Backend, device};
use chessprint_store::{
    Run, Seed,
    folder::{self, Kind},
    settings::Layers,
};
use serde_json::json;

use super::{ingest, train};
use crate::{
    examination::Examination,
    options::{Common, Computing, Flags, Reading, Selecting, Task, Team, Training, adopt},
    platform::quoted,
    recipe::Recipe,
    services::network,
};

const SIMULATED: Population = Population { players: 200, games_a_month: 2500, seed: Seed(0) };

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, URLs, lichess:2013-01 or lichess:@NAME; none for simulated players
    #[arg(value_name = "SOURCE")]
    sources: Vec<OsString>,
    /// Where the dataset, the run and the gallery go [default: chessprint-run, or chessprint-demo]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    selecting: Selecting,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    team: Team,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (output, mut layers) = (common.output(), Layers::default());
        let flags: [&dyn Flags; 5] =
            [&self.reading, &self.selecting, &self.training, &self.team, &self.computing];
        let given = common.layers(&flags)?;
        let mut arguments = self.sources.clone();
        if arguments.is_empty() {
            arguments.extend(given.resolve()?.sources.default.into_iter().map(OsString::from));
        }
        let is_simulated = arguments.is_empty();
        if is_simulated {
            layers.set("preset", "demo", "a run without sources");
        }
        let settings = adopt(&Task::Style.over(layers.under(given)))?;
        device::assign(settings.runtime.device, settings.runtime.workers)?;
        let mut sources = Source::resolve(&arguments, &settings.sources)?;
        let out = self
            .out
            .unwrap_or_else(|| if is_simulated { "chessprint-demo" } else { "chessprint-run" }.into());
        let _claim = folder::claim(&out, Kind::Project)?;
        let [data, run, gallery] = [Kind::Data, Kind::Run, Kind::Gallery].map(|kind| out.join(kind.name()));

        if is_simulated {
            let dumps = out.join("simulated");
            fs::create_dir_all(&dumps).with_context(|| format!("cannot write to {}", dumps.display()))?;
            sources = Source::resolve(&SIMULATED.write_dumps(&dumps)?, &settings.sources)?;
            output.say(&format!(
                "No source was given, so these {} players are simulated.",
                SIMULATED.players
            ))?;
        }
        let (out, run) = (run.clone(), Run::at(&run)?);
        let trained_on = run.has_progress()?.then(|| run.info()).transpose()?;
        let summary = Ingest::new(&sources, &settings, &data)?
            .requiring(trained_on.map(|info| info.fingerprint))
            .run()?;
        ingest::print(&summary, &settings, output)?;
        // Kept to the end, since it is what answers Ctrl-C from here on.
        let network = network()?;
        train::train(&network, &data, &out, &Recipe::new(settings.clone(), None, None)?, output)?;

        let dataset = Dataset::open(&data)?;
        let file = ModelFile::of(&run, Backend::open(&settings.runtime)?)?;
        Examination::new(&run, &dataset, &settings, output)?.style(&file)?;
        enrol(&file, &dataset, &gallery, settings.evaluate.reference_games as u32)?;

        let next = match is_simulated {
            true => "chessprint run lichess:2013-01".into(),
            false => format!("chessprint identify GAMES.pgn --gallery {}", quoted(&gallery)),
        };
        let row = json!({"simulated": is_simulated, "gallery": gallery.to_string_lossy(), "next": next});
        output.result(&row, || {
            let advice = match is_simulated {
                true => {
                    "Those players were simulated. For real ones, from Lichess's first and smallest month:"
                }
                false => "To ask who played some other games:",
            };
            [String::new(), advice.into(), format!("  {next}")]
        })
    }
}

/// Players whom `enroll --add` has put in the gallery stay, unless the model has changed.
fn enrol(file: &ModelFile, dataset: &Dataset, folder: &Path, latest: u32) -> Result<()> {
    let (_claim, found) = (folder::claim(folder, Kind::Gallery)?, Gallery::open(folder, Backend::Cpu).ok());
    let earlier = found.as_ref().filter(|gallery| gallery.takes(file, 0));
    if earlier.is_none() && found.as_ref().is_some_and(|gallery| gallery.players() > dataset.counts().len()) {
        tracing::warn!(
            "the model has changed, so players who were added to {} must be added again",
            folder.display()
        );
    }
    let enrolment = Enrolment { file, dataset, folder, skip_moves: 0, min_games: 1, latest };
    enrolment.finish(earlier.map_or(Earlier::Dropped, Earlier::Kept)).map(drop)
}
