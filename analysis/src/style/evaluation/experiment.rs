//! The vectors of one experiment: which games make each reference and query, and where they are saved.

use std::ops::Range;

use anyhow::{Context, Result};
use chessprint_config::Condition;
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Hidden, Span};
use chessprint_models::Opening;
use chessprint_store::Seed;
use chessprint_telemetry::Progress;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::measured::{Measured, mean_profile};
use crate::{
    opening_lines::OpeningLines,
    style::{
        embedder::{EmbeddedGames, Embedder, EmbeddingCache, PlayerGames},
        profile::Profile,
        profile_file::ProfileStore,
    },
};

/// About the most queries in one block of players.
const BLOCK_QUERIES: usize = 2048;
/// Players whose games one thread embeds together.
const TASK_PLAYERS: usize = 4;
// The ends of the stems of a block's two files.
const REFERENCES: &str = "references";
const QUERIES: &str = "queries";

/// Some players' references and queries, under one condition.
#[derive(Clone)]
pub struct Experiment<'a> {
    /// Tells its files from those of other experiments.
    pub name: String,
    pub measured: Measured<'a>,
    pub dataset: &'a Dataset,
    pub store: ProfileStore,
    pub condition: Condition,
    /// Rows of the dataset. A player's index here is their number as a subject.
    pub players: Vec<usize>,
    /// The numbers of games in a query, rising.
    pub query_sizes: Vec<usize>,
    pub reference_games: usize,
    /// The subjects in each block.
    pub block_length: usize,
}

/// Some games of one subject.
#[derive(Clone, Copy)]
pub struct Query {
    /// In its block's file of queries.
    pub row: usize,
    pub subject: usize,
    pub games: usize,
}

/// A block of subjects, and the names of its two files.
pub struct SavedBlock {
    pub subjects: Range<usize>,
    /// It has a row for each subject.
    pub references: String,
    pub queries_file: String,
    /// By subject, then size.
    pub queries: Vec<Query>,
}

#[derive(Default)]
struct BlockProfiles {
    references: Vec<Profile>,
    queries: Vec<Profile>,
}

/// How many subjects make a block, for these sizes of query in rising order.
pub fn block_length(query_sizes: &[usize]) -> usize {
    let largest = query_sizes.last().copied().unwrap_or(1);
    BLOCK_QUERIES.div_ceil(query_sizes.iter().map(|size| largest / size).sum())
}

