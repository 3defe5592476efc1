//! Opening books, which give a player's repertoire: a vector of how their opening moves differ from everyone's.
//!
//! The main book goes by position. Each position that a player has reached counts once, however often, so the vector
//! says what they choose and little of what their opponents chose. A second goes by colour alone, and serves where
//! games seldom reach the same position twice. A third goes by setup, which is the player's own pieces alone, and
//! recognises a system that is played whatever the opponent does.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::{Hidden, Turn};
use chessprint_store::{Array, Seed};
use serde::{Deserialize, Serialize};

pub const BOOKS: usize = 3;

// A move's value is `(own^POWER - BASELINE_WEIGHT x usual^POWER) / usual^RARITY_POWER`, where `own` and `usual` are its
// frequencies in the position among the player's games and among everyone's. These were found on a validation split,
// where the optimum is broad.
const POWER: f32 = 0.75;
const BASELINE_WEIGHT: f32 = 0.7;
const RARITY_POWER: f32 = 0.15;

/// A position's key is stored as two halves of this many bits, each of which an `f32` holds exactly.
const HALF_KEY_BITS: u32 = 24;
/// The values that a model file holds for each entry.
const STORED_COLUMNS: usize = 4;

/// The book by colour counts at most this many of a game's moves.
const COLOUR_MOVES: u16 = 5;
/// Its vector is this many times narrower than that of the book by position.
const COLOUR_WIDTH_DIVISOR: usize = 8;

/// A move and where it was made. They sort by position first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OpeningMove {
    /// The position's key: the high bits of its hash or of its setup's, or in the book by colour 0 or 1.
    position: u64,
    /// The move's origin and target.
    path: u16,
}

/// What one book counts, and its sizes.
#[derive(Clone, Copy)]
pub struct BookSpec {
    tensor_name: &'static str,
    position_key: fn(&Turn) -> u64,
    /// How many of a player's first moves in a game count.
    moves: u16,
    /// The length of the repertoire vector.
    width: usize,
    max_entries: usize,
}

impl BookSpec {
    /// The books by position, by colour and by setup.
    pub fn all(config: &config::RepertoireVector) -> [Self; BOOKS] {
        let by_position = Self {
            tensor_name: "book.positions",
            position_key,
            moves: config.moves,
            width: config.width,
            max_entries: config.entries,
        };
        let by_colour = Self {
            tensor_name: "book.colours",
            position_key: |turn| turn.black.into(),
            moves: config.moves.min(COLOUR_MOVES),
            width: config.width.div_ceil(COLOUR_WIDTH_DIVISOR),
            max_entries: config.entries,
        };
        let by_setup = Self { tensor_name: "book.setups", position_key: setup_key, ..by_position };
        [by_position, by_colour, by_setup]
    }

    fn opening_moves(self, turns: &[Turn]) -> impl Iterator<Item = OpeningMove> {
        turns
            .iter()
            .filter(move |turn| turn.number < self.moves && !turn.hidden.intersects(Hidden::BOARD))
            .map(move |turn| OpeningMove { position: (self.position_key)(turn), path: turn.played.path() })
    }
}

fn position_key(turn: &Turn) -> u64 {
    turn.position() >> (u64::BITS - 2 * HALF_KEY_BITS)
}

fn setup_key(turn: &Turn) -> u64 {
    position_key(&Turn { roles: turn.roles.map(|squares| squares & turn.own), ..*turn })
}

/// How often each opening move was made, from which an [`OpeningBook`] is fitted.
pub struct MoveCounts {
    spec: BookSpec,
    counts: HashMap<OpeningMove, u32>,
}

impl MoveCounts {
    pub fn new(spec: BookSpec) -> Self {
        Self { spec, counts: HashMap::new() }
    }

    pub fn add(&mut self, turns: &[Turn]) {
        for played in self.spec.opening_moves(turns) {
            *self.counts.entry(played).or_default() += 1;
        }
    }

