//! Reading a dataset.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chessprint_games::{Header, PlayerId, Side, Timestamp};
use chessprint_store::{
    Location, ScratchFolder, file,
    folder::{self, Kind},
};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use super::{
    checked_file::FileCache,
    game_file::GameFile,
    games::{GameColumns, StoredGame},
    manifest::{MANIFEST, Manifest},
    players::{Player, PlayerColumns},
    removal::Removal,
    seats::{Seat, SeatColumns},
    table::{Columns, Table},
};

/// Selected players and their games. The games stay on disk, and reading one fails if its bytes have changed.
pub struct Dataset {
    folder: Location,
    local_folder: PathBuf,
    fingerprint: String,
    former_fingerprints: Vec<String>,
    sources: Vec<String>,
    games: Table<GameColumns>,
    game_count: u32,
    players: Table<PlayerColumns>,
    seats: Table<SeatColumns>,
    /// Each player's number of games.
    counts: Vec<u32>,
    /// Each player's first row in the seats table.
    first_seats: Vec<usize>,
    /// The local copy of a dataset on S3.
    _local_copy: Option<ScratchFolder>,
}

impl Dataset {
    /// Opens a dataset, or the one inside a project folder. One on S3 is first copied to a temporary folder.
    pub fn open(path: &Path) -> Result<Self> {
        let (folder, manifest) = find_manifest(path)?;
        Self::open_tables(path, folder, manifest)
    }

    /// The same without the games, which are nearly all of it.
    pub fn open_players(path: &Path) -> Result<Self> {
        let (folder, mut manifest) = find_manifest(path)?;
        let game_count = manifest.game_count();
        manifest.games.clear();
        manifest.seats.clear();
        Ok(Self { game_count, ..Self::open_tables(path, folder, manifest)? })
    }

    fn open_tables(path: &Path, folder: Location, manifest: Manifest) -> Result<Self> {
        let mut local_copy = None;
        if folder.path().is_none() {
            local_copy = Some(download_files(&folder, &manifest)?);
        }
        let local = local_copy.as_ref().map(ScratchFolder::path).or(folder.path()).unwrap_or(path);

        let cache = FileCache::new();
        let players = Table::<PlayerColumns>::open(local, &manifest.players, &cache)?;
        let mut counts = Vec::new();
        let mut first_seats = Vec::new();
        let mut next_seat = 0;
        for player in 0..players.row_count() {
            let (columns, row) = players.locate(player)?;
            let games = columns.player(row.index).games;
            counts.push(games);
            first_seats.push(next_seat);
            next_seat += games as usize;
        }
        Ok(Self {
            games: Table::open(local, &manifest.games, &cache)?,
            game_count: manifest.game_count(),
            seats: Table::open(local, &manifest.seats, &cache)?,
            fingerprint: manifest.fingerprint,
            former_fingerprints: manifest.former_fingerprints,
            sources: manifest.sources,
            local_folder: local.into(),
            folder,
            players,
            counts,
            first_seats,
            _local_copy: local_copy,
        })
    }

    /// Where it is.
    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// Where it is on the disk. For a dataset on S3 that is a copy, which lasts as long as this value.
    pub fn local_folder(&self) -> &Path {
        &self.local_folder
    }

    /// The local files of the table `players`, `games` or `seats`, in order. Each is verified first.
    pub fn table_files(&self, table: &str) -> Result<Vec<PathBuf>> {
        match table {
            PlayerColumns::TABLE_NAME => self.players.verified_paths(),
            GameColumns::TABLE_NAME => self.games.verified_paths(),
            SeatColumns::TABLE_NAME => self.seats.verified_paths(),
            _ => bail!("a dataset has no table {table:?}"),
        }
    }

    /// Equal for datasets that hold the same games and players.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Those that it had before people were removed from it. Its players still have the rows that they had then.
    pub fn former_fingerprints(&self) -> &[String] {
        &self.former_fingerprints
    }

