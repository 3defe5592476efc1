//! The report on an outcome model. A cut is the ply at which a game's result is forecast.

use serde::Serialize;

use super::{
    confusion::{ConfusionMatrix, MatrixRow},
    parts::EvaluationInfo,
    plot::Plot,
    table::{
        Column, Row, Table,
        Unit::{Decimal, Percent, Plain},
        percent,
    },
    tabular::{KeyFigure, TabularReport},
};

const ACCURACY_NOTE: &str = "The paper's protocol counts every game, those that are over by the cut too, which flatters: a finished game shows how it \
    ended. The baselines are a logistic regression on the ratings, and always naming the commonest result.";
const RELIABILITY_NOTE: &str = "Forecasts are grouped by the chance that they give their likeliest result. The calibration error above is the mean \
    distance from the diagonal.";
const CONFUSION_NOTE: &str =
    "Each row has the games with one result, and how they divide among the forecasts. The diagonal is right.";

/// All the figures of one model on one dataset. In each table the running games come first.
#[derive(Default)]
pub struct OutcomeReport {
    /// The model and the dataset.
    pub info: EvaluationInfo,
    /// For each protocol and cut that has any game.
    pub accuracy: Vec<AccuracyRow>,
    /// For each of those, and each tenth of the range of probabilities.
    pub reliability: Vec<ReliabilityRow>,
    /// For each of those, and each result.
    pub confusion: Vec<ConfusionRow>,
    /// A reliability diagram for each protocol.
    pub(crate) plots: Vec<Plot>,
}

impl OutcomeReport {
    /// The first row that the headline quotes. If no game was running at any cut, the first by the paper's protocol.
    pub fn headline_row(&self) -> Option<&AccuracyRow> {
        self.accuracy.first()
    }

    /// The accuracy by one protocol, at the first cut where it counts any game.
    pub fn accuracy_by(&self, protocol: Protocol) -> Option<f64> {
        self.accuracy.iter().find(|row| row.protocol == protocol).map(|row| row.accuracy)
    }

    pub(super) fn tabular(&self) -> TabularReport {
        let accuracy = Table::new("accuracy", &self.accuracy).with_title("Results forecast");
        let reliability = Table::new("reliability", &self.reliability).with_title("Are the chances honest?");
        let confusion = Table::new("confusion", &self.confusion).with_title("What is mistaken for what");
        TabularReport {
            title: "Forecasting outcomes",
            info: self.info.clone(),
            headline: self.headline(),
            key_figures: self.accuracy.iter().map(AccuracyRow::key_figure).collect(),
            tables: vec![
                Table { note: ACCURACY_NOTE, ..accuracy },
                Table { note: RELIABILITY_NOTE, is_detail: true, plots: self.plots.clone(), ..reliability },
                Table { note: CONFUSION_NOTE, is_detail: true, matrices: self.matrices(), ..confusion },
            ],
        }
    }

    /// One for each protocol and cut.
    fn matrices(&self) -> Vec<ConfusionMatrix> {
        let mut matrices = Vec::new();
        for rows in self.confusion.chunk_by(|a, b| a.protocol == b.protocol && a.plies == b.plies) {
            matrices.push(ConfusionMatrix {
                title: format!("At ply {}, {}", rows[0].plies, rows[0].protocol.describe()),
                rows: rows.iter().map(ConfusionRow::matrix_row).collect(),
            });
        }
        matrices
    }

    fn headline(&self) -> String {
        let mut cuts = Vec::new();
        for row in self.accuracy.iter().filter(|row| row.protocol == Protocol::Running) {
            cuts.push(format!(
                "{} at ply {} (ratings alone {})",
                percent(row.accuracy),
                row.plies,
                percent(row.ratings_accuracy)
            ));
        }
        if cuts.is_empty() {
            return "No game was still running at the cut.".into();
        }
        format!("Of games that are still running, the forecast gets right {}.", cuts.join(", "))
    }
}

/// Which games count at a cut.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// Only those that are not over yet.
    Running,
    /// All of them, as in Dreżewski and Wątor (2021).
    Paper,
}

impl Protocol {
    /// As in JSON.
    fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paper => "paper",
        }
    }

    /// The games that count, in words.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Running => "still running",
            Self::Paper => "all, as in the paper",
        }
    }
}

