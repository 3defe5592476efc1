use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_games::{Header, PlayerId};
use chessprint_store::{Array, Seed, TensorFile};

const NAMES: &str = "vocabulary.names";
const RATINGS: &str = "vocabulary.ratings";
const PLAYERS: &str = "players";
/// The bits of a whole number that an f32 holds.
const BITS: u32 = 24;

/// The names and the range of ratings that training saw. Names are kept only as hashes.
#[derive(Default)]
pub struct Vocabulary {
    /// Sorted. A name's category is its place here, from 1, and 0 is "unknown".
    names: Vec<u64>,
    ratings: [f32; 2],
    /// In training, the category of each of the dataset's players.
    players: Vec<f32>,
}

fn hash(name: &str) -> Option<u64> {
    PlayerId::new(name).map(|player| Seed(0).of(player.as_str()).0 >> (64 - 2 * BITS))
}

impl Vocabulary {
    /// From the names of a dataset's players, and the games that are trained on.
    pub fn new(players: &[&str], games: &[Header]) -> Self {
        let seen = games
            .iter()
            .flat_map(|game| game.players)
            .filter_map(|player| hash(players.get(player as usize)?));
        let mut names: Vec<_> = seen.collect();
        names.sort_unstable();
        names.dedup();
        let ratings = || games.iter().flat_map(|game| game.ratings).filter(|&rating| rating > 0);
        let ratings = [ratings().min(), ratings().max()].map(|end| end.unwrap_or(0).into());
        let known = Self { names, ratings, players: Vec::new() };
        Self { players: players.iter().map(|name| known.category(name)).collect(), ..known }
    }

    fn category(&self, name: &str) -> f32 {
        hash(name).and_then(|hash| self.names.binary_search(&hash).ok()).map_or(0.0, |at| (at + 1) as f32)
    }

    /// The paper's four numbers, each from 0 to 1, for a game with these names.
    pub fn context(&self, header: &Header, names: [&str; 2]) -> [f32; 4] {
        self.scaled(header, names.map(|name| self.category(name)))
    }

    /// The same for a game of the dataset that is trained on.
    pub fn context_in_training(&self, header: &Header) -> [f32; 4] {
        self.scaled(
            header,
            header.players.map(|player| self.players.get(player as usize).copied().unwrap_or(0.0)),
        )
    }

    fn scaled(&self, header: &Header, categories: [f32; 2]) -> [f32; 4] {
        let [low, high] = self.ratings;
        let rating = |rating: u16| {
            if rating == 0 {
                0.5
            } else {
                ((f32::from(rating) - low) / (high - low).max(1.0)).clamp(0.0, 1.0)
            }
        };
        let [white, black] = categories.map(|category| category / self.names.len().max(1) as f32);
        [rating(header.ratings[0]), rating(header.ratings[1]), white, black]
    }

    /// What a finished model keeps.
    pub(super) fn save(&self) -> [(String, Array); 2] {
        let halves =
            self.names.iter().flat_map(|hash| [hash >> BITS, hash % (1 << BITS)].map(|half| half as f32));
        [
            (NAMES.into(), Array { shape: vec![self.names.len(), 2], values: halves.collect() }),
            (RATINGS.into(), Array::vector(self.ratings.into())),
        ]
    }

    /// `None` if the arrays have none.
    pub(super) fn load(arrays: &mut BTreeMap<String, Array>) -> Option<Self> {
        let halves = arrays.remove(NAMES)?.values;
        Some(Self {
            names: halves
                .as_chunks()
                .0
                .iter()
                .map(|&[high, low]| (high as u64) << BITS | low as u64)
                .collect(),
            ratings: arrays.remove(RATINGS)?.values.try_into().ok()?,
            players: arrays.remove(PLAYERS).map(|array| array.values).unwrap_or_default(),
        })
    }

    /// As a run's asset.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let players = Array::vector(self.players.clone());
        TensorFile { info: (), arrays: self.save().into_iter().chain([(PLAYERS.into(), players)]).collect() }
            .encode()
    }

    /// Undoes [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::load(&mut TensorFile::<()>::decode(bytes, "the vocabulary")?.arrays)
            .context("the vocabulary is damaged")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_training_never_saw_is_unknown() {
        let game = Header { players: [0, 2], ratings: [2100, 2500], ..Header::UNKNOWN };
        let vocabulary =
            Vocabulary::decode(&Vocabulary::new(&["alder", "birch", "cedar"], &[game]).encode().unwrap())
                .unwrap();
        let [low, high, white, black] = vocabulary.context(&game, ["ALDER", "cedar"]);
        assert_eq!([low, high, white + black, white * black], [0.0, 1.0, 1.5, 0.5]);
        assert_eq!(vocabulary.context_in_training(&game), [low, high, white, black]);
        assert_eq!(vocabulary.context(&Header::UNKNOWN, ["birch", "?"]), [0.5, 0.5, 0.0, 0.0]);
    }
}
