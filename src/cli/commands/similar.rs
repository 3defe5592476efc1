use std::{ffi::OsString, path::PathBuf, slice};

use anyhow::Result;
use chessprint_analysis::style::Gallery;
use chessprint_dataset::Source;
use chessprint_games::PlayerId;
use chessprint_telemetry::counted;
use serde::Serialize;

use crate::cli::flags::{Common, DeviceFlags, ReadingFlags};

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

#[derive(Serialize)]
struct Row<'a> {
    player: &'a str,
    games: u32,
    matches: Vec<Neighbour<'a>>,
}

#[derive(Serialize)]
struct Neighbour<'a> {
    player: &'a str,
    score: f32,
    games: u32,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.device])?;
        let settings = options.settings()?;
        let gallery = Gallery::open(&self.gallery, options.context(&settings.runtime)?)?;
        let profile = match self.player.as_deref() {
            Some(name) if self.sources.is_empty() => gallery.profile(name)?,
            name => {
                let sources = Source::resolve(&self.sources, &settings.sources)?;
                gallery.profiler(name).main_player(&sources, &settings.sources, "--player")?
            }
        };

        // One more than is wanted, since the nearest may be the player themself.
        let top = self.top as usize;
        let answers = gallery.identify(slice::from_ref(&profile), top + 1, settings.identify.prior)?;
        let mut matches = Vec::new();
        for found in answers.iter().flat_map(|answer| &answer.matches) {
            if PlayerId::new(&found.player) != PlayerId::new(&profile.name) {
                matches.push(Neighbour { player: &found.player, score: found.score, games: found.games });
            }
        }
        matches.truncate(top);
        let row = Row { player: &profile.name, games: profile.games(), matches };
        common.output().result(&row, || row.words())
    }
}

impl Row<'_> {
    fn words(&self) -> Vec<String> {
        let mut lines =
            vec![format!("{}, from {}, plays most like:", self.player, counted(self.games, "game"))];
        for Neighbour { player, score, .. } in &self.matches {
            lines.push(format!("  {score:>6.3}  {player}"));
        }
        lines
    }
}
