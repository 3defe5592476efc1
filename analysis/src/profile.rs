//! From games to a player's profile.

use std::mem;

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_games::{Game, Hidden, Side, Span, Windows};
use chessprint_models::{EmbeddingSum, ModelContext, Opening, PlayerEmbedding, StyleModel};
use chessprint_store::{Location, Run, file};
use xxhash_rust::xxh3::Xxh3;

use crate::moves::Lines;

/// Games that are embedded together.
const BATCH: usize = 32;
/// The baseline counts this many of a player's first moves.
const BASELINE_MOVES: usize = 5;
/// Different games of fewer plies may well have the same moves, so their clocks are part of their mark.
const UNIQUE_PLIES: usize = 30;

/// A model together with its file.
pub struct StyleModelFile {
    /// As decoded.
    pub model: StyleModel,
    pub(crate) bytes: Vec<u8>,
    pub(crate) checksum: String,
}

impl StyleModelFile {
    /// From the bytes of a file, which messages call `name`.
    pub fn decode(bytes: Vec<u8>, name: &str, context: ModelContext) -> Result<Self> {
        Ok(Self {
            model: StyleModel::decode(&bytes, name, context)?,
            checksum: file::checksum(&bytes),
            bytes,
        })
    }

    /// The finished model of a run.
    pub fn of(run: &Run, context: ModelContext) -> Result<Self> {
        Self::read(&run.finished_model()?, context)
    }

    /// Reads and checks a file.
    pub fn read(location: &Location, context: ModelContext) -> Result<Self> {
        Self::decode(location.read()?, &location.to_string(), context)
    }
}

/// A player as some games show them.
pub struct Profile {
    /// As first spelled.
    pub name: String,
    /// Their vector.
    pub player_embedding: PlayerEmbedding,
    /// For each game, a hash of its moves and the player's side. It survives a change of names.
    pub(crate) marks: Vec<u64>,
    /// The paths of each game's first few moves, for the baseline.
    pub(crate) openings: Vec<u16>,
    /// For predicting their moves.
    pub(crate) lines: Lines,
}

impl Profile {
    /// The games behind the vector.
    pub fn games(&self) -> u32 {
        self.player_embedding.evidence.games
    }
}

/// What is kept of some games until their player's profile is made.
#[derive(Default)]
pub(crate) struct Record {
    embedding_sum: EmbeddingSum,
    marks: Vec<u64>,
    openings: Vec<u16>,
    lines: Lines,
}

impl Record {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    pub fn add(&mut self, other: &Self) {
        self.embedding_sum.add(&other.embedding_sum);
        self.marks.extend(&other.marks);
        self.openings.extend(&other.openings);
        self.lines.0.extend(&other.lines.0);
    }
}

/// A model, and how much of each game it is shown.
#[derive(Clone, Copy)]
pub(crate) struct Lens<'a> {
    pub model: &'a StyleModel,
    pub span: Span,
}

impl<'a> Lens<'a> {
    pub fn skipping(model: &'a StyleModel, moves: u32) -> Self {
        Self { model, span: Span { skip: moves, ..Span::default() } }
    }

    pub fn opening(self) -> Opening {
        Opening::after_skipping(self.span.skip)
    }

    pub fn profile(self, name: &str, Record { embedding_sum, marks, openings, lines }: Record) -> Profile {
        Profile {
            name: name.into(),
            player_embedding: self.model.player_embedding(&embedding_sum, self.opening()),
            marks,
            openings,
            lines: lines.latest(),
        }
    }

    /// For each of some players of a dataset, a record of each of the games with these ordinals.
    pub fn records(self, dataset: &Dataset, picks: &[(usize, Vec<u32>)]) -> Result<Vec<Vec<Record>>> {
        let mut observer = RecordBuilder::new(self);
        for (player, ordinals) in picks {
            for &ordinal in ordinals {
                let (game, side) = dataset.game(*player, ordinal)?;
                observer.push(&game, side)?;
            }
        }
        let mut records = observer.finish()?.into_iter();
        Ok(picks.iter().map(|(_, ordinals)| records.by_ref().take(ordinals.len()).collect()).collect())
    }
}

/// Makes a record of each game that it is given, embedding them in batches.
pub(crate) struct RecordBuilder<'a> {
    lens: Lens<'a>,
    /// Of the last records, which still lack their impressions.
    windows: Windows,
    records: Vec<Record>,
}

impl<'a> RecordBuilder<'a> {
    pub fn new(lens: Lens<'a>) -> Self {
        Self { lens, windows: Windows::default(), records: Vec::new() }
    }

    /// A game in which no move is shown gives an empty record.
    pub fn push(&mut self, game: &Game<'_>, side: Side) -> Result<()> {
        let Span { skip, hidden, .. } = self.lens.span;
        self.windows.push(game, side, self.lens.span)?;
        let shown = game.moves.iter().skip(side as usize).step_by(2).skip(skip as usize);
        let counted = shown.clone().take(if hidden.meets(Hidden::BOARD) { 0 } else { BASELINE_MOVES });
        self.records.push(Record {
            embedding_sum: EmbeddingSum::default(),
            marks: shown.take(1).map(|_| mark(game, side)).collect(),
            openings: counted.map(|played| played.path()).collect(),
            lines: if skip == 0 { Lines::of(game, side) } else { Lines::default() },
        });
        if self.windows.lengths().len() == BATCH { self.embed() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Record>> {
        if !self.windows.lengths().is_empty() {
            self.embed()?;
        }
        Ok(self.records)
    }

    fn embed(&mut self) -> Result<()> {
        let embedding_sums = self.lens.model.embedding_sums(&mem::take(&mut self.windows))?;
        for (record, embedding_sum) in self.records.iter_mut().rev().zip(embedding_sums.into_iter().rev()) {
            record.embedding_sum = embedding_sum;
        }
        Ok(())
    }
}

fn mark(game: &Game<'_>, side: Side) -> u64 {
    let mut hasher = Xxh3::with_seed(side as u64);
    hasher.update(bytemuck::cast_slice(game.moves));
    if game.moves.len() < UNIQUE_PLIES {
        hasher.update(bytemuck::cast_slice(game.clocks));
    }
    hasher.digest()
}
