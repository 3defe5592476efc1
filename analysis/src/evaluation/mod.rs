//! How often a model names the right player of a dataset, and what its vectors hold.
//!
//! The largest queries are tried among all the players, which is the thesis's table 4.1. Everything else is measured
//! among a pool of them, so that its cost does not grow with the dataset.

mod figure;
mod open_set;
mod pools;
mod ranking;
mod ratings;
mod statistics;
mod trial;

use anyhow::{Result, bail};
use chessprint_config::{self as config, Condition};
use chessprint_dataset::Dataset;
use chessprint_store::{Location, Partition, Seed, file};
use chessprint_telemetry::{Progress, Unit};
use rand::seq::index;
use serde::{Deserialize, Serialize};

pub use self::{
    figure::{Figure, Group},
    open_set::{OpenSet, Reliability},
    pools::PoolFigure,
    ratings::{MapPoint, Probes},
};
use self::{open_set::Doubts, pools::Draws, ranking::Standing, trial::Trial};
use crate::{StyleModelFile, sheet::Binder};

/// All the figures of one model on one dataset: `report.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Evaluation {
    /// The steps that the model was trained for.
    pub step: u64,
    /// The names of the dataset's sources.
    pub sources: Vec<String>,
    /// The dataset's.
    pub fingerprint: String,
    /// The most games behind a candidate's vector.
    pub reference_games: usize,
    /// The chance that a player is a candidate, which `open_set` and `reliability` assume.
    pub prior: f64,
    /// The group whose figures should be quoted, and whom `open_set` and `reliability` are about.
    pub quoted: Group,
    /// For each group, among all the players.
    pub everyone: Vec<Figure>,
    /// Among random parts of them.
    pub pools: Vec<PoolFigure>,
    /// For each group and size of query.
    pub query_games: Vec<Figure>,
    /// For each group and condition.
    pub conditions: Vec<Figure>,
    /// For each size of query.
    pub open_set: Vec<OpenSet>,
    /// For each tenth of the probabilities given to the likeliest player.
    pub reliability: Vec<Reliability>,
    /// `None` if too few players have ratings.
    pub probes: Option<Probes>,
    /// The pool's players on the two main axes.
    pub map: Vec<MapPoint>,
}

/// The making of an [`Evaluation`]. Vectors are saved as they are made, so the work can be shared and resumed.
pub struct Evaluator<'a> {
    file: &'a StyleModelFile,
    dataset: &'a Dataset,
    settings: &'a config::Evaluate,
    binder: Binder,
    everyone: Trial<'a>,
    /// On the pool. The first is unchanged, and has every size of query.
    conditions: Vec<Trial<'a>>,
}

impl<'a> Evaluator<'a> {
    /// It works in a folder of its own under `workplace`.
    pub fn new(
        file: &'a StyleModelFile,
        dataset: &'a Dataset,
        settings: &'a config::Evaluate,
        workplace: &Location,
    ) -> Result<Self> {
        let config::Evaluate { reference_games, query_games, pool, conditions, .. } = settings;
        let (players, most) =
            (dataset.counts().len(), dataset.counts().iter().max().map_or(0, |&games| games as usize));
        let mut sizes: Vec<_> = query_games.iter().copied().filter(|size| 2 * size <= most).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let Some(&largest) = sizes.last() else {
            bail!("no player has enough games for a query and a reference: lower evaluate.query_games");
        };
        let recipe = format!("{:?}", (&file.checksum, dataset.fingerprint(), settings));
        let binder =
            Binder { folder: workplace.join(&file::checksum(recipe.as_bytes())), width: file.model.width() };
        let trial = |name: String, condition, players, sizes| Trial {
            name,
            model: &file.model,
            dataset,
            binder: binder.clone(),
            condition,
            players,
            sizes,
            reference_games: *reference_games,
        };

        let mut pool = index::sample(&mut Seed(0).of("pool").rng(), players, players.min(*pool)).into_vec();
        pool.sort_unstable();
        let mut conditions = [&[Condition::Unchanged], &conditions[..]].concat();
        conditions.retain(|condition| file.model.reads_clocks() || !condition.is_about_clocks());
        conditions.sort_unstable();
        conditions.dedup();
        let on_pool = |condition| {
            let sizes = if condition == Condition::Unchanged { sizes.clone() } else { vec![largest] };
            trial(format!("{condition:?}"), condition, pool.clone(), sizes)
        };
        Ok(Self {
            everyone: trial("Everyone".into(), Condition::Unchanged, (0..players).collect(), vec![largest]),
            conditions: conditions.into_iter().map(on_pool).collect(),
            file,
            dataset,
            settings,
            binder,
        })
    }

