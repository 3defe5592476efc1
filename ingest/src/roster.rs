//! Who a name stands for: its key, its pseudonym, and whether the user's lists allow it.

use std::{borrow::Cow, path::Path};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use chessprint_config::{Select, Usage, misuse};
use chessprint_dataset::{decode_text, pgn::Tags};
use chessprint_games::{PlayerId, Side};
use chessprint_store::file;
use foldhash::HashSet;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use xxhash_rust::xxh3::xxh3_128;

/// A shorter secret could be guessed, and then every pseudonym undone.
const MIN_SECRET: usize = 16;

/// A 128-bit hash of a [`PlayerId`]. The census and the selection hold these and no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PlayerKey(pub [u64; 2]);

/// A named player in one game.
pub struct Person<'a> {
    pub key: PlayerKey,
    /// As it will be stored.
    pub name: Cow<'a, str>,
}

pub struct Roster {
    secret: Option<Hmac<Sha256>>,
    /// Empty for anyone.
    only: HashSet<PlayerKey>,
    excluded: HashSet<PlayerKey>,
}

impl Roster {
    pub fn new(select: &Select) -> Result<Self> {
        let read = |path: &str| file::read(Path::new(path)).map_err(|error| Usage(format!("{error:#}")));
        let mut roster = Self { secret: None, only: HashSet::default(), excluded: HashSet::default() };
        if !select.pseudonymise.is_empty() {
            let secret = read(&select.pseudonymise)?;
            if secret.trim_ascii().len() < MIN_SECRET {
                misuse!(
                    "the key in {} is too short: pseudonyms need {MIN_SECRET} bytes or more",
                    select.pseudonymise
                );
            }
            roster.secret = Some(Hmac::new_from_slice(secret.trim_ascii())?);
        }
        roster.only = roster.keys(select.players.iter().map(String::as_str));
        if !select.exclude.is_empty() {
            let names = decode_text(&read(&select.exclude)?);
            // A spreadsheet quotes the names that hold a comma.
            roster.excluded =
                roster.keys(names.split(['\n', '\r']).flat_map(|line| [line, line.trim().trim_matches('"')]));
        }
        Ok(roster)
    }

    fn keys<'a>(&self, names: impl Iterator<Item = &'a str>) -> HashSet<PlayerKey> {
        names
            .filter_map(PlayerId::spelling)
            .map(|name| self.person(name.into(), &mut String::new()).key)
            .collect()
    }

    fn person<'a>(&self, mut name: Cow<'a, str>, scratch: &mut String) -> Person<'a> {
        PlayerId::fold(&name, scratch);
        if let Some(digest) = self.keyed_hash(scratch.as_bytes()) {
            // 80 bits: a clash among a hundred million players has odds of one in 200 million.
            name = format!("p{:020x}", digest >> 48).into();
            PlayerId::fold(&name, scratch);
        }
        Person { key: PlayerKey(bytemuck::cast(xxh3_128(scratch.as_bytes()))), name }
    }

    fn keyed_hash(&self, bytes: &[u8]) -> Option<u128> {
        let digest = self.secret.clone()?.chain_update(bytes).finalize().into_bytes();
        digest.first_chunk().copied().map(u128::from_be_bytes)
    }

    /// A game's two players, and whether they are one.
    pub fn people<'a>(&self, tags: &Tags<'a>, scratch: &mut String) -> ([Option<Person<'a>>; 2], bool) {
        let people = Side::BOTH.map(|side| tags.name(side).map(|name| self.person(name, scratch)));
        let is_self_play = matches!(&people, [Some(white), Some(black)] if white.key == black.key);
        (people, is_self_play)
    }

    /// A game's identity as it may be stored. Under pseudonyms it must not lead back to the game's page.
    pub fn conceal(&self, identity: [u64; 2]) -> [u64; 2] {
        self.keyed_hash(bytemuck::bytes_of(&identity)).map_or(identity, bytemuck::cast)
    }

    pub fn admits(&self, player: PlayerKey) -> bool {
        (self.only.is_empty() || self.only.contains(&player)) && !self.excluded.contains(&player)
    }

    /// Differs between secrets, and gives none away.
    pub fn secret_version(&self) -> Option<u128> {
        self.keyed_hash(b"")
    }

    /// Differs between lists of names.
    pub fn lists_version(&self) -> [u64; 2] {
        [&self.only, &self.excluded].map(|keys| keys.iter().fold(0, |all, key| all ^ key.0[0]))
    }
}
