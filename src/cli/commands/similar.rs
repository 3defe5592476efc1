use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_telemetry::counted;

use crate::{
    Gallery, Games, Neighbour, Similar,
    cli::{
        flags::{Common, DeviceFlags, ReadingFlags},
        reasons,
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The player's games; none for a player who is enrolled
    #[arg(value_name = "SOURCE", required_unless_present = "player")]
    sources: Vec<OsString>,
    /// A folder that `enroll` wrote
    #[arg(long, value_name = "GALLERY")]
    gallery: PathBuf,
    /// Who to compare with [default: whoever has the most games in the sources]
    #[arg(long, value_name = "NAME")]
    player: Option<String>,
    /// How many players to give
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.device])?;
        let gallery = Gallery::open(&self.gallery, &options)?;
        let games = (!self.sources.is_empty()).then_some(Games::Sources(self.sources));
        let similar = gallery.similar(games.as_ref(), self.player.as_deref(), self.top as usize, &options)?;
        common.output().result(&similar, || words(&similar))
    }
}

fn words(similar: &Similar) -> Vec<String> {
    let mut lines =
        vec![format!("{}, from {}, plays most like:", similar.player, counted(similar.games, "game"))];
    for Neighbour { player, score, .. } in &similar.matches {
        lines.push(format!("  {score:>6.3}  {player}"));
    }
    if let Some(nearest) = similar.matches.first() {
        lines.extend(reasons::words(&nearest.player, &nearest.why));
    }
    lines
}
