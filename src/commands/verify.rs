use std::{ffi::OsString, path::PathBuf, slice};

use anyhow::{Context, Result};
use chessprint_analysis::{Gallery, ModelFile, Profile, Profiler, Verdict};
use chessprint_dataset::Source;
use chessprint_nn::Backend;
use chessprint_store::Run;
use chessprint_telemetry::counted;
use serde::Serialize;

use super::identify::warn_of_no_calibration;
use crate::{
    options::{Common, Computing, Prior, Reading},
    output::chance,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// One set of games
    #[arg(value_name = "SOURCE")]
    first: OsString,
    /// The other
    #[arg(value_name = "OTHER_SOURCE")]
    second: OsString,
    /// A folder that `train` wrote
    #[arg(long, value_name = "RUN", required_unless_present = "gallery", conflicts_with = "gallery")]
    model: Option<PathBuf>,
    /// Use this gallery's model, and ignore the moves that it does
    #[arg(long, value_name = "GALLERY")]
    gallery: Option<PathBuf>,
    /// Whose games, in the first set [default: whoever has the most]
    #[arg(long, value_name = "NAME")]
    player: Option<String>,
    /// Whose games, in the other [default: whoever has the most]
    #[arg(long, value_name = "NAME")]
    other: Option<String>,
    #[command(flatten)]
    prior: Prior,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    computing: Computing,
}

#[derive(Serialize)]
struct Row<'a> {
    players: [&'a str; 2],
    games: [u32; 2],
    #[serde(flatten)]
    verdict: &'a Verdict,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.reading, &self.prior, &self.computing])?;
        let backend = Backend::open(&settings.runtime)?;
        let (skip_moves, ModelFile { model, .. }) = match &self.gallery {
            Some(path) => Gallery::open(path, backend).map(|gallery| (gallery.skip_moves(), gallery.file))?,
            None => (0, ModelFile::of(&Run::open(&self.model.unwrap_or_default())?, backend)?),
        };
        let profile = |source: &OsString, name: &Option<String>, flag: &str| {
            let sources = Source::resolve(slice::from_ref(source), &settings.sources)?;
            let profiles = Profiler { model: &model, skip_moves, only: name.as_deref() }
                .profiles(&sources, &settings.sources);
            profiles
                .and_then(|profiles| profiles.main_player(flag))
                .with_context(|| source.display().to_string())
        };
        let both =
            [profile(&self.first, &self.player, "--player")?, profile(&self.second, &self.other, "--other")?];
        let verdict = Verdict::on(&both, &model, skip_moves, settings.identify.prior);
        if verdict.shared_games > 0 {
            tracing::warn!(
                "the two sets share {}, so the score is too good",
                counted(verdict.shared_games, "game")
            );
        }
        if verdict.probability.is_none() {
            warn_of_no_calibration();
        }
        let row = Row {
            players: both.each_ref().map(|profile| profile.name.as_str()),
            games: both.each_ref().map(Profile::games),
            verdict: &verdict,
        };
        common.output().result(&row, || {
            let [first, second] =
                both.each_ref().map(|one| format!("{} ({})", one.name, counted(one.games(), "game")));
            let belief = verdict
                .probability
                .map(|same| format!("The chance that they are one player is {}.", chance(same)));
            [format!("{first} and {second} score {:.3}.", verdict.score)].into_iter().chain(belief)
        })
    }
}
