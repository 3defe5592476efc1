//! One row for each seat of some games: its vector, or the inputs from which a network makes that.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, BooleanArray, Float32Array, RecordBatch, StringArray, UInt64Array};
use chessprint_config as config;
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Replayer, Skip, SkipReason, SkipTally},
    scan,
};
use chessprint_games::{PlayerId, Side, Span, Windows};
use chessprint_models::StyleModel;
use foldhash::HashSet;

use super::{embedder::BATCH_GAMES, profile_file::fixed_size_lists};

/// Reads the seats of some sources in order, White's before Black's. Duplicate games count once.
pub struct SeatReader<'a> {
    /// Whose games they are.
    pub sources: &'a [Source],
    /// How those are read.
    pub settings: &'a config::Sources,
    /// Leave out the seats that name nobody. In a dataset, those are the ones that were not selected.
    pub only_named: bool,
}

/// One side of one game, with what was made of its moves.
struct Seat<T> {
    /// The game's key, as in a dataset.
    game: u64,
    player: Option<String>,
    side: Side,
    value: T,
}

/// What some consecutive games gave. Each is numbered from 0 in the chunk.
struct Chunk<T> {
    games: Vec<Vec<Seat<T>>>,
    skips: Vec<(u64, Skip)>,
}

impl SeatReader<'_> {
    /// Gives `consume` tables with the columns `game`, `player`, `black` and `vector`.
    pub fn embed(
        &self,
        model: &StyleModel,
        mut consume: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let width = model.game_vector_len();
        let embed = |windows: &Windows| {
            Ok(model.whitened_game_vectors(windows)?.chunks_exact(width).map(Vec::from).collect())
        };
        self.read(embed, |seats| consume(record_batch(&seats, width)?))
    }

    /// Such a table with no rows.
    pub fn no_seats(model: &StyleModel) -> Result<RecordBatch> {
        record_batch(&[], model.game_vector_len())
    }

    /// A window of the whole game for each seat.
    pub fn windows(&self) -> Result<Windows> {
        let mut turns = Vec::new();
        let mut lengths = Vec::new();
        let copy = |windows: &Windows| Ok(windows.iter().map(Vec::from).collect());
        self.read(copy, |seats| {
            for seat in seats {
                lengths.push(seat.value.len() as u32);
                turns.extend(seat.value);
            }
            Ok(())
        })?;
        Ok(Windows::from_parts(turns, lengths).unwrap_or_default())
    }

    /// `make` gives a value for each of a few windows, on any thread. It fails if there is no seat at all.
    fn read<T: Send>(
        &self,
        make: impl Fn(&Windows) -> Result<Vec<T>> + Sync,
        mut consume: impl FnMut(Vec<Seat<T>>) -> Result<()>,
    ) -> Result<()> {
        let mut seen_games = HashSet::default();
        let mut skipped = SkipTally::default();
        let read_chunk = |_, games: &mut Games<'_>| self.read_chunk(games, &make);
        scan("embed", self.sources, self.settings, read_chunk, |source, event| {
            let ScanEvent::Games { first, output } = event else { return Ok(()) };
            let chunk = output?;
            for (number, skip) in &chunk.skips {
                skipped.note(self.sources[source].name(), first + number, skip);
            }
            let mut seats = Vec::new();
            for game in chunk.games {
                match game.first() {
                    Some(seat) if seen_games.insert(seat.game) => seats.extend(game),
                    Some(_) => skipped.count(SkipReason::Duplicate, 1),
                    None => {}
                }
            }
            if seats.is_empty() { Ok(()) } else { consume(seats) }
        })?;
        skipped.warn();
        ensure!(!seen_games.is_empty(), "no game is readable: `chessprint games` shows why");
        Ok(())
    }

    fn read_chunk<T>(
        &self,
        records: &mut Games<'_>,
        make: impl Fn(&Windows) -> Result<Vec<T>>,
    ) -> Result<Chunk<T>> {
        let mut replayer = Replayer::default();
        let mut skips = Vec::new();
        let mut games = Vec::new();
        let mut pending = Windows::default();
        let mut values = Vec::new();
        for (number, record) in (0..).zip(records) {
            let game = match record.replay(&mut replayer) {
                Ok(replayed) => replayed.game,
                Err(skip) => {
                    skips.push((number, skip));
                    continue;
                }
            };
            let key = record.identity(&game) as u64;
            let mut seats = Vec::new();
            for side in Side::BOTH {
                let player =
                    record.tags.name(side).and_then(|name| PlayerId::spelling(&name).map(String::from));
                if player.is_some() || !self.only_named {
                    pending.push(&game, side, Span::default())?;
                    seats.push(Seat { game: key, player, side, value: () });
                }
            }
            games.push(seats);
            if pending.lengths().len() >= BATCH_GAMES {
                values.extend(make(&std::mem::take(&mut pending))?);
            }
        }
        if !pending.lengths().is_empty() {
            values.extend(make(&pending)?);
        }

        let mut values = values.into_iter();
        let with_values = |seats: Vec<Seat<()>>| {
            let pairs = seats.into_iter().zip(&mut values);
            pairs.map(|(Seat { game, player, side, .. }, value)| Seat { game, player, side, value }).collect()
        };
        Ok(Chunk { games: games.into_iter().map(with_values).collect(), skips })
    }
}

fn record_batch(seats: &[Seat<Vec<f32>>], width: usize) -> Result<RecordBatch> {
    let games = UInt64Array::from_iter_values(seats.iter().map(|seat| seat.game));
    let players: StringArray = seats.iter().map(|seat| seat.player.as_deref()).collect();
    let black: Vec<_> = seats.iter().map(|seat| seat.side == Side::Black).collect();
    let vectors = Float32Array::from_iter_values(seats.iter().flat_map(|seat| &seat.value).copied());
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("game", Arc::new(games) as ArrayRef, false),
        ("player", Arc::new(players), true),
        ("black", Arc::new(BooleanArray::from(black)), false),
        ("vector", fixed_size_lists(vectors, width)?, false),
    ])?)
}
