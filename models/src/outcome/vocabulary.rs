//! How the `fusion` network's inputs are made from the players' names and ratings.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_games::{Header, PlayerId};
use chessprint_store::{Array, Seed, TensorFile};

const NAMES_TENSOR: &str = "vocabulary.names";
const RATINGS_TENSOR: &str = "vocabulary.ratings";
const PLAYERS_TENSOR: &str = "players";
/// A name's hash is stored as two halves of this many bits, each of which an `f32` holds exactly.
const HALF_HASH_BITS: u32 = 24;
/// The category of a name that training never saw.
const UNKNOWN_CATEGORY: f32 = 0.0;
/// The input for a rating that is not known.
const UNKNOWN_RATING: f32 = 0.5;
/// White's and Black's ratings, and then their names' categories.
pub const CONTEXT_INPUTS: usize = 4;

/// The names and the range of ratings that training saw. Names are kept only as hashes.
#[derive(Default)]
pub struct Vocabulary {
    /// Sorted. A name's category is its index here, plus 1.
    name_hashes: Vec<u64>,
    lowest_rating: f32,
    highest_rating: f32,
    /// In training, the category of each of the dataset's players.
    player_categories: Vec<f32>,
}

fn hash_id(id: PlayerId) -> u64 {
    let Seed(hash) = Seed(0).of(id.as_str());
    hash >> (u64::BITS - 2 * HALF_HASH_BITS)
}

/// Who played in the games that are trained on, and at which ratings.
pub struct SeenPlayers {
    /// By row of the dataset's players.
    has_played: Vec<bool>,
    lowest_rating: Option<u16>,
    highest_rating: u16,
}

impl SeenPlayers {
    /// Before any game, for a dataset of so many players.
    pub fn among(players: usize) -> Self {
        Self { has_played: vec![false; players], lowest_rating: None, highest_rating: 0 }
    }

    /// Counts one game.
    pub fn add(&mut self, game: &Header) {
        for player in game.players {
            if let Some(has_played) = self.has_played.get_mut(player as usize) {
                *has_played = true;
            }
        }
        for rating in game.ratings.into_iter().filter(|&rating| rating > 0) {
            self.lowest_rating = Some(self.lowest_rating.unwrap_or(rating).min(rating));
            self.highest_rating = self.highest_rating.max(rating);
        }
    }
}

impl Vocabulary {
    /// `players` are the names of all the dataset's.
    pub fn new(players: &[&str], seen: &SeenPlayers) -> Self {
        let mut name_hashes = Vec::new();
        for (name, &has_played) in players.iter().zip(&seen.has_played) {
            if has_played && let Some(id) = PlayerId::new(name) {
                name_hashes.push(hash_id(id));
            }
        }
        name_hashes.sort_unstable();
        name_hashes.dedup();
        let mut vocabulary = Self {
            name_hashes,
            lowest_rating: seen.lowest_rating.unwrap_or(0).into(),
            highest_rating: seen.highest_rating.into(),
            player_categories: Vec::new(),
        };
        vocabulary.player_categories = players.iter().map(|name| vocabulary.category(name)).collect();
        vocabulary
    }

    fn category(&self, name: &str) -> f32 {
        // A model of format version 1 has a category for each spelling of a name.
        let mut ids = [PlayerId::as_spelled(name), PlayerId::new(name)].into_iter().flatten();
        let index = ids.find_map(|id| self.name_hashes.binary_search(&hash_id(id)).ok());
        index.map_or(UNKNOWN_CATEGORY, |index| (index + 1) as f32)
    }

    /// For a game with these names: White's and Black's ratings, and then their names' categories, each from 0 to 1.
    pub fn context(&self, header: &Header, names: [&str; 2]) -> [f32; CONTEXT_INPUTS] {
        self.scaled(header.ratings, names.map(|name| self.category(name)))
    }

