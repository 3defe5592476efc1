//! How often a style model names the right player of a dataset, and what its vectors hold.
//!
//! A player's latest games make queries, and earlier ones their reference. The largest queries are ranked among all
//! the players, which is table 4.1 of the thesis, August's *A Few-Shot Embedding Learning Approach for Predicting the
//! Behavior of Individual Chess Players*. Everything else is measured among a pool of them, so that its cost does not
//! grow with the dataset.

mod accuracy;
mod baseline;
mod experiment;
mod open_set;
mod pools;
mod ranking;
mod ratings;
mod statistics;

use std::fs;

use anyhow::{Result, bail};
use chessprint_config::{self as config, Condition};
use chessprint_dataset::Dataset;
use chessprint_models::StyleModel;
use chessprint_store::{Location, Partition, Seed, file};
use chessprint_telemetry::{Progress, Unit};
use rand::seq::index;

use self::{
    accuracy::{accuracy_rows, queries_of},
    experiment::Experiment,
    open_set::{OpenSetScores, open_set_row, reliability_rows},
    pools::PoolDraws,
    ranking::rank,
    ratings::RatedPlayers,
};
use super::{model_file::StyleModelFile, profile_file::ProfileStore};
use crate::report::{
    EvaluationInfo, Group,
    style::{AccuracyRow, StyleReport},
};

/// Measures a style model. Vectors are saved as they are made, so the work can be shared and resumed.
pub struct StyleEvaluator<'a> {
    model: &'a StyleModel,
    dataset: &'a Dataset,
    settings: &'a config::Evaluate,
    store: ProfileStore,
    /// All the players, with the largest size of query.
    everyone: Experiment<'a>,
    /// The pool, with every size of query.
    pool: Experiment<'a>,
    /// The pool under each condition that changes the games, with the largest size of query.
    conditions: Vec<Experiment<'a>>,
}

impl<'a> StyleEvaluator<'a> {
    /// It saves vectors in a folder of its own under `work_folder`.
    pub fn new(
        file: &'a StyleModelFile,
        dataset: &'a Dataset,
        settings: &'a config::Evaluate,
        work_folder: &Location,
    ) -> Result<Self> {
        let model = &file.model;
        let query_sizes = query_sizes(dataset, settings);
        let Some(&largest) = query_sizes.last() else {
            bail!("no player has enough games for a query and a reference: lower evaluate.query_games");
        };
        let inputs = format!("{:?}", (&file.checksum, dataset.fingerprint(), settings));
        let store = ProfileStore {
            folder: work_folder.join(&file::checksum(inputs.as_bytes())),
            width: model.width(),
        };

        let players = dataset.games_per_player().len();
        let pool = Experiment {
            name: format!("{:?}", Condition::Unchanged),
            model,
            dataset,
            store: store.clone(),
            condition: Condition::Unchanged,
            players: sample_pool(players, settings.pool),
            query_sizes,
            reference_games: settings.reference_games,
        };
        let everyone = Experiment {
            name: "Everyone".into(),
            players: (0..players).collect(),
            query_sizes: vec![largest],
            ..pool.clone()
        };
        let mut conditions = Vec::new();
        for condition in changed_conditions(model, settings) {
            let name = format!("{condition:?}");
            conditions.push(Experiment { name, condition, query_sizes: vec![largest], ..pool.clone() });
        }
        Ok(Self { model, dataset, settings, store, everyone, pool, conditions })
    }

    /// Saves those vectors of one part of the work that are missing, and returns how many blocks of players that was.
    #[tracing::instrument(name = "embed", level = "debug", skip_all)]
    pub fn prepare(&self, part: Partition) -> Result<usize> {
        let mut blocks = Vec::new();
        for experiment in [&self.everyone, &self.pool].into_iter().chain(&self.conditions) {
            blocks.extend(experiment.blocks().map(|block| (experiment, block)));
        }
        let present = self.store.folder.list()?;
        let missing: Vec<_> = part
            .of(blocks)
            .filter(|(experiment, block)| experiment.find_saved(block, &present).is_none())
            .collect();

        // A player has one profile in each experiment.
        let profiles = missing.iter().map(|(_, block)| block.len() as u64).sum();
        let progress = Progress::new("embed", Unit::Items("profiles"), 0, profiles);
        for (experiment, block) in &missing {
            experiment.embed_and_save(block, &progress)?;
        }
        Ok(missing.len())
    }

