//! Anyone's vectors for the seats of a dataset, from a file such as `embed` writes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, RecordBatch, StringArray, UInt64Array,
    cast::AsArray,
    types::{Float32Type, Int64Type, UInt64Type},
};
use arrow_cast::cast;
use arrow_schema::DataType;
use chessprint_dataset::{Dataset, Seat, ipc};
use chessprint_games::{PlayerId, Side};
use chessprint_telemetry::counted;
use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use crate::game_marks::collect_from_games;

/// Ranking holds a few thousand players' vectors at a time.
const MAX_WIDTH: usize = 1 << 16;

/// A vector for each seat of a dataset, in memory.
pub struct GameVectors {
    /// The file's name.
    pub(super) name: String,
    pub(super) width: usize,
    /// Of the values, and of the seats that they belong to.
    pub(super) checksum: u64,
    /// For each batch of the file: (rows, width).
    values: Vec<Float32Array>,
    /// For each game of the dataset, White's and Black's.
    places: Vec<[Option<Place>; 2]>,
}

/// Where a seat's vector is in the file.
#[derive(Clone, Copy)]
struct Place {
    batch: u32,
    row: u32,
}

/// A game of the dataset.
struct KnownGame {
    row: u32,
    /// White's and Black's rows. Someone who was not selected has one past the last.
    players: [u32; 2],
}

impl GameVectors {
    /// Fails unless the file has one finite vector for each seat, and none for a game that the dataset lacks.
    pub fn read(path: &Path, dataset: &Dataset) -> Result<Self> {
        let batches = ipc::read_foreign(path)?;
        let name = path.file_name().unwrap_or_default().display().to_string();
        let places = vec![[None; 2]; dataset.games() as usize];
        let mut vectors = Self { name, width: 0, checksum: 0, values: Vec::new(), places };
        vectors.add_all(&batches, dataset).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(vectors)
    }

    /// The vector of one of the dataset's seats.
    pub(super) fn of(&self, seat: Seat) -> Result<&[f32]> {
        let places = self.places.get(seat.game as usize);
        let place = places.and_then(|places| places[seat.side as usize]).context("a seat has no vector")?;
        Ok(&self.values[place.batch as usize].values()[place.row as usize * self.width..][..self.width])
    }

    fn add_all(&mut self, batches: &[RecordBatch], dataset: &Dataset) -> Result<()> {
        let games = collect_from_games(dataset, |game, found| {
            let header = game.header();
            found.push((game.key(), KnownGame { row: header.game, players: header.players }));
        })?;
        let games: HashMap<u64, KnownGame> = games.into_iter().collect();

        let mut hasher = Xxh3::new();
        let mut first_row = 0;
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            let columns = Columns::of(batch, first_row, self.width)?;
            self.width = columns.width;
            for row in 0..batch.num_rows() {
                self.add_row(&columns, row, &games, dataset)
                    .with_context(|| format!("row {}", first_row + row))?;
                hasher.update(&[u8::from(columns.black.value(row))]);
            }
            hasher.update(bytemuck::cast_slice(columns.keys.values()));
            hasher.update(bytemuck::cast_slice(columns.values.values()));
            self.values.push(columns.values);
            first_row += batch.num_rows();
        }
        self.checksum = hasher.digest();
        self.check_complete(&games, dataset)
    }

    fn add_row(
        &mut self,
        columns: &Columns,
        row: usize,
        games: &HashMap<u64, KnownGame>,
        dataset: &Dataset,
    ) -> Result<()> {
        let key = columns.keys.value(row);
        let side = if columns.black.value(row) { Side::Black } else { Side::White };
        let Some(game) = games.get(&key) else {
            bail!(
                "{} has no game with the key {key}: `game` is the `key` of its games table",
                dataset.folder()
            );
        };
        let vector = &columns.values.values()[row * self.width..][..self.width];
        if let Some(value) = vector.iter().find(|value| !value.is_finite()) {
            bail!("its vector holds {value}");
        }
        if let Some(names) = columns.players.as_ref().filter(|names| names.is_valid(row))
            && let Ok(seated) = dataset.player(game.players[side as usize] as usize)
        {
            let given = names.value(row);
            let is_seated = given == seated.name || PlayerId::new(given) == PlayerId::new(seated.name);
            ensure!(is_seated, "it names {given:?}, and {side:?} in that game is {:?}", seated.name);
        }
        let place = Place { batch: self.values.len() as u32, row: row as u32 };
        let earlier = self.places[game.row as usize][side as usize].replace(place);
        ensure!(earlier.is_none(), "{side:?}'s seat in the game {key} has a vector already");
        Ok(())
    }

    fn check_complete(&self, games: &HashMap<u64, KnownGame>, dataset: &Dataset) -> Result<()> {
        let mut missing = Vec::new();
        for (&key, game) in games {
            for side in Side::BOTH {
                let is_selected = (game.players[side as usize] as usize) < dataset.games_per_player().len();
                if is_selected && self.places[game.row as usize][side as usize].is_none() {
                    missing.push((key, side));
                }
            }
        }
        if let Some((key, side)) = missing.iter().min_by_key(|(key, _)| key) {
            let seats = counted(missing.len(), "seat");
            bail!(
                "it has no vector for {seats} of {}, such as {side:?}'s in the game {key}",
                dataset.folder()
            );
        }
        Ok(())
    }
}

