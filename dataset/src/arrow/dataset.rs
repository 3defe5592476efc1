use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chessprint_games::{Game, Side};
use chessprint_store::{
    file,
    folder::{self, Kind},
};
use serde::{Deserialize, Serialize};

use super::{Part, Player, games::GameColumns, players::PlayerColumns, seats::SeatColumns, table::Table};

pub(super) const MANIFEST: &str = "manifest.json";

/// `manifest.json`: what a dataset was made from, and its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// Equal for datasets that hold the same games and players.
    pub fingerprint: String,
    /// The sources' names.
    pub sources: Vec<String>,
    /// The settings that chose the games, as TOML.
    pub criteria: String,
    /// What the ingest reported.
    pub counts: serde_json::Value,
    pub(super) games: Vec<Part>,
    pub(super) players: Vec<Part>,
    pub(super) seats: Vec<Part>,
}

/// Selected players and their games, memory-mapped.
pub struct Dataset {
    folder: PathBuf,
    fingerprint: String,
    sources: Vec<String>,
    games: Table<GameColumns>,
    players: Table<PlayerColumns>,
    seats: Table<SeatColumns>,
    /// Each player's number of games, and their first row among the seats.
    counts: Vec<u32>,
    first_seats: Vec<usize>,
}

impl Dataset {
    /// Opens a dataset, or the one inside a project folder.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = folder::find(path, Kind::Data, MANIFEST)?;
        let manifest: Manifest = file::read_json(&folder.join(MANIFEST))?;
        let players = Table::<PlayerColumns>::open(&folder, &manifest.players)?;
        let (mut counts, mut first_seats, mut seats) = (Vec::new(), Vec::new(), 0);
        for row in 0..manifest.players.iter().fold(0, |rows, part| part.rows.saturating_add(rows)) {
            let games = players.row(row).map(|(columns, row)| columns.player(row).games)?;
            counts.push(games);
            first_seats.push(seats);
            seats += games as usize;
        }
        Ok(Self {
            games: Table::open(&folder, &manifest.games)?,
            seats: Table::open(&folder, &manifest.seats)?,
            fingerprint: manifest.fingerprint,
            sources: manifest.sources,
            folder,
            players,
            counts,
            first_seats,
        })
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Equal for datasets that hold the same games and players.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The names of the sources that it was made from.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// How many games each player has. Players are in the order of their names, ignoring case.
    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// A player by index.
    pub fn player(&self, player: usize) -> Result<Player<'_>> {
        self.players.row(player).map(|(columns, row)| columns.player(row))
    }

    /// A player's game by its place in time, from 0, and the side that they had.
    pub fn game(&self, player: usize, ordinal: u32) -> Result<(Game<'_>, Side)> {
        let first = self.first_seats.get(player).filter(|_| ordinal < self.counts[player]);
        let first = first.with_context(|| format!("the dataset has no game {ordinal} of player {player}"))?;
        let seat = self.seats.row(first + ordinal as usize).map(|(columns, row)| columns.seat(row))?;
        self.games.row(seat.game as usize).map(|(columns, row)| (columns.game(row), seat.side))
    }
}
