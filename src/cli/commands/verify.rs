use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_telemetry::counted;

use crate::{
    Gallery, Games, StyleModel, Verified, VerifySet,
    cli::{
        flags::{Common, DeviceFlags, PriorFlags, ReadingFlags},
        output::chance,
    },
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

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.prior, &self.device])?;
        let sets = [
            VerifySet { games: Games::Sources(vec![self.first]), player: self.player },
            VerifySet { games: Games::Sources(vec![self.second]), player: self.other },
        ];
        let verified = match &self.gallery {
            Some(gallery) => Gallery::open(gallery, &options)?.verify(&sets, &options)?,
            None => StyleModel::open(self.model.unwrap_or_default(), &options)?.verify(&sets, &options)?,
        };
        common.output().result(&verified, || words(&verified))
    }
}

fn words(verified: &Verified) -> Vec<String> {
    let [first, second] =
        [0, 1].map(|set| format!("{} ({})", verified.players[set], counted(verified.games[set], "game")));
    let mut lines = vec![format!("{first} and {second} score {:.3}.", verified.score)];
    if let Some(same) = verified.probability {
        lines.push(format!("The chance that they are one player is {}.", chance(same)));
    }
    lines
}
