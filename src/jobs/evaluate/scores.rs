use anyhow::{Context, Result};
use chessprint_analysis::report::{
    Group, Report,
    moves::MovesReport,
    outcome::{OutcomeReport, Protocol},
    style::StyleReport,
};
use serde::Serialize;

/// A model's main figures. Shares are from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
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
    /// Predicting the moves of games that were not trained on, with each player's vector and repertoire.
    #[non_exhaustive]
    Moves {
        /// Whether the moves are only those of players who were kept out of training.
        is_held_out: bool,
        /// How many moves were predicted.
        positions: usize,
        /// The share in which the move played was the likeliest.
        top_1: f64,
        /// The share in which it was among the five likeliest.
        top_5: f64,
        /// The exponential of the mean cross-entropy of the move played. Lower is better, and 1 is perfect.
        perplexity: f64,
    },
    /// Forecasting the results of games that were not trained on, at the first of `evaluate.plies` that any game
    /// outlasts. The report has the other plies.
    #[non_exhaustive]
    Outcome {
        /// Whether only games that were still running at that ply count. It is false only if no game outlasts any of
        /// the plies. The figures are then those of every game, at the first ply.
        is_still_running: bool,
        /// How many games were forecast.
        games: usize,
        /// After how many plies.
        ply: usize,
        /// The share whose result was the one forecast as likeliest.
        accuracy: f64,
        /// The mean cross-entropy of the result, in nats.
        log_loss: f64,
    },
}

impl Scores {
    pub(super) fn of(report: &Report) -> Result<Self> {
        match report {
            Report::Style(report) => Self::of_style(report),
            Report::Moves(report) => Self::of_moves(report),
            Report::Outcome(report) => Self::of_outcome(report),
        }
    }

    fn of_style(report: &StyleReport) -> Result<Self> {
        let row = report.headline_row().context("no player has enough games for a query")?;
        Ok(Self::Style {
            is_held_out: row.group == Group::Unseen,
            candidates: row.candidates,
            queries: row.queries,
            query_games: row.query_games,
            p_at_1: row.p_at_1,
            p_at_5: row.p_at_5,
            baseline_p_at_1: row.baseline_p_at_1,
        })
    }

    fn of_moves(report: &MovesReport) -> Result<Self> {
        let row = report.headline_row().context("no move was predicted")?;
        Ok(Self::Moves {
            is_held_out: row.group == Group::Unseen,
            positions: row.positions,
            top_1: row.top_1,
            top_5: row.top_5,
            perplexity: row.perplexity,
        })
    }

    fn of_outcome(report: &OutcomeReport) -> Result<Self> {
        let row = report.headline_row().context("no game was forecast")?;
        Ok(Self::Outcome {
            is_still_running: row.protocol == Protocol::Running,
            games: row.games,
            ply: row.plies,
            accuracy: row.accuracy,
            log_loss: row.log_loss,
        })
    }
}
