//! A player's repertoire: how their opening choices differ from everyone's.
//!
//! It has two parts. One goes by position: each that a player has reached counts once, however often, so it says what
//! they choose and little of what their opponents chose. The other goes by colour alone, and serves where games
//! seldom reach the same position twice.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::{Hidden, Turn};
use chessprint_store::{Array, Seed};

/// A move's value is `(own^POWER - USUAL usual^POWER) / usual^RARITY`, of its shares of the position's games among the
/// player's and among everyone's. Found on a validation split, where the optimum is broad.
const POWER: f32 = 0.75;
const USUAL: f32 = 0.7;
const RARITY: f32 = 0.15;
/// A position is known by twice this many bits of its hash, which an `f32` holds exactly.
const HALF: u32 = 24;

/// The part that goes by colour counts at most this many moves, and is so many times narrower than the other.
const COLOUR_MOVES: u16 = 5;
const COLOUR_NARROWING: usize = 8;

/// A position, or a colour as 0 or 1, and the move made there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Choice {
    position: u64,
    path: u16,
}

/// What one book is of.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// Of its tensor.
    name: &'static str,
    position: fn(&Turn) -> u64,
    moves: u16,
    width: usize,
    entries: usize,
}

impl Scope {
    pub fn both(&config::RepertoireVector { width, moves, entries }: &config::RepertoireVector) -> [Self; 2] {
        let by_position = Self {
            name: "book.positions",
            position: |turn| turn.position() >> (64 - 2 * HALF),
            moves,
            width,
            entries,
        };
        let by_colour = Self {
            name: "book.colours",
            position: |turn| turn.black.into(),
            moves: moves.min(COLOUR_MOVES),
            width: width.div_ceil(COLOUR_NARROWING),
            entries,
        };
        [by_position, by_colour]
    }

    fn choices(self, turns: &[Turn]) -> impl Iterator<Item = Choice> {
        let early =
            turns.iter().filter(move |turn| turn.number < self.moves && !turn.hidden.meets(Hidden::BOARD));
        early.map(move |turn| Choice { position: (self.position)(turn), path: turn.played.path() })
    }
}

/// How often each choice was made, from which a [`Book`] is fitted.
pub(super) struct Tally {
    scope: Scope,
    counts: HashMap<Choice, u32>,
}

impl Tally {
    pub fn new(scope: Scope) -> Self {
        Self { scope, counts: HashMap::new() }
    }

    pub fn add(&mut self, turns: &[Turn]) {
        self.scope.choices(turns).for_each(|choice| *self.counts.entry(choice).or_default() += 1);
    }

    /// `None` if no repertoire is wanted, or no choice was made twice.
    pub fn fit(&self) -> Option<Book> {
        let mut visits = HashMap::<u64, u32>::new();
        self.counts.iter().for_each(|(choice, games)| *visits.entry(choice.position).or_default() += games);
        let mut common: Vec<_> = self.counts.iter().filter(|&(_, &games)| games > 1).collect();
        common.sort_unstable_by_key(|&(choice, games)| (std::cmp::Reverse(games), choice));
        common.truncate(self.scope.entries);
        let with_share = |(&choice, &games): (&Choice, &u32)| {
            (choice, games as f32 / (visits[&choice.position] + 1) as f32)
        };
        let entries: Vec<_> = common.into_iter().map(with_share).collect();
        (self.scope.width > 0 && !entries.is_empty()).then(|| Book::new(entries, self.scope))
    }
}

/// The commonest choices.
pub(super) struct Book {
    /// Commonest first, each with its share of the choices made in its position.
    entries: Vec<(Choice, f32)>,
    /// Each position's entries.
    positions: HashMap<u64, Vec<usize>>,
    scope: Scope,
}

impl Book {
    fn new(entries: Vec<(Choice, f32)>, scope: Scope) -> Self {
        let mut positions = HashMap::<_, Vec<_>>::new();
        for (index, (choice, _)) in entries.iter().enumerate() {
            positions.entry(choice.position).or_default().push(index);
        }
        Self { entries, positions, scope }
    }

    pub fn width(&self) -> usize {
        self.scope.width
    }

    /// A game's choices in the book's positions, whether or not the book has the move.
    pub fn choices(&self, turns: &[Turn]) -> impl Iterator<Item = Choice> {
        self.scope.choices(turns).filter(|choice| self.positions.contains_key(&choice.position))
    }