/// Embeds and saves one block of some experiments that have the same players. A game that looks the same to the network
/// in several of them goes through it once.
pub fn embed_and_save(
    experiments: &[&Experiment<'_>],
    block: &Range<usize>,
    progress: &Progress,
) -> Result<()> {
    let Some(first) = experiments.first() else { return Ok(()) };
    let tasks = first.players[block.clone()].par_chunks(TASK_PLAYERS).map(|players| {
        let mut cache = (experiments.len() > 1).then(EmbeddingCache::default);
        let mut by_experiment = Vec::new();
        for experiment in experiments {
            by_experiment.push(experiment.embed(players, cache.as_mut())?);
            progress.advance(players.len() as u64)?;
        }
        Ok(by_experiment)
    });
    let mut all: Vec<_> = experiments.iter().map(|_| BlockProfiles::default()).collect();
    for by_experiment in tasks.collect::<Result<Vec<_>>>()? {
        for (all, profiles) in all.iter_mut().zip(by_experiment) {
            all.references.extend(profiles.references);
            all.queries.extend(profiles.queries);
        }
    }
    for (experiment, profiles) in experiments.iter().zip(all) {
        experiment.store.write(&experiment.stem(block, REFERENCES), &profiles.references)?;
        experiment.store.write(&experiment.stem(block, QUERIES), &profiles.queries)?;
    }
    Ok(())
}

impl Experiment<'_> {
    /// Ranges of subjects, each of which is embedded and saved as a whole.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let length = self.block_length;
        let subjects = self.players.len();
        (0..subjects).step_by(length).map(move |first| first..subjects.min(first + length))
    }

    fn queries(&self, block: Range<usize>) -> Vec<Query> {
        let mut queries = Vec::new();
        for subject in block {
            let available = self.query_games(self.players[subject]);
            for &games in &self.query_sizes {
                for _ in 0..available / games {
                    queries.push(Query { row: queries.len(), subject, games });
                }
            }
        }
        queries
    }

    /// The ordinals of a player's reference games, followed by those of their query games.
    pub fn games(&self, player: usize) -> Vec<u32> {
        let mut ordinals: Vec<_> = (0..self.dataset.games_per_player()[player]).collect();
        if self.condition == Condition::Shuffled {
            ordinals.shuffle(&mut Seed(0).of("shuffle").at(player as u64).rng());
        }
        let wanted = self.reference_games + self.query_games(player);
        ordinals.split_off(ordinals.len().saturating_sub(wanted))
    }

    pub fn largest_query(&self) -> usize {
        self.query_sizes.last().copied().unwrap_or(1)
    }

    /// A block's files, if they are among the names that are `present` and are undamaged.
    pub fn find_saved(&self, block: &Range<usize>, present: &[String]) -> Option<SavedBlock> {
        Some(SavedBlock {
            subjects: block.clone(),
            references: self.store.find(&self.stem(block, REFERENCES), present)?,
            queries_file: self.store.find(&self.stem(block, QUERIES), present)?,
            queries: self.queries(block.clone()),
        })
    }

    /// Whether a block's files are among the names that are `present`, damaged or not.
    pub fn is_listed(&self, block: &Range<usize>, present: &[String]) -> bool {
        [REFERENCES, QUERIES].iter().all(|content| {
            ProfileStore::names_with_stem(&self.stem(block, content), present).next().is_some()
        })
    }

    /// Every block. It fails unless they are all saved.
    pub fn saved_blocks(&self) -> Result<Vec<SavedBlock>> {
        let present = self.store.folder.list()?;
        let saved: Option<Vec<_>> = self.blocks().map(|block| self.find_saved(&block, &present)).collect();
        saved.with_context(|| format!("vectors are missing in {}: evaluate again", self.store.folder))
    }

    fn embed(&self, players: &[usize], cache: Option<&mut EmbeddingCache>) -> Result<BlockProfiles> {
        let chosen: Vec<_> =
            players.iter().map(|&player| PlayerGames { player, ordinals: self.games(player) }).collect();
        let mut profiles = BlockProfiles::default();
        match self.measured {
            Measured::Model(file) => {
                let embedder = Embedder { model: &file.model, span: span_of(self.condition) };
                let embedded = embedder.embed_players_with(self.dataset, &chosen, cache)?;
                for (&player, games) in players.iter().zip(embedded) {
                    self.add_player(&mut profiles, player, &games, |games| {
                        Ok(ranking_profile(embedder, games))
                    })?;
                }
            }
            Measured::Vectors(vectors, _) => {
                for PlayerGames { player, ordinals } in chosen {
                    let profile = |ordinals: &[u32]| mean_profile(vectors, self.dataset, player, ordinals);
                    self.add_player(&mut profiles, player, &ordinals, profile)?;
                }
            }
        }
        Ok(profiles)
    }

    /// Makes a reference and queries of the player's [`games`](Self::games).
    fn add_player<Game>(
        &self,
        profiles: &mut BlockProfiles,
        player: usize,
        games: &[Game],
        profile: impl Fn(&[Game]) -> Result<Profile>,
    ) -> Result<()> {
        let (reference_games, query_games) = games.split_at(games.len() - self.query_games(player));
        profiles.references.push(profile(reference_games)?);
        for &size in &self.query_sizes {
            for games in query_games.chunks_exact(size) {
                profiles.queries.push(profile(games)?);
            }
        }
        Ok(())
    }

    /// How many of a player's games go into queries, which is at most half.
    fn query_games(&self, player: usize) -> usize {
        (self.dataset.games_per_player()[player] as usize / 2).min(self.largest_query())
    }

    fn stem(&self, block: &Range<usize>, content: &str) -> String {
        format!("{}-{}-{content}", self.name, block.start)
    }
}

/// A profile with only what ranking needs.
fn ranking_profile(embedder: Embedder<'_>, games: &[EmbeddedGames]) -> Profile {
    Profile { game_hashes: Vec::new(), lines: OpeningLines::default(), ..embedder.profile("", games) }
}

/// What the model is shown of each game.
fn span_of(condition: Condition) -> Span {
    let whole = Span::default();
    match condition {
        Condition::Unchanged | Condition::Shuffled => whole,
        Condition::OpeningHidden => Span { skip: Opening::MOVES.into(), ..whole },
        Condition::WholeSeconds => Span { clocks: ClockDetail::WholeSeconds, ..whole },
        Condition::BoardOnly => Span { clocks: ClockDetail::Absent, ..whole },
        Condition::ClockOnly => Span { hidden: Hidden::BOARD, ..whole },
        Condition::NoLowTime => Span { hidden: Hidden::LOW_TIME, ..whole },
        Condition::NoMoveTime => Span { hidden: Hidden::MOVE_TIME, ..whole },
        Condition::NoOppClock => Span { hidden: Hidden::OPPONENT_CLOCK, ..whole },
        Condition::NoOppClockPercent => Span { hidden: Hidden::OPPONENT_CLOCK_FRACTION, ..whole },
        Condition::NoPostClockPercent => Span { hidden: Hidden::CLOCK_FRACTION_AFTER, ..whole },
    }
}
