//! The players who are ranked against each other.

use anyhow::Result;
use chessprint_config::Condition;
use chessprint_nn::Backend;

use super::experiment::{Experiment, SavedBlock};
use crate::style::profile_file::ProfileStore;

/// The saved vectors of some players, each of whom is to be identified among them all.
pub struct Panel<'a> {
    pub condition: Condition,
    /// Rows of the dataset. A player's index here is their number as a subject.
    pub players: Vec<usize>,
    /// The numbers of games in a query, rising.
    pub query_sizes: Vec<usize>,
    pub blocks: Vec<SavedBlock>,
    pub store: &'a ProfileStore,
    pub backend: Backend,
}

impl<'a> Panel<'a> {
    /// It fails unless all the experiment's vectors are saved.
    pub fn of(experiment: &'a Experiment<'_>) -> Result<Self> {
        Ok(Self {
            condition: experiment.condition,
            players: experiment.players.clone(),
            query_sizes: experiment.query_sizes.clone(),
            blocks: experiment.saved_blocks()?,
            store: &experiment.store,
            backend: experiment.measured.backend(),
        })
    }

    /// Adds an experiment's players, who are others, with those of their queries that have one of this panel's sizes.
    pub fn with(mut self, experiment: &Experiment<'_>) -> Result<Self> {
        let first = self.players.len();
        self.players.extend(&experiment.players);
        for mut block in experiment.saved_blocks()? {
            block.subjects = first + block.subjects.start..first + block.subjects.end;
            block.queries.retain(|query| self.query_sizes.contains(&query.games));
            for query in &mut block.queries {
                query.subject += first;
            }
            self.blocks.push(block);
        }
        Ok(self)
    }
}
