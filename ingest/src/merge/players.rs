//! The players that the merge finds in the extractions.

use chessprint_games::PlayerId;
use foldhash::{HashMap, HashSet};
use rayon::slice::ParallelSliceMut;

use crate::{extraction::SeatStatus, name_policy::PlayerKey};

/// Players, numbered in the order in which they first appear.
#[derive(Default)]
pub struct PlayerRegistry {
    numbers: HashMap<PlayerKey, u32>,
    /// Indexed by number.
    players: Vec<PlayerEntry>,
    /// All names, back to back, each as it was first spelled.
    names: String,
}

struct PlayerEntry {
    name_start: usize,
    name_length: u16,
    status: SeatStatus,
}

impl PlayerRegistry {
    /// Returns the player's number. An account that is a bot in any game is a bot in all.
    pub fn register(&mut self, key: PlayerKey, name: &[u8], status: SeatStatus) -> u32 {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            let name = str::from_utf8(name).unwrap_or("?");
            let name_start = self.names.len();
            self.names.push_str(name);
            self.players.push(PlayerEntry { name_start, name_length: name.len() as u16, status });
            self.players.len() as u32 - 1
        });
        if status == SeatStatus::Bot {
            self.players[number as usize].status = status;
        }
        number
    }

    pub fn contains(&self, key: PlayerKey) -> bool {
        self.numbers.contains_key(&key)
    }

    pub fn len(&self) -> usize {
        self.players.len()
    }

    pub fn count(&self, status: SeatStatus) -> u64 {
        self.players.iter().filter(|player| player.status == status).count() as u64
    }

    /// The numbers of the players whose keys pass `test`.
    pub fn numbers_where(&self, test: impl Fn(PlayerKey) -> bool) -> HashSet<u32> {
        self.numbers.iter().filter(|&(&key, _)| test(key)).map(|(_, &number)| number).collect()
    }

    pub fn name(&self, number: u32) -> &str {
        let player = &self.players[number as usize];
        &self.names[player.name_start..player.name_start + usize::from(player.name_length)]
    }

    /// The numbers of the wanted players, in the order of their names.
    ///
    /// It frees the map from keys to numbers, so no player can be registered or found by key afterwards.
    pub fn wanted_by_name(&mut self) -> Vec<u32> {
        self.numbers = HashMap::default();
        let mut folded_name = String::new();
        let mut order = Vec::new();
        for (number, player) in (0..).zip(&self.players) {
            if player.status == SeatStatus::Wanted {
                PlayerId::fold(self.name(number), &mut folded_name);
                order.push(NameSortKey::new(&folded_name, number));
            }
        }
        order.par_sort_unstable();
        for same_prefix in order.chunk_by_mut(|a, b| a.prefix() == b.prefix()) {
            same_prefix.sort_by_cached_key(|key| PlayerId::new(self.name(key.number())));
        }
        order.into_iter().map(NameSortKey::number).collect()
    }
}

/// A name's first bytes above the player's number, in one integer, so that most comparisons need not read the names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NameSortKey(u128);

impl NameSortKey {
    const PREFIX_BYTES: usize = size_of::<u128>() - size_of::<u32>();

    fn new(folded_name: &str, number: u32) -> Self {
        let mut prefix = 0;
        for index in 0..Self::PREFIX_BYTES {
            let byte = folded_name.as_bytes().get(index).copied().unwrap_or(0);
            prefix = (prefix << u8::BITS) | u128::from(byte);
        }
        Self((prefix << u32::BITS) | u128::from(number))
    }

    fn prefix(self) -> u128 {
        self.0 >> u32::BITS
    }

    fn number(self) -> u32 {
        self.0 as u32
    }
}