    /// `None` if no repertoire is wanted, or no move was made twice.
    pub fn fit(&self) -> Option<OpeningBook> {
        let mut visits = HashMap::<u64, u32>::new();
        for (played, count) in &self.counts {
            *visits.entry(played.position).or_default() += count;
        }
        let mut commonest: Vec<_> = self.counts.iter().filter(|&(_, &count)| count > 1).collect();
        commonest.sort_unstable_by_key(|&(played, count)| (Reverse(count), played));
        commonest.truncate(self.spec.max_entries);
        if self.spec.width == 0 || commonest.is_empty() {
            return None;
        }
        let mut entries = Vec::new();
        for (&played, &count) in commonest {
            let frequency = count as f32 / (visits[&played.position] + 1) as f32;
            entries.push(BookEntry { played, frequency });
        }
        Some(OpeningBook::new(entries, self.spec))
    }
}

#[derive(Clone, Copy)]
struct BookEntry {
    played: OpeningMove,
    /// Its share of everyone's moves in its position.
    frequency: f32,
}

impl BookEntry {
    fn to_row(self) -> [f32; STORED_COLUMNS] {
        let OpeningMove { position, path } = self.played;
        let high = position >> HALF_KEY_BITS;
        let low = position % (1 << HALF_KEY_BITS);
        [high as f32, low as f32, path.into(), self.frequency]
    }

    fn from_row([high, low, path, frequency]: [f32; STORED_COLUMNS]) -> Self {
        let position = (high as u64) << HALF_KEY_BITS | low as u64;
        Self { played: OpeningMove { position, path: path as u16 }, frequency }
    }
}

/// The commonest opening moves of the training players.
pub struct OpeningBook {
    /// Commonest first.
    entries: Vec<BookEntry>,
    /// For each position, the indices of its entries.
    entries_by_position: HashMap<u64, Vec<usize>>,
    spec: BookSpec,
}

impl OpeningBook {
    fn new(entries: Vec<BookEntry>, spec: BookSpec) -> Self {
        let mut entries_by_position = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            entries_by_position.entry(entry.played.position).or_default().push(index);
        }
        Self { entries, entries_by_position, spec }
    }

    /// The length of its repertoire vectors.
    pub fn width(&self) -> usize {
        self.spec.width
    }

    /// A game's moves in the book's positions, whether or not the book has the move.
    pub fn moves_in_book_positions(&self, turns: &[Turn]) -> impl Iterator<Item = OpeningMove> {
        self.spec
            .opening_moves(turns)
            .filter(|played| self.entries_by_position.contains_key(&played.position))
    }

    /// A player's repertoire vector, from their moves in sorted order. Those in another book's positions are ignored.
    pub fn repertoire(&self, sorted_moves: &[OpeningMove]) -> Vec<f32> {
        let mut vector = vec![0.0; self.width()];
        for visits in sorted_moves.chunk_by(|a, b| a.position == b.position) {
            let Some(indices) = self.entries_by_position.get(&visits[0].position) else { continue };
            for &index in indices {
                let BookEntry { played, frequency: usual } = self.entries[index];
                let first = visits.partition_point(|&made| made < played);
                let end = visits.partition_point(|&made| made <= played);
                let own = (end - first) as f32 / visits.len() as f32;
                let excess = own.powf(POWER) - BASELINE_WEIGHT * usual.powf(POWER);
                vector[self.slot(index)] += random_sign(index) * excess / usual.powf(RARITY_POWER);
            }
        }
        vector
    }

    /// Where an entry lies in the vector. Entries snake forward and backward along it, so that a common one shares its
    /// slot only with rarer ones.
    fn slot(&self, index: usize) -> usize {
        let lap = index / self.width();
        let offset = index % self.width();
        if lap.is_multiple_of(2) { offset } else { self.width() - 1 - offset }
    }

    /// Adds its tensor to a model file's.
    pub fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        let values = self.entries.iter().flat_map(|entry| entry.to_row()).collect();
        let shape = vec![self.entries.len(), STORED_COLUMNS];
        arrays.insert(self.spec.tensor_name.into(), Array { shape, values });
    }

    /// Takes its tensor out of a model file's. `None` if there is none.
    pub fn load(arrays: &mut BTreeMap<String, Array>, spec: BookSpec) -> Result<Option<Self>> {
        let name = spec.tensor_name;
        let Some(Array { shape, values }) = arrays.remove(name) else { return Ok(None) };
        ensure!(matches!(shape[..], [_, STORED_COLUMNS]) && spec.width > 0, "{name} does not fit the model");
        let (rows, _) = values.as_chunks();
        let entries = rows.iter().copied().map(BookEntry::from_row).collect();
        Ok(Some(Self::new(entries, spec)))
    }
}

