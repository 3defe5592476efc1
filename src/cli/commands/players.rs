use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::style::Gallery;
use chessprint_dataset::{Dataset, Player};
use chessprint_games::PlayerId;
use chessprint_store::Location;
use serde_json::json;

use crate::cli::{flags::Common, output::Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `ingest` or `enroll` wrote
    #[arg(value_name = "DATA|GALLERY")]
    folder: PathBuf,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let folder = Location::parse(&self.folder)?;
        if Gallery::manifest_in(&folder).exists()? {
            let mut players = Gallery::list(&folder)?;
            players.sort_by_cached_key(|player| PlayerId::new(&player.name));
            return players.iter().try_for_each(|player| print(&player.name, player.games, common.output()));
        }
        let dataset = Dataset::open(&self.folder)?;
        for row in dataset.present_players() {
            let Player { name, games } = dataset.player(row)?;
            print(name, games, common.output())?;
        }
        Ok(())
    }
}

fn print(name: &str, games: u32, output: Output) -> Result<()> {
    output.result(&json!({"player": name, "games": games}), || [format!("{games:>7}  {name}")])
}
