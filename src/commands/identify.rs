use std::path::PathBuf;

use anyhow::{Result, bail};
use chessprint_analysis::{Gallery, Match, Profiler};
use chessprint_games::PlayerId;
use chessprint_models::Backend;
use chessprint_store::misuse;
use chessprint_telemetry::counted;
use rayon::prelude::*;
use serde::Serialize;

use crate::options::{Common, Computing, Sources};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// A folder that `enroll` wrote
    #[arg(long, value_name = "GALLERY")]
    gallery: PathBuf,
    /// Ask only about this player
    #[arg(long, value_name = "NAME")]
    player: Option<String>,
    /// How many matches to give for each player
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    #[command(flatten)]
    computing: Computing,
}

#[derive(Serialize)]
struct Row<'a> {
    player: &'a str,
    games: usize,
    matches: Vec<Match<'a>>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.sources.reading, &self.computing])?;
        let only = self.player.as_deref().and_then(PlayerId::new);
        if self.player.is_some() && only.is_none() {
            misuse!("--player needs a name: `?` and an empty one stand for nobody");
        }
        let gallery = Gallery::open(&self.gallery, Backend::open(&settings.runtime)?)?;
        let profiler = Profiler { model: &gallery.model, skip_moves: gallery.skip_moves, only };
        let (queries, _) = profiler.profiles(&self.sources.resolve(&settings)?, &settings.sources)?;
        if queries.is_empty() {
            let who = self.player.map_or("a named player".into(), |name| format!("{name:?}"));
            bail!(
                "no readable game has {who} with more than {}: `chessprint games` shows the names",
                counted(gallery.skip_moves, "move")
            );
        }
        let rows = queries.par_iter().map(|query| Row {
            player: &query.name,
            games: query.games,
            matches: gallery.nearest(query, self.top as usize),
        });
        rows.collect::<Vec<_>>().iter().try_for_each(|row| {
            common.output().result(row, || {
                let matches =
                    row.matches.iter().map(|found| format!("  {:>6.3}  {}", found.score, found.player));
                [format!("{}, from {}:", row.player, counted(row.games, "game"))].into_iter().chain(matches)
            })
        })
    }
}