/// As in feature hashing, a random sign for each entry makes those that share a slot cancel on average.
fn random_sign(index: usize) -> f32 {
    let Seed(hash) = Seed(0).at(index as u64);
    if hash.is_multiple_of(2) { 1.0 } else { -1.0 }
}

#[cfg(test)]
mod tests {
    use chessprint_games::{PackedMove, Replay, Timing};
    use chessprint_nn::simd::{dot, normalise};

    use super::*;
    use crate::testing::read_moves;

    fn spec() -> BookSpec {
        let [by_position, ..] = BookSpec::all(&config::RepertoireVector { width: 8, moves: 12, entries: 9 });
        by_position
    }

    /// From (position, move) pairs. The keys get bits in both of their stored halves.
    fn opening_moves(pairs: &[(u64, u16)]) -> Vec<OpeningMove> {
        pairs.iter().map(|&(position, path)| OpeningMove { position: position << 30 | 5, path }).collect()
    }

    /// In each of two positions, move 0 is usual and move 1 is rare.
    fn book() -> OpeningBook {
        let moves = opening_moves(&[(1, 0), (1, 1), (2, 0), (2, 1), (3, 0)]);
        let counts = moves.into_iter().zip([90, 9, 90, 9, 1]).collect();
        MoveCounts { spec: spec(), counts }.fit().unwrap()
    }

    fn unit_repertoire(pairs: &[(u64, u16)]) -> Vec<f32> {
        let mut vector = book().repertoire(&opening_moves(pairs));
        normalise(&mut vector);
        vector
    }

    fn cosine(a: &[(u64, u16)], b: &[(u64, u16)]) -> f32 {
        dot(&unit_repertoire(a), &unit_repertoire(b))
    }

    #[test]
    fn agreeing_in_a_rare_move_counts_for_more_and_disagreeing_counts_against() {
        let in_the_rare = cosine(&[(1, 1), (2, 0)], &[(1, 1)]);
        let in_the_usual = cosine(&[(1, 1), (2, 0)], &[(2, 0)]);
        assert!(in_the_rare > 2.0 * in_the_usual);
        assert!(in_the_usual > 0.0);
        assert!(cosine(&[(1, 1)], &[(1, 0)]) < -0.5);
    }

    #[test]
    fn how_often_opponents_allow_a_position_does_not_matter() {
        assert!(cosine(&[(1, 1), (1, 1), (1, 1), (2, 0)], &[(1, 1), (2, 0), (2, 0)]) > 0.9999);
    }

    #[test]
    fn a_setup_is_the_same_whatever_the_opponent_has_played() {
        let turn_after = |moves| {
            let mut replay = Replay::default();
            for played in read_moves(moves) {
                replay.play(played).unwrap();
            }
            replay.turn(PackedMove::NONE, Timing::ABSENT)
        };
        let london = turn_after("d4 d5 Bf4 Nf6");
        assert_eq!(setup_key(&london), setup_key(&turn_after("d4 g6 Bf4 Bg7")));
        assert_ne!(setup_key(&london), setup_key(&turn_after("d4 d5 c4 Nf6")));
        assert_ne!(setup_key(&london), position_key(&london));
    }

    #[test]
    fn a_saved_book_gives_the_same_repertoire() {
        let mut arrays = BTreeMap::new();
        book().save(&mut arrays);
        let loaded = OpeningBook::load(&mut arrays, spec()).unwrap().unwrap();
        let moves = opening_moves(&[(1, 1), (2, 0), (2, 7)]);
        assert_eq!(loaded.entries.len(), 4);
        assert_eq!(loaded.repertoire(&moves), book().repertoire(&moves));
    }
}
