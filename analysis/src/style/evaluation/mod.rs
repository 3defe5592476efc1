//! How often a style model names the right player of a dataset, and what its vectors hold.
//!
//! A player's latest games make queries, and earlier ones their reference. The largest queries are ranked among all
//! the players, which is table 4.1 of the thesis, August's *A Few-Shot Embedding Learning Approach for Predicting the
//! Behavior of Individual Chess Players*. Everything else is measured among a pool of them, so that its cost does not
//! grow with the dataset.

mod accuracy;
mod baseline;
mod experiment;
mod measured;
mod open_set;
mod panel;
mod pools;
mod ranking;
mod ratings;
mod statistics;

use std::{fs, iter, ops::Range};

use anyhow::{Result, bail};
use chessprint_config::{self as config, Condition};
use chessprint_dataset::Dataset;
use chessprint_store::{Location, Partition, Seed, file};
use chessprint_telemetry::{Progress, Unit};
use rand::seq::index;
use rayon::prelude::*;

pub use self::measured::Measured;
use self::{
    accuracy::{accuracy_rows, queries_of},
    experiment::{Experiment, block_length, embed_and_save},
    open_set::{OpenSetScores, open_set_row, reliability},
    panel::Panel,
    pools::PoolDraws,
    ranking::rank,
    ratings::RatedPlayers,
};
use super::profile_file::ProfileStore;
use crate::report::{
    Group,
    style::{AccuracyRow, StyleReport},
};

/// Even a small dataset is cut into about this many blocks, so that parts can share it.
const MIN_BLOCKS: usize = 6;

/// Measures a style model or given vectors. Players' vectors are saved as they are made, so the work can be shared and resumed.
pub struct StyleEvaluator<'a> {
    measured: Measured<'a>,
    dataset: &'a Dataset,
    settings: &'a config::Evaluate,
    store: ProfileStore,
    /// The pool, with every size of query. It is empty in a quick evaluation.
    pool: Experiment<'a>,
    /// All the other players, with the largest size of query.
    rest: Experiment<'a>,
    /// The pool under each condition that changes the games, with the largest size of query.
    conditions: Vec<Experiment<'a>>,
}

/// One block of players, in all the experiments that they are in.
struct Task<'a> {
    experiments: Vec<&'a Experiment<'a>>,
    block: Range<usize>,
}

impl<'a> StyleEvaluator<'a> {
    /// It saves vectors in a folder of its own under `work_folder`.
    pub fn new(
        measured: Measured<'a>,
        dataset: &'a Dataset,
        settings: &'a config::Evaluate,
        work_folder: &Location,
    ) -> Result<Self> {
        let query_sizes = query_sizes(dataset, settings);
        let Some(&largest) = query_sizes.last() else {
            bail!("no player has enough games for a query and a reference: lower evaluate.query_games");
        };
        let inputs = format!("{:?}", (measured.checksum(), dataset.fingerprint(), settings));
        let store = ProfileStore {
            folder: work_folder.join(&file::checksum(inputs.as_bytes())),
            width: measured.width(),
        };

        let present: Vec<_> = dataset.present_players().collect();
        let players = present.len();
        let pool = Experiment {
            name: format!("{:?}", Condition::Unchanged),
            measured,
            dataset,
            store: store.clone(),
            condition: Condition::Unchanged,
            players: sample_pool(&present, if settings.quick { 0 } else { settings.pool }),
            block_length: block_length(&query_sizes).min(players.div_ceil(MIN_BLOCKS)),
            query_sizes,
            reference_games: settings.reference_games,
        };
        let rest = Experiment {
            name: "Rest".into(),
            players: present
                .into_iter()
                .filter(|player| pool.players.binary_search(player).is_err())
                .collect(),
            query_sizes: vec![largest],
            block_length: block_length(&[largest]).min(players.div_ceil(MIN_BLOCKS)),
            ..pool.clone()
        };
        let mut conditions = Vec::new();
        for condition in changed_conditions(measured, settings, has_clocks(dataset, &pool.players)?) {
            let name = format!("{condition:?}");
            conditions.push(Experiment { name, condition, query_sizes: vec![largest], ..pool.clone() });
        }
        Ok(Self { measured, dataset, settings, store, pool, rest, conditions })
    }

