use chessprint_config::Condition;
use serde::{Deserialize, Serialize};

use super::{ranking::Standing, statistics, trial::Trial};

/// Whose games are asked about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Players who were kept out of training.
    Unseen,
    /// Players who were trained on, in the run's own dataset with most of their query games.
    Seen,
    /// Both, or a player of whom it is not known.
    #[default]
    All,
}

impl Group {
    /// In words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unseen => "held out",
            Self::Seen => "trained on",
            Self::All => "all",
        }
    }
}

/// The accuracy for one group, condition and size of query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    /// Whose games.
    pub group: Group,
    /// What was done to the games.
    pub condition: Condition,
    /// The games in each query.
    pub query_games: usize,
    /// The players with enough games for a query.
    pub players: usize,
    /// Each player gives as many queries as their games allow, without sharing any.
    pub queries: usize,
    /// The players among whom the answer is sought.
    pub candidates: usize,
    /// The share of queries whose player comes first.
    pub p_at_1: f64,
    /// Its 95% confidence interval.
    pub p_at_1_interval: [f64; 2],
    /// The share whose player is among the first five.
    pub p_at_5: f64,
    /// Its 95% confidence interval.
    pub p_at_5_interval: [f64; 2],
    /// By counts of the first five moves, with no model.
    pub baseline_p_at_1: f64,
    /// Likewise.
    pub baseline_p_at_5: f64,
}

impl Trial<'_> {
    /// By group, then size of query. Those without any query are left out.
    pub fn figures<Notes>(
        &self,
        standings: &[Standing<Notes>],
        group_of: &dyn Fn(usize) -> Group,
    ) -> Vec<Figure> {
        let figure = |(group, size): (Group, usize)| {
            let belongs = |subject: usize| group == Group::All || group_of(self.players[subject]) == group;
            let asked: Vec<_> =
                standings.iter().filter(|one| one.size == size && belongs(one.subject)).collect();
            let players = asked.chunk_by(|a, b| a.subject == b.subject);
            let within = |method: usize, top: usize| {
                let hits =
                    |own: &[&Standing<Notes>]| own.iter().filter(|one| one.rivals[method] < top).count();
                statistics::proportion(&players.clone().map(|own| (hits(own), own.len())).collect::<Vec<_>>())
            };
            let ((p_at_1, p_at_1_interval), (p_at_5, p_at_5_interval)) = (within(0, 1)?, within(0, 5)?);
            Some(Figure {
                group,
                condition: self.condition,
                query_games: size,
                players: players.clone().count(),
                queries: asked.len(),
                candidates: self.players.len(),
                p_at_1,
                p_at_1_interval,
                p_at_5,
                p_at_5_interval,
                baseline_p_at_1: within(1, 1)?.0,
                baseline_p_at_5: within(1, 5)?.0,
            })
        };
        let groups = [Group::Unseen, Group::Seen, Group::All].into_iter();
        groups
            .flat_map(|group| self.sizes.iter().map(move |&size| (group, size)))
            .filter_map(figure)
            .collect()
    }
}
