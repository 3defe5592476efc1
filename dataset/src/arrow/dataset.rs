use std::path::Path;

use anyhow::{Context, Result};
use chessprint_games::{Game, Header, Moment, Side};
use chessprint_store::{
    Location, file,
    folder::{self, Kind},
};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use tempfile::TempDir;

use super::{
    Part, Player, Seat,
    games::GameColumns,
    players::PlayerColumns,
    seats::SeatColumns,
    table::{Columns, Table},
};

/// The file that makes a folder a dataset, and is written last.
pub const MANIFEST: &str = "manifest.json";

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

impl Manifest {
    fn copy_files(&self, folder: &Location) -> Result<TempDir> {
        let copy =
            TempDir::with_prefix("chessprint-").context("cannot make a temporary folder: set TMPDIR")?;
        let names: Vec<_> = (0..self.games.len())
            .map(GameColumns::file_name)
            .chain((0..self.players.len()).map(PlayerColumns::file_name))
            .chain((0..self.seats.len()).map(SeatColumns::file_name))
            .collect();
        let progress = Progress::new("copy", Unit::Items("files"), 0, names.len() as u64);
        names.par_iter().try_for_each(|name| {
            folder.join(name).download(&copy.path().join(name))?;
            anyhow::Ok(progress.advance(1)?)
        })?;
        Ok(copy)
    }
}

/// Selected players and their games, memory-mapped.
pub struct Dataset {
    folder: Location,
    fingerprint: String,
    sources: Vec<String>,
    games: Table<GameColumns>,
    game_count: u32,
    players: Table<PlayerColumns>,
    seats: Table<SeatColumns>,
    /// Each player's number of games, and their first row among the seats.
    counts: Vec<u32>,
    first_seats: Vec<usize>,
    /// The local copy of a dataset on S3.
    _copy: Option<TempDir>,
}

impl Dataset {
    /// Opens a dataset, or the one inside a project folder. One on S3 is first copied to a temporary folder.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, |_| {})
    }

    /// The same without the games, which are nearly all of it.
    pub fn open_players(path: &Path) -> Result<Self> {
        Self::open_with(path, |manifest| (manifest.games, manifest.seats) = Default::default())
    }

    fn open_with(path: &Path, trim: impl FnOnce(&mut Manifest)) -> Result<Self> {
        let folder = folder::find(&Location::parse(path)?, Kind::Data, MANIFEST)?;
        let mut manifest: Manifest = file::read_json(&folder.join(MANIFEST))?;
        trim(&mut manifest);
        let copy = folder.path().is_none().then(|| manifest.copy_files(&folder)).transpose()?;
        let local = copy.as_ref().map(TempDir::path).or(folder.path()).unwrap_or(path);
        let players = Table::<PlayerColumns>::open(local, &manifest.players)?;
        let (mut counts, mut first_seats, mut seats) = (Vec::new(), Vec::new(), 0);
        for row in 0..manifest.players.iter().fold(0, |rows, part| part.rows.saturating_add(rows)) {
            let games = players.row(row).map(|(columns, row)| columns.player(row).games)?;
            counts.push(games);
            first_seats.push(seats);
            seats += games as usize;
        }
        Ok(Self {
            games: Table::open(local, &manifest.games)?,
            game_count: manifest.games.iter().fold(0_u32, |rows, part| rows.saturating_add(part.rows as u32)),
            seats: Table::open(local, &manifest.seats)?,
            fingerprint: manifest.fingerprint,
            sources: manifest.sources,
            folder,
            players,
            counts,
            first_seats,
            _copy: copy,
        })
    }

    /// Where it is.
    pub fn folder(&self) -> &Location {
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
        let seat = self.seat(player, ordinal)?;
        Ok((self.game_at(seat.game)?, seat.side))
    }

    /// The player's rating in that game.
    pub fn rating(&self, player: usize, ordinal: u32) -> Result<Option<u16>> {
        let seat = self.seat(player, ordinal)?;
        Ok(Some(self.header(seat.game)?.ratings[seat.side as usize]).filter(|&rating| rating > 0))
    }

    /// Which row of the games that is.
    pub fn seat(&self, player: usize, ordinal: u32) -> Result<Seat> {
        let first = self.first_seats.get(player).filter(|_| ordinal < self.counts[player]);
        let first = first.with_context(|| format!("the dataset has no game {ordinal} of player {player}"))?;
        self.seats.row(first + ordinal as usize).map(|(columns, row)| columns.seat(row))
    }

    /// How many games it has.
    pub fn games(&self) -> u32 {
        self.game_count
    }

    /// A game by its row.
    pub fn game_at(&self, game: u32) -> Result<Game<'_>> {
        self.games.row(game as usize).map(|(columns, row)| columns.game(row))
    }

    /// Its players, ratings and result.
    pub fn header(&self, game: u32) -> Result<Header> {
        self.games.row(game as usize).map(|(columns, row)| columns.header(row, game))
    }

    /// A hash that it has in every dataset, and when it began.
    pub fn stamp(&self, game: u32) -> Result<(u64, Moment)> {
        self.games.row(game as usize).map(|(columns, row)| columns.stamp(row))
    }
}
