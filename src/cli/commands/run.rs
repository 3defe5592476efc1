use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_analysis::style::{Enrolment, ExistingGallery, Gallery, Rules, StyleModelFile};
use chessprint_config::{Layers, Settings, misuse};
use chessprint_dataset::{Dataset, Forgotten, Source};
use chessprint_nn::{Backend, device};
use chessprint_store::{
    Location, Run,
    folder::{self, Kind},
};
use serde_json::json;

use super::{evaluate, ingest, train};
use crate::{
    EvaluateRequest, Options, Task, TrainRequest,
    cli::{
        flags::{Common, DeviceFlags, ReadingFlags, SelectionFlags, TrainingFlags, WorkerFlags},
        output::Output,
        platform::quoted,
    },
    jobs::{enroll::GalleryFolder, ingest::run_all_stages, simulate::SIMULATED, train::Recipe},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, datasets, URLs, lichess:2013-01, hf:2013-01, lichess:@NAME or chesscom:@NAME; none for simulated players
    #[arg(value_name = "SOURCE")]
    sources: Vec<OsString>,
    /// Where the dataset, the run and the gallery go [default: chessprint-run, or chessprint-demo]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    workers: WorkerFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let mut options =
            common.options(&[&self.reading, &self.selection, &self.training, &self.workers, &self.device])?;
        let mut source_names = self.sources;
        if source_names.is_empty() {
            source_names.extend(options.settings()?.sources.default.into_iter().map(OsString::from));
        }
        let is_simulated = source_names.is_empty();
        if is_simulated {
            let mut demo = Layers::default();
            demo.set("preset", "demo", "a run without sources");
            options = options.over(demo);
        }
        let options = options.set("task", Task::Style.name());
        let out = self
            .out
            .unwrap_or_else(|| if is_simulated { "chessprint-demo" } else { "chessprint-run" }.into());
        let [data, run, gallery] = [Kind::Data, Kind::Run, Kind::Gallery].map(|kind| out.join(kind.name()));

        // What can be refused is refused before anything is written.
        let recipe = Recipe::new(&TrainRequest::new(Task::Style, &data, &run), &options)?;
        let settings = &recipe.settings;
        device::assign(settings.runtime.device, settings.runtime.workers)?;
        let mut sources = Source::resolve(&source_names, &settings.sources)?;
        let _claim = folder::claim(&out, Kind::Project)?;
        let forgotten = Forgotten::read(&Location::on_disk(&out))?;
        for folder in [&data, &run, &gallery] {
            forgotten.add_to(&Location::on_disk(folder))?;
        }
        if is_simulated {
            sources = Source::resolve(&crate::simulate(out.join("simulated"))?, &settings.sources)?;
            output.say(&format!(
                "No source was given, so these {} players are simulated.",
                SIMULATED.players
            ))?;
        }

        let summary = run_all_stages(&sources, settings, &data, Some(&Run::at(&run)?))?;
        ingest::print(&summary, &settings.select, output)?;
        train::print(&train::train(&recipe)?, output)?;
        evaluate::evaluate(&EvaluateRequest::new(&run), &options, output)?;
        enrol(&data, &run, &gallery, settings, &options)?;
        print_next_step(is_simulated, &gallery, output)
    }
}

/// Enrols the dataset's players. Anyone else who is in the gallery stays, and if they cannot it is left as it is.
fn enrol(data: &Path, run: &Path, folder: &Path, settings: &Settings, options: &Options) -> Result<()> {
    let dataset = Dataset::open(data)?;
    let file = StyleModelFile::of(&Run::at(run)?, options.context(&settings.runtime)?)?;
    let locked = GalleryFolder::open(folder, None)?;
    let found = Gallery::open(folder, options.context_on(Backend::Cpu));
    let existing = match &found {
        Ok(gallery) if gallery.is_compatible(&file, 0) => ExistingGallery::Kept(gallery),
        Ok(gallery) if gallery.players() > dataset.present_players().count() => misuse!(
            "{} has added players from another model, and is left as it is: move it away, or drop them with `enroll --replace`",
            folder.display()
        ),
        // This mends a damaged gallery, or fails if that would lose anyone.
        _ => ExistingGallery::Rebuilt,
    };
    let latest = settings.evaluate.reference_games as u32;
    Enrolment {
        file: &file,
        dataset: &dataset,
        folder,
        lock: &locked.lock,
        skip_moves: 0,
        rules: Rules { min_games: 1, latest: Some(latest) },
        request: "run",
    }
    .finish(existing)?;
    Ok(())
}

fn print_next_step(is_simulated: bool, gallery: &Path, output: Output) -> Result<()> {
    let (advice, next) = if is_simulated {
        let advice = "Those players were simulated. For real ones, from Lichess's first and smallest month:";
        (advice, "chessprint run lichess:2013-01".into())
    } else {
        let advice = "To ask who played some other games:";
        (advice, format!("chessprint identify GAMES.pgn --gallery {}", quoted(gallery)))
    };
    let row = json!({"simulated": is_simulated, "gallery": gallery.to_string_lossy(), "next": next});
    output.result(&row, || [String::new(), advice.into(), format!("  {next}")])
}
