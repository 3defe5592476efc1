//! The report on a style model. P@k is the share of queries whose player is among the first k candidates. The
//! baseline uses no model: it compares counts of the first five moves.

use chessprint_config::Condition;
use chessprint_telemetry::counted;
use serde::{Deserialize, Serialize};

use super::{
    parts::{EvaluationInfo, Group, Summary},
    table::{
        Cell, Column, Interval, Row, Table,
        Unit::{Bar, Decimal, Percent, Plain},
        percent,
    },
};

/// All the figures of one model on one dataset. It is stored as `report.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct StyleReport {
    /// The model and the dataset.
    #[serde(flatten)]
    pub info: EvaluationInfo,
    /// The most games behind a candidate's vector.
    pub reference_games: usize,
    /// The prior probability that a player is a candidate, which `open_set` and `reliability` assume.
    pub prior: f64,
    /// The group whose figures should be quoted, and whom `open_set` and `reliability` are about.
    pub quoted: Group,
    /// For each group, among all the players.
    pub everyone: Vec<AccuracyRow>,
    /// Among random subsets of the players.
    pub pools: Vec<PoolRow>,
    /// For each group and size of query.
    pub query_games: Vec<AccuracyRow>,
    /// For each group and condition.
    pub conditions: Vec<AccuracyRow>,
    /// For each size of query.
    pub open_set: Vec<OpenSetRow>,
    /// For each tenth of the range of probabilities given to the likeliest player.
    pub reliability: Vec<ReliabilityRow>,
    /// The expected calibration error over those tenths. `None` if the model gives no probabilities.
    pub calibration_error: Option<f64>,
    /// `None` if too few players have ratings.
    pub probes: Option<ProbeRow>,
    /// The pool's players on the first two principal axes.
    pub map: Vec<MapPoint>,
}

impl StyleReport {
    /// What must be said of the figures of given vectors.
    pub const HELD_OUT_CAVEAT: &str = "Held out are the players whom `train` and Batches keep out, by train.holdout and \
                                       train.split_seed. Nothing checks that these vectors' model was kept from them.";

    /// The row that the headline quotes. `None` if no player has enough games for a query.
    pub fn headline_row(&self) -> Option<&AccuracyRow> {
        self.everyone.first()
    }

    /// Whether it has only the table `everyone`.
    pub(super) fn is_quick(&self) -> bool {
        self.query_games.is_empty() && self.map.is_empty()
    }

    /// Those of `rows` that are about the group to quote.
    pub(super) fn quoted_rows<'a>(&self, rows: &'a [AccuracyRow]) -> Vec<&'a AccuracyRow> {
        rows.iter().filter(|row| row.group == self.quoted).collect()
    }

    /// The quoted group's row for each size of query, and then for each condition that changes the games.
    pub(super) fn by_size_and_condition(&self) -> Vec<&AccuracyRow> {
        let mut rows = self.quoted_rows(&self.query_games);
        let conditions = self.quoted_rows(&self.conditions);
        rows.extend(conditions.into_iter().filter(|row| row.condition != Condition::Unchanged));
        rows
    }

    /// Everything but the map.
    pub(super) fn tables(&self) -> Vec<Table> {
        vec![
            Table::new("everyone", &self.everyone),
            Table::new("query_games", &self.query_games),
            Table::new("conditions", &self.conditions),
            Table::new("open_set", &self.open_set),
            Table::new("pools", &self.pools),
            Table::new("reliability", &self.reliability),
            Table::new("probes", &self.probes),
        ]
    }

    pub(super) fn summary(&self) -> Summary {
        let Some(headline) = self.headline_row() else { return Summary::default() };

        let title = format!(
            "Identification among {} from {} (chance is {:.2}%)",
            counted(headline.candidates, "player"),
            counted(headline.query_games, "game"),
            100.0 / headline.candidates as f64
        );
        let columns =
            terminal_columns(Column::new("group", "players", Plain, |row| row.group.describe().into()));
        let everyone = Table::with_columns("everyone", &columns, &self.everyone).with_title(title);
        if self.is_quick() {
            return Summary { tables: vec![everyone], conclusion: None };
        }

        let title = format!(
            "By size of query and by condition, among {} (asked for: {})",
            counted(self.query_games.first().map_or(0, |row| row.candidates), "player"),
            self.quoted.describe()
        );
        let columns = terminal_columns(Column::new("query_games", "query", Plain, size_or_condition));
        let pool =
            Table::with_columns("query_games", &columns, self.by_size_and_condition()).with_title(title);

        let open_set = self.open_set.iter().find(|row| row.query_games == headline.query_games);
        let conclusion = open_set.map(|row| {
            format!(
                "\"Is this the same person?\" has an equal error rate of {}.",
                percent(row.equal_error_rate)
            )
        });
        Summary { tables: vec![everyone, pool], conclusion }
    }
}

