//! The vectors of one trial: which games make each reference and query, and where they are saved.

use std::ops::Range;

use anyhow::{Context, Result};
use chessprint_config::Condition;
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Hidden, Span};
use chessprint_models::{Opening, StyleModel};
use chessprint_store::Seed;
use chessprint_telemetry::Progress;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::{
    Profile,
    profile::{Lens, Record},
    sheet::Binder,
};

/// About the most queries in one block of players.
const BLOCK_QUERIES: usize = 2048;
/// Players whose games go through the network together.
const TASK_PLAYERS: usize = 8;

/// Some players, each asked for among them all.
pub struct Trial<'a> {
    /// Tells its sheets from those of other trials.
    pub name: String,
    pub model: &'a StyleModel,
    pub dataset: &'a Dataset,
    pub binder: Binder,
    pub condition: Condition,
    /// Rows of the dataset. A player's place here is their number as a subject.
    pub players: Vec<usize>,
    /// The games in a query, rising.
    pub sizes: Vec<usize>,
    pub reference_games: usize,
}

/// The names of a block's two sheets.
pub struct Saved {
    /// A row for each subject.
    pub references: String,
    /// A row for each of [`Trial::queries`].
    pub queries: String,
}

impl Trial<'_> {
    /// Runs of subjects, each of which is embedded and saved as a whole.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let most_queries: usize = self.sizes.iter().map(|size| self.largest() / size).sum();
        let (length, subjects) = (BLOCK_QUERIES.div_ceil(most_queries), self.players.len());
        (0..subjects).step_by(length).map(move |first| first..subjects.min(first + length))
    }

    /// The subject and the size of each query of a block.
    pub fn queries(&self, block: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        block.flat_map(|subject| {
            let games = self.asked_games(self.players[subject]);
            self.sizes.iter().flat_map(move |&size| std::iter::repeat_n((subject, size), games / size))
        })
    }

    /// The ordinals of a player's reference games, followed by those of the games that are asked about.
    pub fn games(&self, player: usize) -> Vec<u32> {
        let mut games: Vec<_> = (0..self.dataset.counts()[player]).collect();
        if self.condition == Condition::Shuffled {
            games.shuffle(&mut Seed(0).of("shuffle").at(player as u64).rng());
        }
        games.split_off(games.len().saturating_sub(self.reference_games + self.asked_games(player)))
    }

    /// A block's sheets, if they are among the names that are `present` and are whole.
    pub fn saved(&self, block: &Range<usize>, present: &[String]) -> Option<Saved> {
        let find = |side| self.binder.find(&self.stem(block, side), present);
        Some(Saved { references: find("references")?, queries: find("queries")? })
    }

    /// Every block with its sheets, once they are all saved.
    pub fn all_saved(&self) -> Result<Vec<(Range<usize>, Saved)>> {
        let present = self.binder.folder.list()?;
        let saved = self.blocks().map(|block| self.saved(&block, &present).map(|saved| (block, saved)));
        saved
            .collect::<Option<_>>()
            .with_context(|| format!("vectors are missing in {}: evaluate again", self.binder.folder))
    }

    pub fn embed(&self, block: &Range<usize>, progress: &Progress) -> Result<()> {
        let lens = Lens { model: self.model, span: span(self.condition) };
        let task = |players: &[usize]| {
            let picks: Vec<_> = players.iter().map(|&player| (player, self.games(player))).collect();
            let profile = |games: &[Record]| Profile {
                marks: Vec::new(),
                lines: Default::default(),
                ..lens.profile("", Record::of(games))
            };
            let (mut references, mut queries) = (Vec::new(), Vec::new());
            for (&player, games) in players.iter().zip(lens.records(self.dataset, &picks)?) {
                let (earlier, asked) = games.split_at(games.len() - self.asked_games(player));
                references.push(profile(earlier));
                queries.extend(self.sizes.iter().flat_map(|&size| asked.chunks_exact(size)).map(profile));
            }
            progress.advance(players.len() as u64)?;
            Ok([references, queries])
        };
        let mut tasks =
            self.players[block.clone()].par_chunks(TASK_PLAYERS).map(task).collect::<Result<Vec<_>>>()?;
        for (index, side) in ["references", "queries"].into_iter().enumerate() {
            let profiles: Vec<_> = tasks.iter_mut().flat_map(|task| task[index].drain(..)).collect();
            self.binder.write(&self.stem(block, side), &profiles)?;
        }
        Ok(())
    }

    fn largest(&self) -> usize {
        self.sizes.last().copied().unwrap_or(1)
    }

    /// At most half of a player's games are asked about.
    fn asked_games(&self, player: usize) -> usize {
        (self.dataset.counts()[player] as usize / 2).min(self.largest())
    }

    fn stem(&self, block: &Range<usize>, side: &str) -> String {
        format!("{}-{}-{side}", self.name, block.start)
    }
}

fn span(condition: Condition) -> Span {
    let (whole, hiding) = (Span::default(), |hidden| Span { hidden, ..Span::default() });
    match condition {
        Condition::Unchanged | Condition::Shuffled => whole,
        Condition::OpeningHidden => Span { skip: Opening::MOVES.into(), ..whole },
        Condition::WholeSeconds => Span { clocks: ClockDetail::WholeSeconds, ..whole },
        Condition::BoardOnly => Span { clocks: ClockDetail::Absent, ..whole },
        Condition::ClockOnly => hiding(Hidden::BOARD),
        Condition::NoLowTime => hiding(Hidden::LOW_TIME),
        Condition::NoMoveTime => hiding(Hidden::MOVE_TIME),
        Condition::NoOppClock => hiding(Hidden::OPPONENT_CLOCK),
        Condition::NoOppClockPercent => hiding(Hidden::OPPONENT_SHARE),
        Condition::NoPostClockPercent => hiding(Hidden::SHARE_AFTER),
    }
}