    /// Whether it is the dataset that had this fingerprint, perhaps less some people.
    pub fn has_had(&self, fingerprint: &str) -> bool {
        self.fingerprint == fingerprint || self.former_fingerprints.iter().any(|former| former == fingerprint)
    }

    /// The players' rows. That of someone who was removed has no name and no games, and is left out.
    pub fn present_players(&self) -> impl Iterator<Item = usize> {
        (0..self.counts.len()).filter(|&player| self.counts[player] > 0)
    }

    /// The names of the sources that it was made from.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// How many games each player has. Players are in the order of their names, ignoring case.
    pub fn games_per_player(&self) -> &[u32] {
        &self.counts
    }

    /// Whether it has players, and they all have pseudonyms.
    pub fn has_pseudonyms(&self) -> Result<bool> {
        for player in self.present_players() {
            if !PlayerId::is_pseudonym(self.player(player)?.name) {
                return Ok(false);
            }
        }
        Ok(self.present_players().next().is_some())
    }

    /// A player by index.
    pub fn player(&self, player: usize) -> Result<Player<'_>> {
        let (columns, row) = self.players.locate(player)?;
        Ok(columns.player(row.index))
    }

    /// A player's game and the side that they had. `ordinal` counts their games in order of time, from 0.
    pub fn game(&self, player: usize, ordinal: u32) -> Result<(StoredGame, Side)> {
        let seat = self.seat(player, ordinal)?;
        Ok((self.game_at(seat.game)?, seat.side))
    }

    /// The player's rating in that game, if it is known.
    pub fn rating(&self, player: usize, ordinal: u32) -> Result<Option<u16>> {
        let seat = self.seat(player, ordinal)?;
        let rating = self.header(seat.game)?.ratings[seat.side as usize];
        Ok((rating > 0).then_some(rating))
    }

    /// That game's row in the games table, and the player's side.
    pub fn seat(&self, player: usize, ordinal: u32) -> Result<Seat> {
        let exists = self.counts.get(player).is_some_and(|&count| ordinal < count);
        ensure!(exists, "the dataset has no game {ordinal} of player {player}");
        let (columns, row) = self.seats.locate(self.first_seats[player] + ordinal as usize)?;
        columns.seat(row, player as u32)
    }

    pub(super) fn seat_table(&self) -> &Table<SeatColumns> {
        &self.seats
    }

    pub(super) fn game_table(&self) -> &Table<GameColumns> {
        &self.games
    }

    /// How many files of games it has.
    pub fn game_files(&self) -> usize {
        self.games.file_sizes().count()
    }

    /// Reads and verifies a whole file of games, which is many times as fast as reading its rows one by one.
    pub fn game_file(&self, index: usize) -> Result<GameFile> {
        let batch = self.games.read_whole_file(index)?;
        let first_row = (index * GameColumns::ROWS_PER_FILE) as u32;
        let is_last = index + 1 == self.game_files();
        let rows = if is_last {
            self.game_count.saturating_sub(first_row) as usize
        } else {
            GameColumns::ROWS_PER_FILE
        };
        let file = GameFile::new(&batch, first_row).filter(|_| batch.num_rows() == rows);
        file.with_context(|| format!("{} is damaged: its games are not as its manifest says", self.folder))
    }

    /// How many games it has.
    pub fn games(&self) -> u32 {
        self.game_count
    }

    /// A game by its row.
    pub fn game_at(&self, game: u32) -> Result<StoredGame> {
        let (columns, row) = self.games.locate(game as usize)?;
        columns.game(row)
    }

    /// A game's players, ratings and result.
    pub fn header(&self, game: u32) -> Result<Header> {
        let (columns, row) = self.games.locate(game as usize)?;
        columns.header(row, game)
    }

    /// A game's key, which is a hash of its id or else of its tags and moves, and when it began.
    pub fn key_and_start(&self, game: u32) -> Result<(u64, Timestamp)> {
        let (columns, row) = self.games.locate(game as usize)?;
        Ok((columns.key(row)?, columns.began(row)?))
    }
}

