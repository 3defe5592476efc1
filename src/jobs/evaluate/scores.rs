use anyhow::{Context, Result};

use super::Report;

/// A model's main figures. Shares are from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scores {
    /// Identification from the largest size of query, among all the dataset's players.
    #[non_exhaustive]
    Style {
        /// Whether only players who were kept out of training were asked for.
        is_held_out: bool,
        /// The players among whom each answer was sought.
        candidates: usize,
        /// How many queries were asked.
        queries: usize,
        /// The games in each.
        query_games: usize,
        /// The share of queries whose player came first.
        p_at_1: f64,
        /// The share whose player was among the first five.
        p_at_5: f64,
        /// P@1 by counts of the first five moves, with no model.
        baseline_p_at_1: f64,
    },
    /// Predicting moves.
    #[non_exhaustive]
    Moves {},
    /// Forecasting outcomes.
    #[non_exhaustive]
    Outcome {},
}

impl Scores {
    pub(super) fn of(report: &Report) -> Result<Self> {
        Ok(match report {
            Report::Style(evaluation) => {
                let figure = evaluation.everyone.first().context("no player has enough games for a query")?;
                Self::Style {
                    is_held_out: figure.group == chessprint_analysis::evaluation::Group::Unseen,
                    candidates: figure.candidates,
                    queries: figure.queries,
                    query_games: figure.query_games,
                    p_at_1: figure.p_at_1,
                    p_at_5: figure.p_at_5,
                    baseline_p_at_1: figure.baseline_p_at_1,
                }
            }
            Report::Moves(_) => Self::Moves {},
            Report::Outcome(_) => Self::Outcome {},
        })
    }
}