    /// Prepares whatever is missing, and measures. `groups` has the group of each of the dataset's players, and `prior`
    /// is the prior probability that a player is among the candidates.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self, groups: &[Group], prior: f64) -> Result<StyleReport> {
        self.prepare(Partition::ALL)?;
        let draws = PoolDraws::new(self.dataset.games_per_player().len());
        let among_everyone = rank(&self.everyone, |rivals, row| draws.observe(rivals, row))?;
        let among_pool = rank(&self.pool, |scores: &mut OpenSetScores, row| scores.observe(self.model, row))?;

        let mut quoted = Group::Unseen;
        let mut quoted_queries = queries_of(quoted, &self.pool, &among_pool, groups);
        if quoted_queries.is_empty() {
            quoted = Group::All;
            quoted_queries = among_pool.iter().collect();
        }
        let open_set =
            self.pool.query_sizes.iter().filter_map(|&size| open_set_row(&quoted_queries, size, prior));

        let query_games = accuracy_rows(&self.pool, &among_pool, groups);
        let conditions = self.condition_rows(&query_games, groups)?;
        let rated_players = RatedPlayers::read(&self.pool)?;
        Ok(StyleReport {
            info: EvaluationInfo::new(self.model.step, self.dataset),
            reference_games: self.settings.reference_games,
            prior,
            quoted,
            everyone: accuracy_rows(&self.everyone, &among_everyone, groups),
            pools: draws.rows(&among_everyone, self.settings.pool),
            query_games,
            conditions,
            open_set: open_set.collect(),
            reliability: reliability_rows(&quoted_queries, prior),
            probes: rated_players.probe_row()?,
            map: rated_players.into_map(),
        })
    }

    /// The largest queries' rows of `unchanged`, and then the rows of each other condition.
    fn condition_rows(&self, unchanged: &[AccuracyRow], groups: &[Group]) -> Result<Vec<AccuracyRow>> {
        let largest = self.pool.largest_query();
        let mut rows: Vec<_> = unchanged.iter().filter(|row| row.query_games == largest).cloned().collect();
        for experiment in &self.conditions {
            let ranked = rank(experiment, |(), _| {})?;
            rows.extend(accuracy_rows(experiment, &ranked, groups));
        }
        Ok(rows)
    }

    /// Removes the saved vectors.
    pub fn clear(self) -> Result<()> {
        let folder = &self.store.folder;
        for name in folder.list()? {
            folder.join(&name).remove()?;
        }
        if let Some(path) = folder.path() {
            for path in path.ancestors().take(2) {
                // This fails for the work folder if another evaluation has vectors there, and then it should stay.
                let _ = fs::remove_dir(path);
            }
        }
        Ok(())
    }
}

/// The sizes that leave some player as many games for a reference, rising.
fn query_sizes(dataset: &Dataset, settings: &config::Evaluate) -> Vec<usize> {
    let most_games = dataset.games_per_player().iter().max().map_or(0, |&games| games as usize);
    let mut sizes = settings.query_games.clone();
    sizes.retain(|size| 2 * size <= most_games);
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// At most `size` of the players, rising.
fn sample_pool(players: usize, size: usize) -> Vec<usize> {
    let mut pool = index::sample(&mut Seed(0).of("pool").rng(), players, players.min(size)).into_vec();
    pool.sort_unstable();
    pool
}

/// The conditions to measure that change anything for this model.
fn changed_conditions(model: &StyleModel, settings: &config::Evaluate) -> Vec<Condition> {
    let mut conditions = settings.conditions.clone();
    conditions.retain(|&condition| condition != Condition::Unchanged);
    conditions.retain(|condition| model.reads_clocks() || !condition.is_about_clocks());
    conditions.sort_unstable();
    conditions.dedup();
    conditions
}
