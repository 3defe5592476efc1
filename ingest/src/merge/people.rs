use std::ops::Range;

use chessprint_games::PlayerId;
use foldhash::{HashMap, HashSet};
use rayon::slice::ParallelSliceMut;

use crate::{extraction::Standing, roster::PlayerKey};

/// Everyone met in the extractions, numbered in the order of meeting.
#[derive(Default)]
pub struct People {
    numbers: HashMap<PlayerKey, u32>,
    people: Vec<Person>,
    /// All names, back to back, each as it was first spelled.
    names: String,
}

struct Person {
    name_start: usize,
    name_length: u16,
    standing: Standing,
}

impl Person {
    fn name(&self) -> Range<usize> {
        self.name_start..self.name_start + usize::from(self.name_length)
    }
}

impl People {
    /// The player's number. An account that is a bot in any game is a bot in all.
    pub fn meet(&mut self, key: PlayerKey, name: &[u8], standing: Standing) -> u32 {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            let (name_start, name) = (self.names.len(), str::from_utf8(name).unwrap_or("?"));
            self.names.push_str(name);
            self.people.push(Person { name_start, name_length: name.len() as u16, standing });
            self.people.len() as u32 - 1
        });
        if standing == Standing::Bot {
            self.people[number as usize].standing = standing;
        }
        number
    }

    pub fn len(&self) -> usize {
        self.people.len()
    }

    pub fn count(&self, standing: Standing) -> u64 {
        self.people.iter().filter(|person| person.standing == standing).count() as u64
    }

    /// The numbers of the players whose keys pass `test`.
    pub fn numbers(&self, test: impl Fn(PlayerKey) -> bool) -> HashSet<u32> {
        self.numbers.iter().filter(|&(&key, _)| test(key)).map(|(_, &number)| number).collect()
    }

    pub fn name(&self, number: u32) -> &str {
        &self.names[self.people[number as usize].name()]
    }

    /// The numbers of the wanted players, in the order of their names. Nobody can be met afterwards.
    pub fn wanted_by_name(&mut self) -> Vec<u32> {
        self.numbers = HashMap::default();
        let mut key = String::new();
        let mut prefix = |number: u32| {
            PlayerId::fold(self.name(number), &mut key);
            (0..12)
                .fold(0, |prefix, at| prefix << 8 | u128::from(key.as_bytes().get(at).copied().unwrap_or(0)))
        };
        let wanted = (0..).zip(&self.people).filter(|(_, person)| person.standing == Standing::Wanted);
        // A name's first 12 bytes above its number: most comparisons then need no look at the names.
        let mut order: Vec<u128> =
            wanted.map(|(number, _)| prefix(number) << 32 | u128::from(number)).collect();
        order.par_sort_unstable();
        for alike in order.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            alike.sort_by_cached_key(|&entry| PlayerId::new(self.name(entry as u32)));
        }
        order.into_iter().map(|entry| entry as u32).collect()
    }
}
