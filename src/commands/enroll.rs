use std::path::PathBuf;

use anyhow::{Result, bail};
use chessprint_analysis::{Gallery, Profiler};
use chessprint_store::{
    Run,
    folder::{self, Kind},
    misuse,
};
use chessprint_telemetry::counted;
use serde_json::json;

use super::evaluate::load_model;
use crate::options::{Common, Computing, Sources};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// A folder that `train` wrote
    #[arg(long, value_name = "RUN")]
    model: PathBuf,
    /// The gallery's folder; a gallery that is already there is replaced
    #[arg(long, value_name = "GALLERY")]
    out: PathBuf,
    /// Enrol only players with at least this many games
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_games: usize,
    /// Ignore each player's first K moves, here and in `identify`
    #[arg(long, value_name = "K", default_value_t = 0)]
    skip_moves: u32,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.sources.reading, &self.computing])?;
        if !(settings.select.exclude.is_empty() && settings.select.pseudonymise.is_empty()) {
            misuse!(
                "enroll applies neither select.exclude nor select.pseudonymise: the gallery that `chessprint run` leaves does"
            );
        }
        let (model, model_file) = load_model(&Run::open(&self.model)?, &settings)?;
        let sources = self.sources.resolve(&settings)?;
        let _claim = folder::claim(&self.out, Kind::Gallery)?;

        let profiler = Profiler { model: &model, skip_moves: self.skip_moves, only: None };
        let (mut profiles, skipped) = profiler.profiles(&sources, &settings.sources)?;
        let seen = profiles.len();
        profiles.retain(|profile| profile.games >= self.min_games);
        match (seen, profiles.len()) {
            (0, _) => bail!(
                "nobody can be enrolled: no readable game has a named player with more than {}",
                counted(self.skip_moves, "move")
            ),
            (_, 0) => bail!(
                "none of {} has {}: lower --min-games",
                counted(seen, "player"),
                counted(self.min_games, "game")
            ),
            _ => Gallery::write(&self.out, &model_file, self.skip_moves, &profiles)?,
        }
        let row =
            json!({"players_seen": seen, "players_enrolled": profiles.len(), "skipped": skipped.counts});
        common.output().result(&row, || {
            [format!("Enrolled {} in {}", counted(profiles.len(), "player"), self.out.display())]
        })
    }
}
