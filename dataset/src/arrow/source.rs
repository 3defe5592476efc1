//! A dataset as a source of games, so that another selection from it parses no PGN.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use chessprint_games::{PlayerId, Side};
use chessprint_store::folder::Kind;

use super::{game_file::GameFile, manifest::MANIFEST, reader::Dataset};
use crate::pgn::{RawGame, Rows, StoredMoves, Tag};

/// By White's half points.
const RESULTS: [&[u8]; 3] = [b"0-1", b"1/2-1/2", b"1-0"];

/// A dataset with its names in memory.
pub struct DatasetSource {
    dataset: Dataset,
    names: Vec<Box<str>>,
    has_pseudonyms: bool,
}

impl DatasetSource {
    /// Whether a local folder is a dataset, or a project with one.
    pub(crate) fn is_in(folder: &Path) -> bool {
        let is_dataset =
            folder.join(Kind::Data.marker()).exists() || folder.join("games-00000.arrow").exists();
        let project_manifest = folder.join(Kind::Data.name()).join(MANIFEST);
        is_dataset || (folder.join(Kind::Project.marker()).exists() && project_manifest.exists())
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let dataset = Dataset::open(path)?;
        let mut names = Vec::<Box<str>>::new();
        for player in 0..dataset.games_per_player().len() {
            names.push(dataset.player(player)?.name.into());
        }
        let has_pseudonyms = dataset.has_pseudonyms()?;
        Ok(Self { dataset, names, has_pseudonyms })
    }

    /// The dataset itself.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Whether it was made with `select.pseudonymise`, or from one that was.
    pub fn has_pseudonyms(&self) -> bool {
        self.has_pseudonyms
    }

    /// Whether it has, or may hide, a name whose key is not what it was in format version 1.
    pub fn may_have_respelled_names(&self) -> bool {
        self.has_pseudonyms || self.names.iter().any(|name| PlayerId::new(name) != PlayerId::as_spelled(name))
    }

    /// In bytes, for each file of games.
    pub(crate) fn file_sizes(&self) -> impl Iterator<Item = u64> {
        self.dataset.game_table().file_sizes()
    }

    /// Reads and verifies a whole file of games.
    pub(crate) fn read_file(self: &Arc<Self>, index: usize) -> Result<impl Rows + use<>> {
        Ok(StoredRows { source: self.clone(), file: self.dataset.game_file(index)? })
    }
}

struct StoredRows {
    source: Arc<DatasetSource>,
    file: GameFile,
}

impl Rows for StoredRows {
    fn row_count(&self) -> usize {
        self.file.rows().len()
    }

    fn read<'a>(&'a self, first_row: usize, games: &mut [RawGame<'a>]) {
        for (row, game) in (first_row..).zip(games) {
            self.read_row(row, game);
        }
    }
}

impl StoredRows {
    fn read_row<'a>(&'a self, row: usize, record: &mut RawGame<'a>) {
        let row = self.file.row(row);
        let header = row.header();
        let game = row.game();
        record.stored = Some(StoredMoves { game, key: row.key() });
        let tags = &mut record.tags;
        tags.typed.ratings = header.ratings;
        tags.typed.moment = Some(row.began());
        tags.typed.time_control = game.time_control;
        tags.typed.has_literal_names = true;
        tags.typed.has_pseudonyms = self.source.has_pseudonyms;
        for (side, tag) in [(Side::White, Tag::White), (Side::Black, Tag::Black)] {
            if let Some(name) = self.source.names.get(header.players[side as usize] as usize) {
                tags.set(tag, name.as_bytes());
            }
        }
        tags.set(Tag::Result, RESULTS.get(header.white_half_points as usize).copied().unwrap_or(b"*"));
        for flag in row.flags() {
            tags.set(flag.tag, flag.value);
        }
    }
}