    /// From sorted choices, of which it passes over those in another book's positions.
    pub fn repertoire(&self, choices: &[Choice]) -> Vec<f32> {
        let mut vector = vec![0.0; self.width()];
        for visits in choices.chunk_by(|a, b| a.position == b.position) {
            for &index in self.positions.get(&visits[0].position).into_iter().flatten() {
                let (choice, usual) = self.entries[index];
                let made = visits.partition_point(|&made| made <= choice)
                    - visits.partition_point(|&made| made < choice);
                let (own, (slot, sign)) = (made as f32 / visits.len() as f32, self.slot(index));
                vector[slot] += sign * (own.powf(POWER) - USUAL * usual.powf(POWER)) / usual.powf(RARITY);
            }
        }
        vector
    }

    /// Entries are laid to and fro along the vector, so that a common one shares its place only with rarer ones.
    /// Random signs make what they share cancel on average.
    fn slot(&self, index: usize) -> (usize, f32) {
        let (lap, place) = (index / self.width(), index % self.width());
        let sign = if Seed(0).at(index as u64).0.is_multiple_of(2) { 1.0 } else { -1.0 };
        (if lap.is_multiple_of(2) { place } else { self.width() - 1 - place }, sign)
    }

    /// Its tensor, under its name in a model file.
    pub fn save(&self) -> (String, Array) {
        let row = |&(Choice { position, path }, share): &(Choice, f32)| {
            [(position >> HALF) as f32, (position % (1 << HALF)) as f32, path.into(), share]
        };
        let values = self.entries.iter().flat_map(row).collect();
        (self.scope.name.into(), Array { shape: vec![self.entries.len(), 4], values })
    }

    pub fn load(arrays: &mut BTreeMap<String, Array>, scope: Scope) -> Result<Option<Self>> {
        let Some(Array { shape, values }) = arrays.remove(scope.name) else { return Ok(None) };
        ensure!(matches!(shape[..], [_, 4]) && scope.width > 0, "{} does not fit the model", scope.name);
        let entry = |&[high, low, path, share]: &[f32; 4]| {
            (Choice { position: (high as u64) << HALF | low as u64, path: path as u16 }, share)
        };
        Ok(Some(Self::new(values.as_chunks().0.iter().map(entry).collect(), scope)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use chessprint_nn::simd::{dot, normalise};

    fn scope() -> Scope {
        Scope::both(&config::RepertoireVector { width: 8, moves: 12, entries: 9 })[0]
    }

    fn made(choices: &[(u64, u16)]) -> Vec<Choice> {
        choices.iter().map(|&(position, path)| Choice { position: position << 30 | 5, path }).collect()
    }

    /// In each of two positions, move 0 is usual and move 1 is rare.
    fn book() -> Book {
        let counts = made(&[(1, 0), (1, 1), (2, 0), (2, 1), (3, 0)]).into_iter().zip([90, 9, 90, 9, 1]);
        Tally { scope: scope(), counts: counts.collect() }.fit().unwrap()
    }

    #[test]
    fn agreeing_in_a_rare_move_counts_for_more_and_disagreeing_counts_against() {
        let unit = |choices: &[_]| {
            let mut vector = book().repertoire(&made(choices));
            normalise(&mut vector);
            vector
        };
        let score = |a: &[_], b: &[_]| dot(&unit(a), &unit(b));
        let in_the_rare = score(&[(1, 1), (2, 0)], &[(1, 1)]);
        let in_the_usual = score(&[(1, 1), (2, 0)], &[(2, 0)]);
        assert!(in_the_rare > 2.0 * in_the_usual && in_the_usual > 0.0);
        assert!(score(&[(1, 1)], &[(1, 0)]) < -0.5);
        // How often opponents allow a position does not matter.
        assert!(score(&[(1, 1), (1, 1), (1, 1), (2, 0)], &[(1, 1), (2, 0), (2, 0)]) > 0.9999);
    }

    #[test]
    fn a_saved_book_gives_the_same_repertoire() {
        let loaded = Book::load(&mut [book().save()].into(), scope()).unwrap().unwrap();
        let choices = made(&[(1, 1), (2, 0), (2, 7)]);
        assert_eq!(loaded.entries.len(), 4);
        assert_eq!(loaded.repertoire(&choices), book().repertoire(&choices));
    }
}
