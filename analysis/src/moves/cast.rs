//! The players whom a prediction can be made for.

use std::{collections::BTreeSet, sync::Mutex};

use anyhow::Result;
use chessprint_config::{RepertoireConfig, misuse};
use chessprint_dataset::Dataset;
use chessprint_games::{Game, PlayerId, Side};
use chessprint_models::moves::MoveModel;
use chessprint_nn::simd::normalise;
use chessprint_store::{Run, file};
use chessprint_telemetry::counted;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::repertoire::{Lines, Repertoire};
use crate::{Gallery, Profile, names::Suggestions, sheet::Sheet};

const MIMICKED: &str = "player.json";

/// What is known of a player beforehand.
#[derive(Default)]
pub struct PlayerContext {
    /// As enrolled.
    pub name: String,
    /// 0 if unknown.
    pub rating: u16,
    pub(super) vector: Option<Vec<f32>>,
    pub(super) repertoire: Repertoire,
    lines: Lines,
}

impl PlayerContext {
    /// `embedding` is the length of the network's part of their vector.
    pub(super) fn of(
        profile: Profile,
        embedding: Option<usize>,
        repertoire_config: &RepertoireConfig,
    ) -> Self {
        let vector = embedding.map(|embedding| network_part(&profile, embedding));
        Self {
            repertoire: Repertoire::new(&profile.lines, repertoire_config),
            name: profile.name,
            rating: 0,
            vector,
            lines: profile.lines,
        }
    }

    /// Whether this game seems to be among those that made the repertoire.
    pub fn is_made_from(&self, game: &Game<'_>, side: Side) -> bool {
        self.lines.holds(game, side)
    }
}

/// At unit length.
pub(super) fn network_part(profile: &Profile, embedding: usize) -> Vec<f32> {
    let mut vector = profile.player_embedding.vector[..embedding].to_vec();
    normalise(&mut vector);
    vector
}

/// `player.json`: the one player whom a run was tuned on.
#[derive(Serialize, Deserialize)]
pub struct MimickedPlayer {
    /// As their games spell it.
    pub name: String,
    /// Their latest, or 0.
    rating: u16,
    lines: Lines,
}

impl MimickedPlayer {
    /// From these games of a dataset's player.
    pub fn of(dataset: &Dataset, player: usize, games: impl Iterator<Item = u32>) -> Result<Self> {
        let (mut lines, mut rating) = (Lines::default(), 0);
        for ordinal in games {
            let (game, side) = dataset.game(player, ordinal)?;
            lines.0.extend(Lines::of(&game, side).0);
            rating = dataset.rating(player, ordinal)?.unwrap_or(rating);
        }
        Ok(Self { name: dataset.player(player)?.name.into(), rating, lines: lines.latest() })
    }

    /// Puts it into a run's folder.
    pub fn write(&self, run: &Run) -> Result<()> {
        run.folder().join(MIMICKED).write(file::to_json(self)?.as_bytes())
    }

    /// `None` unless `mimic` made the run.
    pub fn read(run: &Run) -> Result<Option<Self>> {
        let place = run.folder().join(MIMICKED);
        place.exists()?.then(|| file::read_json(&place)).transpose()
    }

    pub(super) fn persona(&self, repertoire_config: &RepertoireConfig) -> PlayerContext {
        PlayerContext {
            name: self.name.clone(),
            rating: self.rating,
            vector: None,
            repertoire: Repertoire::new(&self.lines, repertoire_config),
            lines: self.lines.clone(),
        }
    }
}

/// A gallery's players, and a run's own.
pub struct PlayerIndex {
    sheets: Vec<Sheet>,
    /// Each one's sheet and row.
    enrolled: HashMap<Option<PlayerId>, (usize, usize)>,
    embedding: Option<usize>,
    mimicked: Option<MimickedPlayer>,
    repertoire_config: RepertoireConfig,
    strangers: Mutex<BTreeSet<String>>,
}

impl PlayerIndex {
    /// Refuses a gallery whose vectors the model was not trained on.
    pub fn new(
        model: &MoveModel,
        gallery: Option<&Gallery>,
        mimicked: Option<MimickedPlayer>,
        repertoire_config: &RepertoireConfig,
    ) -> Result<Self> {
        if let Some(gallery) = gallery {
            if model.style().is_some_and(|style| style != gallery.file.checksum) {
                misuse!(
                    "{} was made with another style model than this one's --style: enroll with that",
                    gallery.folder()
                );
            }
            if gallery.skip_moves() > 0 {
                misuse!("{} has no openings: enroll without --skip-moves", gallery.folder());
            }
        }
        let sheets = gallery.iter().flat_map(|gallery| gallery.sheets()).collect::<Result<Vec<_>>>()?;
        let rows = sheets.iter().enumerate().flat_map(|(index, sheet)| {
            sheet.rows().map(move |row| (PlayerId::new(sheet.names.value(row)), (index, row)))
        });
        Ok(Self {
            enrolled: rows.collect(),
            embedding: model.style().and(gallery).map(|gallery| gallery.file.model.embedding()),
            sheets,
            mimicked,
            repertoire_config: repertoire_config.clone(),
            strangers: Mutex::default(),
        })
    }

    /// The run's own player, if it has one.
    pub fn mimicked(&self) -> Option<PlayerContext> {
        self.mimicked.as_ref().map(|mimicked| mimicked.persona(&self.repertoire_config))
    }

    /// `None` for a stranger, who is noted.
    pub fn persona(&self, name: &str) -> Option<PlayerContext> {
        let id = PlayerId::new(name);
        if self.mimicked.as_ref().is_some_and(|mimicked| PlayerId::new(&mimicked.name) == id) {
            return self.mimicked();
        }
        let found = self.enrolled.get(&id).map(|&(sheet, row)| self.sheets[sheet].profile(row));
        if let (None, Ok(mut strangers)) = (&found, self.strangers.lock()) {
            strangers.insert(name.into());
        }
        found.map(|profile| PlayerContext::of(profile, self.embedding, &self.repertoire_config))
    }

    /// Says who has been given the general prediction for not being in the gallery.
    pub fn warn_of_strangers(&self) {
        let strangers =
            self.strangers.lock().map(|mut names| std::mem::take(&mut *names)).unwrap_or_default();
        let Some(first) = strangers.first().filter(|_| !self.sheets.is_empty()) else { return };
        let mut near = Suggestions::to(first);
        self.sheets
            .iter()
            .flat_map(|sheet| sheet.names.iter().flatten())
            .for_each(|name| near.consider(name));
        match (strangers.len(), near.question()) {
            (1, Some(question)) => {
                tracing::warn!("{first:?} is not in the gallery, and gets the general prediction: {question}")
            }
            (1, None) => tracing::warn!("{first:?} is not in the gallery, and gets the general prediction"),
            (count, _) => tracing::warn!(
                "{}, such as {first:?}, are not in the gallery, and get the general prediction",
                counted(count, "player")
            ),
        }
    }
}