/// The folder of the dataset at or inside `path`, and its manifest.
fn find_manifest(path: &Path) -> Result<(Location, Manifest)> {
    let location = Location::parse(path)?;
    let folder = folder::find(&location, Kind::Data, MANIFEST);
    if folder.is_err() && Removal::is_interrupted(&folder::of_kind(&location, Kind::Data)?).unwrap_or(false) {
        bail!("people are being removed from {location}: if that `forget` has stopped, run it again");
    }
    let folder = folder?;
    let manifest = file::read_json(&folder.join(MANIFEST))?;
    Ok((folder, manifest))
}

/// Copies the files that `manifest` lists to a temporary folder.
fn download_files(folder: &Location, manifest: &Manifest) -> Result<ScratchFolder> {
    let copy = ScratchFolder::new()?;
    file::write_json(&copy.path().join(MANIFEST), manifest)?;
    let names = manifest.file_names();
    let progress = Progress::new("copy", Unit::Items("files"), 0, names.len() as u64);
    names.par_iter().try_for_each(|name| -> Result<()> {
        folder.join(name).download(&copy.path().join(name))?;
        progress.advance(1)?;
        Ok(())
    })?;
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;
    use chessprint_games::{Clock, PackedMove};
    use chessprint_store::Seed;

    use super::*;
    use crate::{
        DatasetWriter, GameMetadata, GameRows, ScanEvent, Source,
        pgn::{Games, Replayer},
        scan,
        simulate::Population,
    };

    /// What is expected of one row.
    struct Written {
        metadata: GameMetadata,
        moves: Vec<PackedMove>,
        clocks: Vec<Clock>,
    }

    fn replay_all(games: &mut Games<'_>) -> Vec<Written> {
        let mut replayer = Replayer::default();
        let mut written = Vec::new();
        for record in games {
            let replayed = record.replay(&mut replayer).ok().unwrap();
            let metadata = GameMetadata::new(&record, &replayed);
            written.push(Written {
                metadata,
                moves: replayed.game.moves.into(),
                clocks: replayed.game.clocks.into(),
            });
        }
        written
    }

    fn simulated_games(folder: &Path) -> Vec<Written> {
        let population = Population { players: 4, games_per_month: 30, seed: Seed(1) };
        let settings = Settings::defaults().unwrap().sources;
        let sources = Source::resolve(&population.write_dumps(folder).unwrap(), &settings).unwrap();
        let mut all = Vec::new();
        let keep = |_, event| {
            if let ScanEvent::Games { output, .. } = event {
                all.extend(output);
            }
            Ok(())
        };
        scan("read", &sources, &settings, |_, games| replay_all(games), keep).unwrap();
        all
    }

    #[test]
    fn each_row_is_read_as_it_was_written() {
        let folder = tempfile::tempdir().unwrap();
        let games = simulated_games(folder.path());
        // Nulls fall on some bits of each byte of a validity buffer.
        let white_of = |row: u32| row.is_multiple_of(3).then_some(row);
        let mut rows = GameRows::new(false);
        for (row, game) in (0..).zip(&games) {
            rows.push(game.metadata, [white_of(row), Some(7)], &game.moves, &game.clocks);
        }
        let writer = DatasetWriter::create(folder.path()).unwrap();
        writer.games(0, rows).unwrap();
        writer.publish(Vec::new(), String::new(), serde_json::Value::Null).unwrap();

        let dataset = Dataset::open(folder.path()).unwrap();
        assert_eq!(dataset.games(), 90);
        for (row, game) in (0..).zip(&games) {
            let stored = dataset.game_at(row).unwrap();
            assert_eq!(stored.moves, game.moves);
            assert_eq!(stored.clocks, game.clocks);
            let header = dataset.header(row).unwrap();
            assert_eq!(header.players, [white_of(row).unwrap_or(Header::NONE), 7]);
            assert_eq!(header.ratings, game.metadata.ratings);
            assert_eq!(dataset.key_and_start(row).unwrap(), (game.metadata.identity[0], game.metadata.began));
        }
    }
}
