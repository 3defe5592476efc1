//! How players' names are treated: hashed to keys, replaced by pseudonyms, and checked against the user's lists.

use std::{borrow::Cow, path::Path};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use chessprint_config::{Select, Usage, misuse};
use chessprint_dataset::{Forgotten, GameMetadata, decode_text, pgn::Tags};
use chessprint_games::{PlayerId, Side};
use chessprint_store::file;
use chessprint_telemetry::counted;
use foldhash::HashSet;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use xxhash_rust::xxh3::xxh3_128;

use crate::exclusion_list::{self, ListedPerson};

/// A shorter secret could be guessed, and then every pseudonym reversed.
const MIN_SECRET_BYTES: usize = 16;
/// How many lines of the exclusion list a warning quotes.
const MAX_QUOTED_LINES: usize = 10;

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

impl<'a> NamedPlayer<'a> {
    /// Leaves the player's id in `scratch`.
    #[inline(always)]
    fn new(name: Cow<'a, str>, scratch: &mut String) -> Self {
        PlayerId::fold(&name, scratch);
        Self { key: PlayerKey(bytemuck::cast(xxh3_128(scratch.as_bytes()))), name }
    }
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
    exclusion_list: Vec<ListedPerson>,
    /// Those of the folder that is written.
    pub(crate) forgotten: Forgotten,
}

impl NamePolicy {
    /// Reads the files that `select` names.
    pub fn new(select: &Select) -> Result<Self> {
        let mut policy = Self {
            secret: None,
            allowed: HashSet::default(),
            excluded: HashSet::default(),
            exclusion_list: Vec::new(),
            forgotten: Forgotten::default(),
        };
        // The secret comes first, since the keys in the lists depend on it.
        if !select.pseudonymise.is_empty() {
            policy.secret = Some(read_secret(&select.pseudonymise)?);
        }
        policy.allowed = policy.keys(&select.players);
        if !select.exclude.is_empty() {
            let text = decode_text(&read_user_file(&select.exclude)?);
            policy.exclusion_list = exclusion_list::parse(&text, &select.exclude)?;
            policy.excluded = policy.keys(policy.exclusion_list.iter().flat_map(|person| &person.names));
        }
        Ok(policy)
    }

    /// A game's players. `scratch` is a buffer that saves an allocation for each name.
    #[inline]
    pub(crate) fn players<'a>(&self, tags: &Tags<'a>, scratch: &mut String) -> GamePlayers<'a> {
        let by_side =
            [self.player_of(tags, Side::White, scratch), self.player_of(tags, Side::Black, scratch)];
        let is_self_play = matches!(&by_side, [Some(white), Some(black)] if white.key == black.key);
        GamePlayers { by_side, is_self_play }
    }

    /// Under pseudonyms, replaces a game's identity, which must not lead back to the game's page.
    pub(crate) fn hide_identity(&self, facts: &mut GameMetadata, tags: &Tags<'_>) {
        if !tags.has_pseudonyms()
            && let Some(hash) = self.keyed_hash(bytemuck::bytes_of(&facts.identity))
        {
            facts.identity =
                bytemuck::cast(if facts.has_half_identity() { hash & u128::from(u64::MAX) } else { hash });
        }
    }

    /// The name under which someone would be stored: their own, or its pseudonym.
    pub fn stored_name(&self, name: &str) -> String {
        self.player(name.trim().into(), &mut String::new()).name.into()
    }

    /// Whether the exclusion list names the player who is stored under this name.
    pub fn excludes_stored(&self, name: &str) -> bool {
        self.excludes(NamedPlayer::new(name.into(), &mut String::new()).key)
    }

    /// Whether the exclusion list names this player.
    pub(crate) fn excludes(&self, player: PlayerKey) -> bool {
        self.excluded.contains(&player)
    }

    /// Warns of the lines of the exclusion list that name nobody for whom `is_seen` holds.
    pub(crate) fn warn_of_unmatched_lines(&self, is_seen: impl Fn(PlayerKey) -> bool) {
        let mut unmatched = Vec::new();
        for person in self.exclusion_list.iter().filter(|person| !person.is_heading) {
            if !self.keys(&person.names).into_iter().any(&is_seen) {
                // Under pseudonyms, the logs hold no names either.
                let text =
                    if self.uses_pseudonyms() { String::new() } else { format!(" {:?}", person.names[0]) };
                unmatched.push(format!("line {}{text}", person.line_number));
            }
        }
        if !unmatched.is_empty() {
            let lines = counted(unmatched.len(), "line");
            unmatched.truncate(MAX_QUOTED_LINES);
            tracing::warn!(
                "nobody in these games matches {lines} of the exclusion list: {}",
                unmatched.join(", ")
            );
        }
    }

    /// Whether the user's lists allow this player.
    pub(crate) fn allows(&self, player: PlayerKey) -> bool {
        (self.allowed.is_empty() || self.allowed.contains(&player)) && !self.excluded.contains(&player)
    }

    pub(crate) fn uses_pseudonyms(&self) -> bool {
        self.secret.is_some()
    }

    /// A hash that differs between secrets, and reveals none of them. Under a secret, who is forgotten changes it too.
    pub(crate) fn secret_version(&self) -> Option<u128> {
        self.keyed_hash(self.forgotten.version().as_bytes())
    }

    /// Hashes of the allowed and of the excluded players. Their `Debug` form goes into the names of stage files.
    pub(crate) fn lists_version(&self) -> [u64; 2] {
        [unordered_hash(&self.allowed), unordered_hash(&self.excluded)]
    }

    fn keys<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> HashSet<PlayerKey> {
        let spellings = names.into_iter().filter_map(|name| PlayerId::spelling(name));
        spellings.map(|name| self.player(name.into(), &mut String::new()).key).collect()
    }

    #[inline(always)]
    fn player_of<'a>(&self, tags: &Tags<'a>, side: Side, scratch: &mut String) -> Option<NamedPlayer<'a>> {
        let name = tags.name(side)?;
        if self.secret.is_none() || tags.has_pseudonyms() {
            return Some(NamedPlayer::new(name, scratch));
        }
        // The forgotten are removed by their stored names. That would miss someone who is known only by their real one.
        let is_forgotten = self.forgotten.contains(&name);
        let player = self.player(name, scratch);
        (!is_forgotten || self.forgotten.contains(&player.name)).then_some(player)
    }

    fn player<'a>(&self, name: Cow<'a, str>, scratch: &mut String) -> NamedPlayer<'a> {
        let player = NamedPlayer::new(name, scratch);
        match self.keyed_hash(scratch.as_bytes()) {
            Some(hash) => NamedPlayer::new(PlayerId::pseudonym(hash).into(), scratch),
            None => player,
        }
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

fn read_secret(path: &str) -> Result<Hmac<Sha256>> {
    let bytes = read_user_file(path)?;
    let secret = bytes.trim_ascii();
    if secret.len() < MIN_SECRET_BYTES {
        misuse!("the key in {path} is too short: pseudonyms need {MIN_SECRET_BYTES} bytes or more");
    }
    Ok(Hmac::new_from_slice(secret)?)
}