    /// The same for a game of the dataset that is trained on.
    pub fn context_in_training(&self, header: &Header) -> [f32; CONTEXT_INPUTS] {
        let category =
            |player| self.player_categories.get(player as usize).copied().unwrap_or(UNKNOWN_CATEGORY);
        self.scaled(header.ratings, header.players.map(category))
    }

    fn scaled(&self, ratings: [u16; 2], categories: [f32; 2]) -> [f32; CONTEXT_INPUTS] {
        let [white_rating, black_rating] = ratings;
        let [white_category, black_category] = categories;
        let last_category = self.name_hashes.len().max(1) as f32;
        [
            self.scaled_rating(white_rating),
            self.scaled_rating(black_rating),
            white_category / last_category,
            black_category / last_category,
        ]
    }

    /// From 0 for the lowest rating in training to 1 for the highest.
    fn scaled_rating(&self, rating: u16) -> f32 {
        if rating == 0 {
            return UNKNOWN_RATING;
        }
        let range = (self.highest_rating - self.lowest_rating).max(1.0);
        ((f32::from(rating) - self.lowest_rating) / range).clamp(0.0, 1.0)
    }

    /// Adds what a final model keeps to its tensors.
    pub(super) fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        let mut halves = Vec::new();
        for hash in &self.name_hashes {
            halves.push((hash >> HALF_HASH_BITS) as f32);
            halves.push((hash % (1 << HALF_HASH_BITS)) as f32);
        }
        arrays.insert(NAMES_TENSOR.into(), Array { shape: vec![self.name_hashes.len(), 2], values: halves });
        arrays.insert(RATINGS_TENSOR.into(), Array::vector(vec![self.lowest_rating, self.highest_rating]));
    }

    /// Takes its tensors out of a file's. `None` if there are none.
    pub(super) fn load(arrays: &mut BTreeMap<String, Array>) -> Option<Self> {
        let names = arrays.remove(NAMES_TENSOR)?;
        let (halves, _) = names.values.as_chunks();
        let name_hashes =
            halves.iter().map(|&[high, low]| (high as u64) << HALF_HASH_BITS | low as u64).collect();
        let [lowest_rating, highest_rating] = arrays.remove(RATINGS_TENSOR)?.values.try_into().ok()?;
        let player_categories = arrays.remove(PLAYERS_TENSOR).map(|array| array.values).unwrap_or_default();
        Some(Self { name_hashes, lowest_rating, highest_rating, player_categories })
    }

    /// As a run's asset, which also has the players' categories.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut arrays = BTreeMap::new();
        self.save(&mut arrays);
        arrays.insert(PLAYERS_TENSOR.into(), Array::vector(self.player_categories.clone()));
        TensorFile { info: (), arrays }.encode()
    }

    /// Undoes [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut file = TensorFile::<()>::decode(bytes, "the vocabulary")?;
        Self::load(&mut file.arrays).context("the vocabulary is damaged")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_training_never_saw_is_unknown() {
        let game = Header { players: [0, 2], ratings: [2100, 2500], ..Header::UNKNOWN };
        let mut seen = SeenPlayers::among(3);
        seen.add(&game);
        let bytes = Vocabulary::new(&["alder", "birch", "cedar"], &seen).encode().unwrap();
        let vocabulary = Vocabulary::decode(&bytes).unwrap();

        let context = vocabulary.context(&game, ["ALDER", "cedar"]);
        let [white_rating, black_rating, white_name, black_name] = context;
        assert_eq!(white_rating, 0.0);
        assert_eq!(black_rating, 1.0);
        // Which of the two names comes first depends on their hashes.
        assert_eq!(white_name.min(black_name), 0.5);
        assert_eq!(white_name.max(black_name), 1.0);
        assert_eq!(vocabulary.context_in_training(&game), context);
        assert_eq!(vocabulary.context(&Header::UNKNOWN, ["birch", "?"]), [0.5, 0.5, 0.0, 0.0]);
    }
}
