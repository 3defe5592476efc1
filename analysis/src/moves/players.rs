//! The players whom a prediction can be made for.

use std::{
    collections::BTreeSet,
    mem,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use chessprint_config::{RepertoireConfig, misuse};
use chessprint_games::{Game, PlayerId, Side};
use chessprint_models::moves::MoveModel;
use chessprint_telemetry::{counted, limits};
use foldhash::HashMap;
use quick_cache::sync::Cache;

use super::{mimicked::MimickedPlayer, repertoire::Repertoire};
use crate::{
    names::Suggestions,
    opening_lines::OpeningLines,
    style::{Gallery, Profile, ProfileFile, ProfileStore},
};

/// One of a gallery's files is kept for each so many bytes of the machine's memory. A full one takes a quarter of that.
const MEMORY_PER_CACHED_FILE: u64 = 128 << 20;

/// What is known of a player before a prediction.
#[derive(Default)]
pub struct PlayerContext {
    /// As enrolled.
    pub name: String,
    /// 0 if unknown.
    pub rating: u16,
    pub(super) vector: Option<Vec<f32>>,
    pub(super) repertoire: Repertoire,
    /// What the repertoire was made from.
    lines: OpeningLines,
    /// Whether the run was tuned on them.
    pub(super) is_mimicked: bool,
}

impl PlayerContext {
    /// `embedding` is the length of the network's part of their vector, or `None` if the move model takes no vector.
    pub(super) fn from_profile(
        profile: Profile,
        embedding: Option<usize>,
        config: &RepertoireConfig,
    ) -> Self {
        Self {
            vector: embedding.map(|embedding| profile.network_vector(embedding)),
            repertoire: Repertoire::new(&profile.lines, config),
            name: profile.name,
            rating: 0,
            lines: profile.lines,
            is_mimicked: false,
        }
    }

    pub(super) fn of_mimicked(player: &MimickedPlayer, config: &RepertoireConfig) -> Self {
        Self {
            name: player.name.clone(),
            rating: player.rating,
            vector: None,
            repertoire: Repertoire::new(&player.lines, config),
            lines: player.lines.clone(),
            is_mimicked: true,
        }
    }

    /// Whether this game seems to be among those that made the repertoire.
    pub fn is_made_from(&self, game: &Game<'_>, side: Side) -> bool {
        self.lines.contains(game, side)
    }
}

/// Finds a player by name, among a gallery's players and a run's own.
pub struct PlayerIndex {
    enrolled: Option<EnrolledPlayers>,
    /// The length of the vector that the move model takes, if it takes one.
    embedding: Option<usize>,
    mimicked: Option<MimickedPlayer>,
    repertoire_config: RepertoireConfig,
    /// The names that were looked up and not found.
    unknown_names: Mutex<BTreeSet<String>>,
}

/// A gallery's names, with its profiles read when they are asked for.
struct EnrolledPlayers {
    store: ProfileStore,
    file_names: Vec<String>,
    /// Format version 1 may have enrolled a player under several spellings.
    addresses: HashMap<Option<PlayerId>, Vec<ProfileAddress>>,
    /// By index into `file_names`.
    files: Cache<usize, Arc<ProfileFile>>,
}

struct ProfileAddress {
    /// As enrolled.
    name: String,
    file: usize,
    row: usize,
}

impl EnrolledPlayers {
    fn read(gallery: &Gallery) -> Result<Self> {
        let mut players = Self {
            store: gallery.store().clone(),
            file_names: gallery.file_names().into(),
            addresses: HashMap::default(),
            files: Cache::new(limits::memory_bytes().div_ceil(MEMORY_PER_CACHED_FILE) as usize),
        };
        for index in 0..players.file_names.len() {
            for (row, name) in gallery.names(index)?.iter().flatten().enumerate() {
                let address = ProfileAddress { name: name.into(), file: index, row };
                players.addresses.entry(PlayerId::new(name)).or_default().push(address);
            }
        }
        Ok(players)
    }

    fn profile(&self, name: &str) -> Result<Option<Profile>> {
        let Some(addresses) = self.addresses.get(&PlayerId::new(name)) else { return Ok(None) };
        let spelled = PlayerId::as_spelled(name);
        let address = addresses
            .iter()
            .find(|address| PlayerId::as_spelled(&address.name) == spelled)
            .unwrap_or(&addresses[0]);
        Ok(Some(self.file(address.file)?.profile(address.row)))
    }

    fn file(&self, index: usize) -> Result<Arc<ProfileFile>> {
        self.files.get_or_insert_with(&index, || self.store.open(&self.file_names[index]).map(Arc::new))
    }

    fn suggestions(&self, typed: &str) -> Suggestions {
        let mut suggestions = Suggestions::to(typed);
        for address in self.addresses.values().flatten() {
            suggestions.consider(&address.name);
        }
        suggestions
    }
}

impl PlayerIndex {
    /// Refuses a gallery whose vectors the model was not trained on.
    pub fn new(
        model: &MoveModel,
        gallery: Option<&Gallery>,
        mimicked: Option<MimickedPlayer>,
        repertoire_config: &RepertoireConfig,
    ) -> Result<Self> {
        let mut enrolled = None;
        let mut embedding = None;
        if let Some(gallery) = gallery {
            check_gallery(gallery, model)?;
            enrolled = Some(EnrolledPlayers::read(gallery)?);
            if model.style().is_some() {
                embedding = Some(gallery.file.model.game_vector_len());
            }
        }
        Ok(Self {
            enrolled,
            embedding,
            mimicked,
            repertoire_config: repertoire_config.clone(),
            unknown_names: Mutex::default(),
        })
    }

    /// With the run's own player, and with this gallery's in place of any other's.
    pub fn with_gallery(&self, model: &MoveModel, gallery: &Gallery) -> Result<Self> {
        Self::new(model, Some(gallery), self.mimicked.clone(), &self.repertoire_config)
    }

    /// The run's own player, if it has one.
    pub fn mimicked(&self) -> Option<PlayerContext> {
        self.mimicked.as_ref().map(|mimicked| PlayerContext::of_mimicked(mimicked, &self.repertoire_config))
    }

    /// `None` for an unknown name, which is kept for [`warn_of_unknown_names`](Self::warn_of_unknown_names).
    pub fn find(&self, name: &str) -> Result<Option<PlayerContext>> {
        if self.mimicked.as_ref().is_some_and(|mimicked| mimicked.is_called(name)) {
            return Ok(self.mimicked());
        }
        if let Some(enrolled) = &self.enrolled
            && let Some(profile) = enrolled.profile(name)?
        {
            return Ok(Some(PlayerContext::from_profile(profile, self.embedding, &self.repertoire_config)));
        }
        if self.enrolled.is_some()
            && let Ok(mut names) = self.unknown_names.lock()
        {
            names.insert(name.into());
        }
        Ok(None)
    }

    /// Says who has been given the general prediction for not being in the gallery.
    pub fn warn_of_unknown_names(&self) {
        let unknown = self.unknown_names.lock().map(|mut names| mem::take(&mut *names)).unwrap_or_default();
        let Some(first) = unknown.first() else { return };
        let Some(enrolled) = &self.enrolled else { return };
        if unknown.len() > 1 {
            let players = counted(unknown.len(), "player");
            tracing::warn!(
                "{players}, such as {first:?}, are not in the gallery, and get the general prediction"
            );
        } else if let Some(question) = enrolled.suggestions(first).question() {
            tracing::warn!("{first:?} is not in the gallery, and gets the general prediction: {question}");
        } else {
            tracing::warn!("{first:?} is not in the gallery, and gets the general prediction");
        }
    }
}

fn check_gallery(gallery: &Gallery, model: &MoveModel) -> Result<()> {
    if model.style().is_some_and(|style| style != gallery.file.checksum) {
        misuse!(
            "{} was made with another style model than this one's --style: enroll with that",
            gallery.folder()
        );
    }
    if gallery.skip_moves() > 0 {
        misuse!("{} has no openings: enroll without --skip-moves", gallery.folder());
    }
    Ok(())
}
