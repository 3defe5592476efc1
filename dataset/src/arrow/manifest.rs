//! The file that describes a dataset.

use serde::{Deserialize, Serialize};

use super::{
    games::GameColumns,
    players::PlayerColumns,
    seats::SeatColumns,
    table::{Columns, FileEntry},
};

/// The file that makes a folder a dataset, and is written last.
pub const MANIFEST: &str = "manifest.json";

/// `manifest.json`: what a dataset was made from, and its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// Equal for datasets that hold the same games and players.
    pub fingerprint: String,
    /// Those that it had before people were removed from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_fingerprints: Vec<String>,
    /// The sources' names.
    pub sources: Vec<String>,
    /// The settings that chose the games, as TOML.
    pub criteria: String,
    /// What the ingest reported.
    pub counts: serde_json::Value,
    pub(super) games: Vec<FileEntry>,
    pub(super) players: Vec<FileEntry>,
    pub(super) seats: Vec<FileEntry>,
}

impl Manifest {
    pub(super) fn game_count(&self) -> u32 {
        self.games.iter().map(|entry| entry.rows as u32).fold(0, u32::saturating_add)
    }

    /// Whether any dataset could have a file of this name.
    pub(super) fn is_table_file(name: &str) -> bool {
        GameColumns::file_index(name)
            .or(PlayerColumns::file_index(name))
            .or(SeatColumns::file_index(name))
            .is_some()
    }

    /// The names of the files of all three tables.
    pub(super) fn file_names(&self) -> Vec<String> {
        let games = (0..self.games.len()).map(GameColumns::file_name);
        let players = (0..self.players.len()).map(PlayerColumns::file_name);
        let seats = (0..self.seats.len()).map(SeatColumns::file_name);
        games.chain(players).chain(seats).collect()
    }
}