    fn tasks(&self) -> Vec<Task<'_>> {
        let of_pool: Vec<_> = iter::once(&self.pool).chain(&self.conditions).collect();
        let mut tasks: Vec<_> =
            self.pool.blocks().map(|block| Task { experiments: of_pool.clone(), block }).collect();
        tasks.extend(self.rest.blocks().map(|block| Task { experiments: vec![&self.rest], block }));
        tasks
    }

    /// Saves those vectors of one part of the work that are missing, and returns how many blocks of players that was.
    #[tracing::instrument(name = "embed", level = "debug", skip_all)]
    pub fn prepare(&self, part: Partition) -> Result<usize> {
        let present = self.store.folder.list()?;
        let mut missing = Vec::new();
        for mut task in part.of(self.tasks()) {
            task.experiments.retain(|experiment| experiment.find_saved(&task.block, &present).is_none());
            if !task.experiments.is_empty() {
                missing.push(task);
            }
        }

        // A player has one profile in each experiment.
        let profiles = missing.iter().map(|task| (task.experiments.len() * task.block.len()) as u64).sum();
        let progress = Progress::new("embed", Unit::Items("profiles"), 0, profiles);
        for tasks in missing.chunks(rayon::current_num_threads()) {
            tasks
                .par_iter()
                .try_for_each(|task| embed_and_save(&task.experiments, &task.block, &progress))?;
        }
        Ok(missing.len())
    }

    /// Blocks until other processes have prepared every part.
    pub fn wait_for_parts(&self) -> Result<()> {
        let tasks = self.tasks();
        self.store.folder.wait_until(|| {
            let present = self.store.folder.list()?;
            Ok(tasks.iter().all(|task| {
                task.experiments.iter().all(|experiment| experiment.is_listed(&task.block, &present))
            }))
        })
    }

    /// Prepares whatever is missing, and measures. `groups` has the group of each of the dataset's players, and `prior`
    /// is the prior probability that a player is among the candidates.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self, groups: &[Group], prior: f64) -> Result<StyleReport> {
        self.prepare(Partition::ALL)?;
        let everyone = Panel::of(&self.rest)?.with(&self.pool)?;
        let mut report = StyleReport {
            info: self.measured.info(self.dataset),
            reference_games: self.settings.reference_games,
            prior,
            ..StyleReport::default()
        };
        if self.settings.quick {
            report.everyone = accuracy_rows(&everyone, &rank(&everyone, |(), _| {})?, groups);
            report.quoted = report.headline_row().map_or(Group::All, |row| row.group);
            return Ok(report);
        }
        let draws = PoolDraws::new(&everyone.players);
        let ranked = rank(&everyone, |rivals, row| draws.observe(rivals, row))?;
        report.everyone = accuracy_rows(&everyone, &ranked, groups);
        report.pools = draws.rows(&ranked, self.settings.pool);
        self.measure_pool(&mut report, groups)?;
        Ok(report)
    }

    /// Fills in all the figures that are of the pool alone.
    fn measure_pool(&self, report: &mut StyleReport, groups: &[Group]) -> Result<()> {
        let pool = Panel::of(&self.pool)?;
        let ranked = rank(&pool, |scores: &mut OpenSetScores, row| scores.observe(self.measured, row))?;
        report.quoted = Group::Unseen;
        let mut quoted_queries = queries_of(report.quoted, &pool, &ranked, groups);
        if quoted_queries.is_empty() {
            report.quoted = Group::All;
            quoted_queries = ranked.iter().collect();
        }
        let open_set =
            pool.query_sizes.iter().filter_map(|&size| open_set_row(&quoted_queries, size, report.prior));
        report.open_set = open_set.collect();
        let reliability = reliability(&quoted_queries, report.prior);
        report.reliability = reliability.rows;
        report.calibration_error = reliability.calibration_error;
        report.query_games = accuracy_rows(&pool, &ranked, groups);
        report.conditions = self.condition_rows(&report.query_games, groups)?;

        let rated_players = RatedPlayers::read(&self.pool)?;
        report.probes = rated_players.probe_row()?;
        report.map = rated_players.into_map();
        Ok(())
    }

    /// The largest queries' rows of `unchanged`, and then the rows of each other condition.
    fn condition_rows(&self, unchanged: &[AccuracyRow], groups: &[Group]) -> Result<Vec<AccuracyRow>> {
        let largest = self.pool.largest_query();
        let mut rows: Vec<_> = unchanged.iter().filter(|row| row.query_games == largest).cloned().collect();
        for experiment in &self.conditions {
            let panel = Panel::of(experiment)?;
            rows.extend(accuracy_rows(&panel, &rank(&panel, |(), _| {})?, groups));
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
fn sample_pool(players: &[usize], size: usize) -> Vec<usize> {
    let chosen = index::sample(&mut Seed(0).of("pool").rng(), players.len(), players.len().min(size));
    let mut pool: Vec<_> = chosen.into_iter().map(|index| players[index]).collect();
    pool.sort_unstable();
    pool
}

/// Whether any of these players' latest games has clocks.
fn has_clocks(dataset: &Dataset, players: &[usize]) -> Result<bool> {
    for &player in players {
        if let Some(latest) = dataset.games_per_player()[player].checked_sub(1) {
            let (game, _) = dataset.game(player, latest)?;
            if !game.clocks.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The conditions to measure that change anything.
fn changed_conditions(
    measured: Measured<'_>,
    settings: &config::Evaluate,
    has_clocks: bool,
) -> Vec<Condition> {
    let mut conditions = settings.conditions.clone();
    conditions.retain(|&condition| measured.is_changed_by(condition));
    conditions.retain(|condition| has_clocks || !condition.is_about_clocks());
    conditions.sort_unstable();
    conditions.dedup();
    conditions
}
