use std::{ffi::OsString, path::PathBuf, slice};

use anyhow::Result;
use chessprint_analysis::{Gallery, Match};
use chessprint_dataset::Source;
use chessprint_games::PlayerId;
use chessprint_nn::Backend;
use chessprint_telemetry::counted;
use serde_json::json;

use crate::options::{Common, Computing, Reading};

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
    reading: Reading,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.reading, &self.computing])?;
        let (gallery, top) =
            (Gallery::open(&self.gallery, Backend::open(&settings.runtime)?)?, self.top as usize);
        let profile = match self.player.as_deref() {
            Some(name) if self.sources.is_empty() => gallery.profile(name)?,
            name => {
                let sources = Source::resolve(&self.sources, &settings.sources)?;
                gallery.profiler(name).profiles(&sources, &settings.sources)?.main_player("--player")?
            }
        };
        let answers = gallery.identify(slice::from_ref(&profile), top + 1, settings.identify.prior)?;
        let is_other = |found: &&Match| PlayerId::new(&found.player) != PlayerId::new(&profile.name);
        let others = answers.iter().flat_map(|answer| &answer.matches).filter(is_other).take(top);
        let matches = others
            .clone()
            .map(|found| json!({"player": found.player, "score": found.score, "games": found.games}));
        let row =
            json!({"player": profile.name, "games": profile.games(), "matches": Vec::from_iter(matches)});
        common.output().result(&row, || {
            let lines = others.map(|found| format!("  {:>6.3}  {}", found.score, found.player));
            [format!("{}, from {}, plays most like:", profile.name, counted(profile.games(), "game"))]
                .into_iter()
                .chain(lines)
        })
    }
}