    /// Saves the vectors of a share that are missing, and returns how many blocks of players those were.
    #[tracing::instrument(name = "embed", level = "debug", skip_all)]
    pub fn prepare(&self, share: Partition) -> Result<usize> {
        let trials = [&self.everyone].into_iter().chain(&self.conditions);
        let all = trials.flat_map(|trial| trial.blocks().map(move |block| (trial, block)));
        let present = self.binder.folder.list()?;
        let missing: Vec<_> =
            share.of(all).filter(|(trial, block)| trial.saved(block, &present).is_none()).collect();
        let players = missing.iter().map(|(_, block)| block.len() as u64).sum();
        let progress = Progress::new("embed", Unit::Items("players"), 0, players);
        missing.iter().try_for_each(|(trial, block)| trial.embed(block, &progress))?;
        Ok(missing.len())
    }

    /// Prepares whatever is missing, and measures. `group_of` says whether a player of the dataset was trained on.
    /// `prior` is the chance beforehand that a player is among the candidates.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self, group_of: &dyn Fn(usize) -> Group, prior: f64) -> Result<Evaluation> {
        self.prepare(Partition::ALL)?;
        let plain = &self.conditions[0];
        let draws = Draws::new(self.dataset.counts().len());
        let among_everyone = self.everyone.rank(|rivals, row| draws.note(rivals, row))?;
        let among_pool = plain.rank(|doubts: &mut Doubts, row| doubts.note(&self.file.model, row))?;

        let is_unseen =
            |standing: &Standing<Doubts>| group_of(plain.players[standing.subject]) == Group::Unseen;
        let quoted = if among_pool.iter().any(is_unseen) { Group::Unseen } else { Group::All };
        let asked: Vec<_> =
            among_pool.iter().filter(|standing| quoted == Group::All || is_unseen(standing)).collect();
        let query_games = plain.figures(&among_pool, group_of);
        let is_largest = |figure: &&Figure| figure.query_games == self.everyone.sizes[0];
        let mut conditions: Vec<_> = query_games.iter().filter(is_largest).cloned().collect();
        for trial in &self.conditions[1..] {
            conditions.extend(trial.figures(&trial.rank(|(), _| {})?, group_of));
        }
        let map = ratings::Pool::read(plain)?;
        Ok(Evaluation {
            step: self.file.model.step,
            sources: self.dataset.sources().into(),
            fingerprint: self.dataset.fingerprint().into(),
            reference_games: plain.reference_games,
            prior,
            quoted,
            everyone: self.everyone.figures(&among_everyone, group_of),
            pools: draws.figures(&among_everyone, self.settings.pool),
            query_games,
            conditions,
            open_set: plain.sizes.iter().filter_map(|&size| OpenSet::of(&asked, size, prior)).collect(),
            reliability: Reliability::of(&asked, prior),
            probes: map.probes()?,
            map: map.points(),
        })
    }

    /// Removes the saved vectors.
    pub fn clear(self) -> Result<()> {
        let folder = &self.binder.folder;
        folder.list()?.iter().try_for_each(|name| folder.join(name).remove())?;
        // The workplace stays if another evaluation has vectors there.
        folder
            .path()
            .into_iter()
            .flat_map(|path| path.ancestors().take(2))
            .for_each(|path| drop(std::fs::remove_dir(path)));
        Ok(())
    }
}