/// How a game ended. As a number it is the index of its probability in a forecast.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ResultClass {
    /// White won.
    White,
    /// It was drawn.
    Draw,
    /// Black won.
    Black,
}

impl ResultClass {
    fn describe(self) -> &'static str {
        match self {
            Self::White => "1-0",
            Self::Draw => "draw",
            Self::Black => "0-1",
        }
    }
}

/// How the model and the baselines did at one cut.
#[derive(Serialize)]
pub struct AccuracyRow {
    /// Which games count.
    pub protocol: Protocol,
    /// The cut.
    pub plies: usize,
    /// How many games count.
    pub games: usize,
    /// The share whose result the model found likeliest.
    pub accuracy: f64,
    /// The model's mean cross-entropy, in nats.
    pub log_loss: f64,
    /// Its expected calibration error, over ten bins.
    pub calibration_error: f64,
    /// The accuracy of a logistic regression on the ratings.
    pub ratings_accuracy: f64,
    /// That regression's log loss.
    pub ratings_log_loss: f64,
    /// The accuracy of always naming the commonest result.
    pub majority_accuracy: f64,
}

impl AccuracyRow {
    fn key_figure(&self) -> KeyFigure {
        KeyFigure {
            name: format!("right at ply {} ({})", self.plies, self.protocol.name()),
            share: self.accuracy,
        }
    }
}

impl Row for AccuracyRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("protocol", "Games", Plain, |row| row.protocol.describe().into()),
        Column::new("plies", "Ply", Plain, |row| row.plies.into()),
        Column::new("games", "Count", Plain, |row| row.games.into()),
        Column::new("accuracy", "Right", Percent, |row| row.accuracy.into()),
        Column::new("log_loss", "Log loss", Decimal, |row| row.log_loss.into()),
        Column::new("calibration_error", "Calibration error", Decimal, |row| row.calibration_error.into()),
        Column::new("ratings_accuracy", "By ratings", Percent, |row| row.ratings_accuracy.into()),
        Column::new("ratings_log_loss", "Log loss", Decimal, |row| row.ratings_log_loss.into()),
        Column::new("majority_accuracy", "By majority", Percent, |row| row.majority_accuracy.into()),
    ];
}

/// One bin of a reliability diagram: the forecasts whose likeliest result got a probability in one tenth of the range.
#[derive(Serialize)]
pub struct ReliabilityRow {
    /// Which games count.
    pub protocol: Protocol,
    /// The cut.
    pub plies: usize,
    /// How many are in the bin.
    pub games: usize,
    /// Their mean probability.
    #[serde(rename = "chance")]
    pub probability: f64,
    /// The share in which that result came about.
    pub right: f64,
}

impl Row for ReliabilityRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("protocol", "Games", Plain, |row| row.protocol.describe().into()),
        Column::new("plies", "Ply", Plain, |row| row.plies.into()),
        Column::new("games", "Count", Plain, |row| row.games.into()),
        Column::new("chance", "Chance", Percent, |row| row.probability.into()),
        Column::new("right", "Right", Percent, |row| row.right.into()),
    ];
}

/// One row of a confusion matrix.
#[derive(Serialize)]
pub struct ConfusionRow {
    /// Which games count.
    pub protocol: Protocol,
    /// The cut.
    pub plies: usize,
    /// How the row's games ended.
    pub result: ResultClass,
    /// How many were forecast to be won by White.
    pub white: usize,
    /// How many to be drawn.
    pub draw: usize,
    /// How many to be won by Black.
    pub black: usize,
}

impl ConfusionRow {
    fn matrix_row(&self) -> MatrixRow {
        MatrixRow { class: self.result.describe(), counts: vec![self.white, self.draw, self.black] }
    }
}

impl Row for ConfusionRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("protocol", "Games", Plain, |row| row.protocol.describe().into()),
        Column::new("plies", "Ply", Plain, |row| row.plies.into()),
        Column::new("result", "Result", Plain, |row| row.result.describe().into()),
        Column::new("white", "White", Plain, |row| row.white.into()),
        Column::new("draw", "Draw", Plain, |row| row.draw.into()),
        Column::new("black", "Black", Plain, |row| row.black.into()),
    ];
}