/// One batch of the file.
struct Columns {
    keys: UInt64Array,
    black: BooleanArray,
    players: Option<StringArray>,
    /// (rows, width)
    values: Float32Array,
    width: usize,
}

impl Columns {
    /// `width` is that of the vectors before this batch, or 0.
    fn of(batch: &RecordBatch, first_row: usize, width: usize) -> Result<Self> {
        let keys = required(batch, "game", first_row)?;
        let keys = match keys.data_type() {
            DataType::UInt64 => keys.as_primitive::<UInt64Type>().clone(),
            // PyTorch keeps the same bits in a signed type.
            DataType::Int64 => keys.as_primitive::<Int64Type>().unary(i64::cast_unsigned),
            other => bail!("the column `game` is {other}, and must be uint64"),
        };
        let black = required(batch, "black", first_row)?;
        let black = black
            .as_boolean_opt()
            .with_context(|| format!("the column `black` is {}, and must be bool", black.data_type()))?;
        let mut players = None;
        if let Some(names) = batch.column_by_name("player") {
            let is_text = !names.data_type().is_numeric();
            let texts = cast(names, &DataType::Utf8).ok().filter(|_| is_text);
            let texts = texts
                .with_context(|| format!("the column `player` is {}, and must be names", names.data_type()));
            players = Some(texts?.as_string().clone());
        }
        let (values, width) = vector_values(required(batch, "vector", first_row)?, first_row, width)?;
        Ok(Self { keys, black: black.clone(), players, values, width })
    }
}

/// A column that has no nulls.
fn required<'a>(batch: &'a RecordBatch, name: &str, first_row: usize) -> Result<&'a ArrayRef> {
    let Some(column) = batch.column_by_name(name) else {
        let present: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name()).collect();
        bail!("it has no column `{name}`: it needs `game`, `black` and `vector`, and has {present:?}");
    };
    if let Some(row) = (0..column.len()).find(|&row| column.is_null(row)) {
        bail!("row {}: its `{name}` is null", first_row + row);
    }
    Ok(column)
}

/// The values of a column of lists of floats, back to back, and how many each list has.
fn vector_values(column: &ArrayRef, first_row: usize, earlier_width: usize) -> Result<(Float32Array, usize)> {
    use DataType::{FixedSizeList, LargeList, List};
    let is_floats = matches!(
        column.data_type(),
        FixedSizeList(item, _) | List(item) | LargeList(item) if item.data_type().is_floating()
    );
    ensure!(is_floats, "the column `vector` is {}, and must be lists of floats", column.data_type());
    let lists = cast(column, &DataType::new_large_list(DataType::Float32, true))?;
    let lists = lists.as_list::<i64>();

    let width = if earlier_width > 0 { earlier_width } else { lists.value_length(0) as usize };
    ensure!(
        (1..=MAX_WIDTH).contains(&width),
        "a vector has {width} values, and must have from 1 to {MAX_WIDTH}"
    );
    for (row, length) in (first_row..).zip(lists.offsets().lengths()) {
        ensure!(length == width, "row {row}: its vector has {length} values, and the first has {width}");
    }
    let first_value = lists.offsets()[0] as usize;
    let values = lists.values().as_primitive::<Float32Type>().slice(first_value, lists.len() * width);
    // pandas stores NaN as null.
    if values.null_count() > 0
        && let Some(index) = values.iter().position(|value| value.is_none())
    {
        bail!("row {}: its vector holds a null or NaN", first_row + index / width);
    }
    Ok((values, width))
}
