use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use anyhow::{Context, Result};
use chessprint_analysis::style::{Gallery, Profile, Profiler, StyleModelFile, Verification};
use chessprint_config::Sources;
use chessprint_dataset::Source;
use chessprint_store::Run;
use chessprint_telemetry::counted;
use serde::Serialize;

use crate::{
    cli::{
        flags::{Common, DeviceFlags, PriorFlags, ReadingFlags},
        output::chance,
    },
    jobs::identify::warn_of_no_calibration,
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
    prior: PriorFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

#[derive(Serialize)]
struct Row<'a> {
    players: [&'a str; 2],
    games: [u32; 2],
    #[serde(flatten)]
    verification: Verification,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.prior, &self.device])?;
        let settings = options.settings()?;
        let context = options.context(&settings.runtime)?;
        let (skip_moves, file) = match &self.gallery {
            Some(path) => {
                let gallery = Gallery::open(path, context)?;
                (gallery.skip_moves(), gallery.file)
            }
            None => (0, StyleModelFile::of(&Run::open(&self.model.unwrap_or_default())?, context)?),
        };
        let profiler = |only| Profiler { model: &file.model, skip_moves, only };
        let first =
            main_player(&profiler(self.player.as_deref()), &self.first, &settings.sources, "--player")?;
        let second =
            main_player(&profiler(self.other.as_deref()), &self.second, &settings.sources, "--other")?;

        let verification =
            Verification::new(&first, &second, &file.model, skip_moves, settings.identify.prior);
        if verification.shared_games > 0 {
            let shared = counted(verification.shared_games, "game");
            tracing::warn!("the two sets share {shared}, so the score is too good");
        }
        if verification.probability.is_none() {
            warn_of_no_calibration();
        }
        let row = Row {
            players: [&first.name, &second.name],
            games: [first.games(), second.games()],
            verification,
        };
        common.output().result(&row, || row.words())
    }
}

/// The player with the most games in a source. If there is a tie, the error says to choose with `flag`.
fn main_player(profiler: &Profiler<'_>, source: &OsStr, reading: &Sources, flag: &str) -> Result<Profile> {
    let sources = Source::resolve(&[source], reading)?;
    profiler.main_player(&sources, reading, flag).with_context(|| source.display().to_string())
}

impl Row<'_> {
    fn words(&self) -> Vec<String> {
        let [first, second] =
            [0, 1].map(|set| format!("{} ({})", self.players[set], counted(self.games[set], "game")));
        let mut lines = vec![format!("{first} and {second} score {:.3}.", self.verification.score)];
        if let Some(same) = self.verification.probability {
            lines.push(format!("The chance that they are one player is {}.", chance(same)));
        }
        lines
    }
}
