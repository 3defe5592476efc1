//! The players whom a prediction can be made for.

use std::{
    collections::BTreeSet,
    mem,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use chessprint_config::{RepertoireConfig, misuse};
use chessprint_dataset::Dataset;
use chessprint_games::{Game, PlayerId, Side};
use chessprint_models::moves::MoveModel;
use chessprint_store::{Run, file};
use chessprint_telemetry::{counted, limits};
use foldhash::HashMap;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::repertoire::Repertoire;
use crate::{
    names::Suggestions,
    opening_lines::OpeningLines,
    style::{Gallery, Profile, ProfileFile, ProfileStore},
};

const MIMICKED_PLAYER_FILE: &str = "player.json";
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
        }
    }

    /// Whether this game seems to be among those that made the repertoire.
    pub fn is_made_from(&self, game: &Game<'_>, side: Side) -> bool {
        self.lines.contains(game, side)
    }
}

/// `player.json`: the one player whom a run was fine-tuned on.
#[derive(Clone, Serialize, Deserialize)]
pub struct MimickedPlayer {
    /// As their games spell it.
    pub name: String,
    /// Their latest, or 0.
    rating: u16,
    lines: OpeningLines,
}

impl MimickedPlayer {
    /// From the games with these ordinals, of a dataset's player.
    pub fn of(dataset: &Dataset, player: usize, ordinals: impl Iterator<Item = u32>) -> Result<Self> {
        let mut lines = OpeningLines::default();
        let mut rating = 0;
        for ordinal in ordinals {
            let (game, side) = dataset.game(player, ordinal)?;
            lines.extend(&OpeningLines::of(&game.as_game(), side));
            rating = dataset.rating(player, ordinal)?.unwrap_or(rating);
        }
        Ok(Self { name: dataset.player(player)?.name.into(), rating, lines: lines.latest() })
    }

    /// Puts it into a run's folder.
    pub fn write(&self, run: &Run) -> Result<()> {
        run.folder().join(MIMICKED_PLAYER_FILE).write(file::to_json(self)?.as_bytes())
    }

    /// `None` unless `mimic` made the run.
    pub fn read(run: &Run) -> Result<Option<Self>> {
        let location = run.folder().join(MIMICKED_PLAYER_FILE);
        if !location.exists()? {
            return Ok(None);
        }
        Ok(Some(file::read_json(&location)?))
    }

    pub(super) fn context(&self, config: &RepertoireConfig) -> PlayerContext {
        PlayerContext {
            name: self.name.clone(),
            rating: self.rating,
            vector: None,
            repertoire: Repertoire::new(&self.lines, config),
            lines: self.lines.clone(),
        }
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
        self.mimicked.as_ref().map(|mimicked| mimicked.context(&self.repertoire_config))
    }

    /// `None` for an unknown name, which is kept for [`warn_of_unknown_names`](Self::warn_of_unknown_names).
    pub fn find(&self, name: &str) -> Result<Option<PlayerContext>> {
        let id = PlayerId::new(name);
        if self.mimicked.as_ref().is_some_and(|mimicked| PlayerId::new(&mimicked.name) == id) {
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