/// The accuracy for one group, condition and size of query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AccuracyRow {
    /// Whose games are the queries.
    pub group: Group,
    /// What was done to the games.
    pub condition: Condition,
    /// The games in each query.
    pub query_games: usize,
    /// The players with enough games for a query.
    pub players: usize,
    /// Each player gives as many queries as their games allow, with no game in two.
    pub queries: usize,
    /// The players among whom the answer is sought.
    pub candidates: usize,
    /// The share of queries whose player comes first.
    pub p_at_1: f64,
    /// Its 95% confidence interval.
    pub p_at_1_interval: Interval,
    /// The share whose player is among the first five.
    pub p_at_5: f64,
    /// Its 95% confidence interval.
    pub p_at_5_interval: Interval,
    /// The baseline's P@1.
    pub baseline_p_at_1: f64,
    /// The baseline's P@5.
    pub baseline_p_at_5: f64,
}

impl Row for AccuracyRow {
    const COLUMNS: &'static [Column<Self>] =
        &page_columns(Column::new("group", "Players", Plain, |row| row.group.describe().into()));
}

/// P@1 with its interval.
pub(super) const P_AT_1: Column<AccuracyRow> = Column::new("p_at_1", "P@1", Percent, p_at_1_estimate);

/// The columns of accuracy in a page. `label` is the first, and says what differs between the rows.
pub(super) const fn page_columns(label: Column<AccuracyRow>) -> [Column<AccuracyRow>; 7] {
    [
        label,
        Column::new("queries", "Queries", Plain, |row| row.queries.into()),
        P_AT_1,
        Column::new("p_at_1", "", Bar, |row| row.p_at_1.into()),
        Column::new("p_at_5", "P@5", Percent, |row| Cell::Estimate(row.p_at_5, row.p_at_5_interval)),
        Column::new("baseline_p_at_1", "Baseline P@1", Percent, |row| row.baseline_p_at_1.into()),
        Column::new("baseline_p_at_5", "Baseline P@5", Percent, |row| row.baseline_p_at_5.into()),
    ]
}

/// A narrower set, for a terminal.
fn terminal_columns(label: Column<AccuracyRow>) -> [Column<AccuracyRow>; 5] {
    [
        label,
        Column::new("queries", "queries", Plain, |row| row.queries.into()),
        Column::new("p_at_1", "P@1 (95% interval)", Percent, p_at_1_estimate),
        Column::new("p_at_5", "P@5", Percent, |row| row.p_at_5.into()),
        Column::new("baseline_p_at_1", "baseline P@1", Percent, |row| row.baseline_p_at_1.into()),
    ]
}

fn p_at_1_estimate(row: &AccuracyRow) -> Cell {
    Cell::Estimate(row.p_at_1, row.p_at_1_interval)
}

/// Labels a row by its condition, or by its size of query if the games are unchanged.
pub(super) fn size_or_condition(row: &AccuracyRow) -> Cell {
    if row.condition == Condition::Unchanged {
        Cell::Text(counted(row.query_games, "game"))
    } else {
        row.condition.describe().into()
    }
}

