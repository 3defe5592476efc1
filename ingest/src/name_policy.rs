//! How players' names are treated: hashed to keys, replaced by pseudonyms, and checked against the user's lists.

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

/// A shorter secret could be guessed, and then every pseudonym reversed.
const MIN_SECRET_BYTES: usize = 16;
/// With this many, a collision among a hundred million players has odds of one in 200 million.
const PSEUDONYM_BITS: u32 = 80;

/// A 128-bit hash of a [`PlayerId`]. The census and the selection hold these and no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PlayerKey([u64; 2]);

impl PlayerKey {
    /// Half of the key, for where a shorter hash is enough.
    pub fn short_hash(self) -> u64 {
        self.0[0]
    }
}

/// A named player in one game.
pub struct NamedPlayer<'a> {
    pub key: PlayerKey,
    /// As it will be stored: the pseudonym, if there are pseudonyms.
    pub name: Cow<'a, str>,
}

/// The two players of one game.
pub struct GamePlayers<'a> {
    /// Indexed by [`Side`]. `None` where the game names nobody.
    pub by_side: [Option<NamedPlayer<'a>>; 2],
    /// Whether both sides are the same player.
    pub is_self_play: bool,
}

/// The settings `select.pseudonymise`, `select.players` and `select.exclude`, with their files read.
pub struct NamePolicy {
    /// `None` if real names are stored.
    secret: Option<Hmac<Sha256>>,
    /// If it is empty, everyone is allowed.
    allowed: HashSet<PlayerKey>,
    excluded: HashSet<PlayerKey>,
}

impl NamePolicy {
    pub fn new(select: &Select) -> Result<Self> {
        let mut policy = Self { secret: None, allowed: HashSet::default(), excluded: HashSet::default() };
        // The secret comes first, since the keys in the lists depend on it.
        if !select.pseudonymise.is_empty() {
            policy.secret = Some(read_secret(&select.pseudonymise)?);
        }
        policy.allowed = policy.keys(select.players.iter().map(String::as_str));
        if !select.exclude.is_empty() {
            let names = read_names(&select.exclude)?;
            policy.excluded = policy.keys(names.iter().map(String::as_str));
        }
        Ok(policy)
    }

    /// A game's players. `scratch` is a buffer that saves an allocation for each name.
    pub fn players<'a>(&self, tags: &Tags<'a>, scratch: &mut String) -> GamePlayers<'a> {
        let by_side = Side::BOTH.map(|side| tags.name(side).map(|name| self.player(name, scratch)));
        let is_self_play = matches!(&by_side, [Some(white), Some(black)] if white.key == black.key);
        GamePlayers { by_side, is_self_play }
    }

    /// A game's identity as it may be stored. Under pseudonyms it must not lead back to the game's page.
    pub fn stored_identity(&self, identity: [u64; 2]) -> [u64; 2] {
        self.keyed_hash(bytemuck::bytes_of(&identity)).map_or(identity, bytemuck::cast)
    }

    /// Whether the user's lists allow this player.
    pub fn allows(&self, player: PlayerKey) -> bool {
        (self.allowed.is_empty() || self.allowed.contains(&player)) && !self.excluded.contains(&player)
    }

    pub fn uses_pseudonyms(&self) -> bool {
        self.secret.is_some()
    }

    /// A hash that differs between secrets, and reveals none of them.
    pub fn secret_version(&self) -> Option<u128> {
        self.keyed_hash(b"")
    }

    /// Hashes of the allowed and of the excluded players. Their `Debug` form goes into the names of stage files.
    pub fn lists_version(&self) -> [u64; 2] {
        [unordered_hash(&self.allowed), unordered_hash(&self.excluded)]
    }

    fn keys<'a>(&self, names: impl Iterator<Item = &'a str>) -> HashSet<PlayerKey> {
        names
            .filter_map(PlayerId::spelling)
            .map(|name| self.player(name.into(), &mut String::new()).key)
            .collect()
    }

    fn player<'a>(&self, mut name: Cow<'a, str>, scratch: &mut String) -> NamedPlayer<'a> {
        PlayerId::fold(&name, scratch);
        if let Some(digest) = self.keyed_hash(scratch.as_bytes()) {
            name = format!("p{:020x}", digest >> (u128::BITS - PSEUDONYM_BITS)).into();
            PlayerId::fold(&name, scratch);
        }
        NamedPlayer { key: PlayerKey(bytemuck::cast(xxh3_128(scratch.as_bytes()))), name }
    }

    /// The first 128 bits of the HMAC. `None` without a secret.
    fn keyed_hash(&self, bytes: &[u8]) -> Option<u128> {
        let digest = self.secret.clone()?.chain_update(bytes).finalize().into_bytes();
        digest.first_chunk().copied().map(u128::from_be_bytes)
    }
}

fn unordered_hash(keys: &HashSet<PlayerKey>) -> u64 {
    keys.iter().fold(0, |hash, key| hash ^ key.short_hash())
}

/// Reads a file that a setting names, so a failure is a usage error.
fn read_user_file(path: &str) -> Result<Vec<u8>, Usage> {
    file::read(Path::new(path)).map_err(|error| Usage(format!("{error:#}")))
}

/// The names in a file that has one on each line. Blank lines are passed over.
fn read_names(path: &str) -> Result<Vec<String>> {
    let text = decode_text(&read_user_file(path)?);
    let mut names = Vec::new();
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        // A spreadsheet quotes the names that hold a comma, so each line also counts without its quotes.
        let unquoted = line.trim_matches('"');
        if PlayerId::spelling(unquoted).is_none() {
            misuse!("{path} has the line {line}, which names nobody: remove it");
        }
        names.extend([line.into(), unquoted.into()]);
    }
    Ok(names)
}

fn read_secret(path: &str) -> Result<Hmac<Sha256>> {
    let bytes = read_user_file(path)?;
    let secret = bytes.trim_ascii();
    if secret.len() < MIN_SECRET_BYTES {
        misuse!("the key in {path} is too short: pseudonyms need {MIN_SECRET_BYTES} bytes or more");
    }
    Ok(Hmac::new_from_slice(secret)?)
}