/// The accuracy in random pools of one size. Every player of a pool who has a query is asked for.
#[derive(Serialize, Deserialize)]
pub struct PoolRow {
    /// The size of the pools.
    pub candidates: usize,
    /// The pools in which anyone was asked for.
    pub draws: usize,
    /// The mean P@1 of those.
    pub p_at_1: f64,
    /// Its standard deviation between them.
    pub deviation: f64,
    /// The baseline's mean P@1.
    pub baseline_p_at_1: f64,
}

impl Row for PoolRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("candidates", "Candidates", Plain, |row| row.candidates.into()),
        Column::new("draws", "Draws", Plain, |row| row.draws.into()),
        Column::new("p_at_1", "P@1", Percent, |row| row.p_at_1.into()),
        Column::new("deviation", "Deviation", Percent, |row| row.deviation.into()),
        Column::new("baseline_p_at_1", "Baseline P@1", Percent, |row| row.baseline_p_at_1.into()),
    ];
}

/// The open-set figures for one size of query. Those from probabilities are `None` if the model has no calibration.
#[derive(Serialize, Deserialize)]
pub struct OpenSetRow {
    /// The games in each query.
    pub query_games: usize,
    /// For "is this the same person?", between a query and a reference.
    pub equal_error_rate: f64,
    /// The same for the baseline.
    pub baseline_equal_error_rate: f64,
    /// With the player among the candidates: how often they are named...
    pub named_rightly: Option<f64>,
    /// ...and how often someone else is. Otherwise the answer is "nobody".
    pub named_wrongly: Option<f64>,
    /// Without them: how often the answer is "nobody".
    pub strangers_refused: Option<f64>,
}

impl Row for OpenSetRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("query_games", "Games", Plain, |row| row.query_games.into()),
        Column::new("equal_error_rate", "EER", Percent, |row| row.equal_error_rate.into()),
        Column::new("baseline_equal_error_rate", "Baseline EER", Percent, |row| {
            row.baseline_equal_error_rate.into()
        }),
        Column::new("named_rightly", "Named rightly", Percent, |row| row.named_rightly.into()),
        Column::new("named_wrongly", "Named wrongly", Percent, |row| row.named_wrongly.into()),
        Column::new("strangers_refused", "Strangers refused", Percent, |row| row.strangers_refused.into()),
    ];
}

/// One bin of a reliability diagram: the answers whose likeliest player got a probability in one tenth of the range.
#[derive(Serialize, Deserialize)]
pub struct ReliabilityRow {
    /// How many they are.
    pub answers: usize,
    /// Their mean probability.
    pub probability: f64,
    /// The share in which that player was the right one. An answer is weighted by the prior probability of its case.
    pub right: f64,
}

impl Row for ReliabilityRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("answers", "Answers", Plain, |row| row.answers.into()),
        Column::new("probability", "Probability", Percent, |row| row.probability.into()),
        Column::new("right", "Right", Percent, |row| row.right.into()),
    ];
}

/// The root mean square error, in rating points, of predicting a rating from a vector. Three fifths of the players are
/// fitted on, one fifth chooses the penalty or the epoch, and these are the errors on the last fifth.
#[derive(Serialize, Deserialize)]
pub struct ProbeRow {
    /// All those with a rating.
    pub players: usize,
    /// Of always answering the mean.
    pub mean_error: f64,
    /// Of least squares.
    pub linear_error: f64,
    /// Of a two-layer MLP.
    pub mlp_error: f64,
}

impl Row for ProbeRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("players", "Players", Plain, |row| row.players.into()),
        Column::new("mean_error", "Always the mean", Decimal, |row| row.mean_error.into()),
        Column::new("linear_error", "Linear probe", Decimal, |row| row.linear_error.into()),
        Column::new("mlp_error", "MLP", Decimal, |row| row.mlp_error.into()),
    ];
}

/// One player on the map.
#[derive(Serialize, Deserialize)]
pub struct MapPoint {
    /// Their name.
    pub player: String,
    /// Along the first two principal axes.
    #[serde(rename = "place")]
    pub coordinates: [f32; 2],
    /// Their mean rating in the games of the evaluation.
    pub rating: Option<f32>,
}
