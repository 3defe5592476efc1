//! The report on a move model. Top-k is the share of positions in which the move played is among the first k
//! predicted. A figure over no positions is NaN.

use serde::Serialize;

use super::{
    parts::{EvaluationInfo, Group},
    plot::Plot,
    portrait::Portrait,
    table::{
        Column, Row, Table,
        Unit::{Decimal, Percent, Plain},
        percent,
    },
    tabular::{KeyFigure, TabularReport},
};

const VARIANTS_NOTE: &str = "Each player's latest games are predicted from their earlier ones. \
    A known player's earlier games were trained on, and no move of a held-out player was. \
    Perplexity is the number of equally likely moves that would leave as much doubt, so less is better. \
    \"From ply 10\" is Maia's protocol, which also leaves out moves made with under 30 seconds left. The general prediction \
    has no vector and no repertoire, and another player's has both of someone else's.";
const GAINS_NOTE: &str = "The lead in top-1 over the base, or without one over the general prediction, with its 95% interval. The repertoire's \
    share is what is lost without it, and passes 100% if the rest does worse than that.";
const LATER_GAINS_NOTE: &str = "The lead in top-1 from ply 20 on, with its 95% interval. A lead over another player's vector, \
    or over a model that was tuned on another, is what the player's own tells of their play.";
const PHASES_NOTE: &str =
    "The opening is the first 20 plies, and an endgame has at most 14 pieces and pawns.";
const REFERENCES_NOTE: &str =
    "A player's vector and repertoire come from at most so many of their games, the latest.";

/// All the figures of one model on one dataset. In each table the group to quote comes first.
#[derive(Default)]
pub struct MovesReport {
    /// The model and the dataset.
    pub info: EvaluationInfo,
    /// For each group and way of predicting.
    pub variants: Vec<VariantRow>,
    /// For each group.
    pub gains: Vec<GainRow>,
    /// For each group, and each pair of ways of predicting that is worth comparing after the opening.
    pub later_gains: Vec<LaterGainRow>,
    /// For each group, phase of the game and way of predicting.
    pub phases: Vec<PhaseRow>,
    /// For each group and number of reference games.
    pub references: Vec<ReferenceRow>,
    /// For each group, top-1 by the number of the move.
    pub(crate) plots: Vec<Plot>,
    /// For the page, if the model was tuned on one person.
    pub portrait: Option<Box<Portrait>>,
}

impl MovesReport {
    /// The row that the headline quotes: the whole model's, for the group to quote.
    pub fn headline_row(&self) -> Option<&VariantRow> {
        self.first_row_of(Variant::Model)
    }

    fn first_row_of(&self, variant: Variant) -> Option<&VariantRow> {
        self.variants.iter().find(|row| row.variant == variant)
    }

    pub(super) fn tabular(&self) -> TabularReport {
        let variants = Table::new("variants", &self.variants).with_title("Moves matched");
        let gains = Table::new("gains", &self.gains).with_title("Where the gain comes from");
        let later_gains = Table::new("later_gains", &self.later_gains).with_title("After the opening");
        let phases = Table::new("phases", &self.phases).with_title("By phase of the game");
        let references =
            Table::new("references", &self.references).with_title("By number of reference games");
        TabularReport {
            title: "Predicting moves",
            info: self.info.clone(),
            headline: self.headline().unwrap_or_default(),
            key_figures: self.key_figures(),
            tables: vec![
                Table { note: VARIANTS_NOTE, ..variants },
                Table { note: GAINS_NOTE, ..gains },
                Table { note: LATER_GAINS_NOTE, ..later_gains },
                Table { note: PHASES_NOTE, is_detail: true, plots: self.plots.clone(), ..phases },
                Table { note: REFERENCES_NOTE, ..references },
            ],
        }
    }

    fn headline(&self) -> Option<String> {
        let model = self.headline_row()?;
        let gain = self.gains.first()?;
        let control = self.first_row_of(gain.control.variant())?;
        Some(format!(
            "The first choice is the move played in {} of {} positions that were not trained on. For {} it is {}, \
             so the gain is {:.1} points, give or take {:.1}.",
            percent(model.top_1),
            model.positions,
            gain.control.describe(),
            percent(control.top_1),
            100.0 * gain.gain,
            100.0 * gain.margin
        ))
    }

    fn key_figures(&self) -> Vec<KeyFigure> {
        let Some(row) = self.headline_row() else { return Vec::new() };
        let group = row.group.describe();
        let mut figures = vec![
            KeyFigure { name: format!("top-1 ({group})"), share: row.top_1 },
            KeyFigure { name: format!("top-5 ({group})"), share: row.top_5 },
            KeyFigure { name: format!("top-1 ({group}), Maia's protocol"), share: row.maia_top_1 },
        ];
        figures.retain(|figure| figure.share.is_finite());
        figures
    }
}

/// A group in words. "Trained on" would suggest that the games which are predicted were.
fn players(group: Group) -> &'static str {
    if group == Group::Seen { "known" } else { group.describe() }
}

/// A way of predicting: the whole model, or an ablation of it.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// With the player's vector and repertoire.
    Model,
    /// With neither.
    General,
    /// With the player's vector alone.
    NoRepertoire,
    /// With the player's repertoire alone.
    NoVector,
    /// With another player's vector and repertoire.
    OtherPlayer,
    /// With another player's vector alone.
    OtherVectorAlone,
    /// The network that training started from.
    Base,
    /// The general prediction of the run that `--against` names.
    OtherModel,
}

impl Variant {
    fn describe(self) -> &'static str {
        match self {
            Self::Model => "personal",
            Self::General => "general",
            Self::NoRepertoire => "their vector alone",
            Self::NoVector => "their repertoire alone",
            Self::OtherPlayer => "another player's",
            Self::OtherVectorAlone => "another's vector alone",
            Self::Base => "the base's",
            Self::OtherModel => "the other run's",
        }
    }
}

/// What the model's gain is measured against.
#[derive(Clone, Copy)]
pub enum Control {
    /// The network that training started from.
    Base,
    /// If there was none, the model without any player.
    General,
}

impl Control {
    pub(crate) fn variant(self) -> Variant {
        match self {
            Self::Base => Variant::Base,
            Self::General => Variant::General,
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Base => "the base",
            Self::General => "the general prediction",
        }
    }
}

/// A phase of the game.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The first 20 plies.
    Opening,
    /// Between the two.
    Middlegame,
    /// After the opening, with at most 14 pieces and pawns.
    Endgame,
}

impl Phase {
    fn describe(self) -> &'static str {
        match self {
            Self::Opening => "opening",
            Self::Middlegame => "middlegame",
            Self::Endgame => "endgame",
        }
    }
}

/// How one way of predicting did on one group.
#[derive(Serialize)]
pub struct VariantRow {
    /// Whose moves.
    pub group: Group,
    /// How they were predicted.
    pub variant: Variant,
    /// How many they are.
    pub positions: usize,
    /// Top-1 accuracy.
    pub top_1: f64,
    /// Top-5 accuracy.
    pub top_5: f64,
    /// The exponential of the mean cross-entropy.
    pub perplexity: f64,
    /// Top-1 by Maia's protocol: from ply 10, and with at least 30 seconds left.
    pub maia_top_1: f64,
    /// Top-5 by that protocol.
    pub maia_top_5: f64,
    /// Perplexity by that protocol.
    pub maia_perplexity: f64,
}

impl Row for VariantRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("group", "Players", Plain, |row| players(row.group).into()),
        Column::new("variant", "Prediction", Plain, |row| row.variant.describe().into()),
        Column::new("positions", "Positions", Plain, |row| row.positions.into()),
        Column::new("top_1", "Top-1", Percent, |row| row.top_1.into()),
        Column::new("top_5", "Top-5", Percent, |row| row.top_5.into()),
        Column::new("perplexity", "Perplexity", Decimal, |row| row.perplexity.into()),
        Column::new("maia_top_1", "From ply 10: top-1", Percent, |row| row.maia_top_1.into()),
        Column::new("maia_top_5", "Top-5", Percent, |row| row.maia_top_5.into()),
        Column::new("maia_perplexity", "Perplexity", Decimal, |row| row.maia_perplexity.into()),
    ];
}

/// The whole model's lead in top-1 on one group.
#[derive(Serialize)]
pub struct GainRow {
    /// Whose moves.
    pub group: Group,
    /// What the lead is over.
    #[serde(skip)]
    pub control: Control,
    /// The lead.
    pub gain: f64,
    /// Half the width of its 95% interval.
    #[serde(skip)]
    pub margin: f64,
    /// That interval's lower bound.
    pub low: f64,
    /// Its upper bound.
    pub high: f64,
    /// The share of the lead that is lost without the repertoire. `None` if there is no lead.
    pub repertoire_share: Option<f64>,
}

impl Row for GainRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("group", "Players", Plain, |row| players(row.group).into()),
        Column::new("gain", "Gain", Percent, |row| row.gain.into()),
        Column::new("low", "95% interval: from", Percent, |row| row.low.into()),
        Column::new("high", "to", Percent, |row| row.high.into()),
        Column::new("repertoire_share", "The repertoire's share", Percent, |row| row.repertoire_share.into()),
    ];
}

/// The lead in top-1 of one way of predicting over another, from ply 20 on.
#[derive(Serialize)]
pub struct LaterGainRow {
    /// Whose moves.
    pub group: Group,
    /// What leads.
    pub variant: Variant,
    /// What the lead is over.
    pub over: Variant,
    /// The lead.
    pub gain: f64,
    /// The lower bound of its 95% interval.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

impl Row for LaterGainRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("group", "Players", Plain, |row| players(row.group).into()),
        Column::new("variant", "Prediction", Plain, |row| row.variant.describe().into()),
        Column::new("over", "Over", Plain, |row| row.over.describe().into()),
        Column::new("gain", "Gain", Percent, |row| row.gain.into()),
        Column::new("low", "95% interval: from", Percent, |row| row.low.into()),
        Column::new("high", "to", Percent, |row| row.high.into()),
    ];
}

/// How one way of predicting did on one group in one phase.
#[derive(Serialize)]
pub struct PhaseRow {
    /// Whose moves.
    pub group: Group,
    /// When they were played.
    pub phase: Phase,
    /// How they were predicted.
    pub variant: Variant,
    /// How many they are.
    pub positions: usize,
    /// Top-1 accuracy.
    pub top_1: f64,
    /// Top-5 accuracy.
    pub top_5: f64,
    /// The exponential of the mean cross-entropy.
    pub perplexity: f64,
}

impl Row for PhaseRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("group", "Players", Plain, |row| players(row.group).into()),
        Column::new("phase", "Phase", Plain, |row| row.phase.describe().into()),
        Column::new("variant", "Prediction", Plain, |row| row.variant.describe().into()),
        Column::new("positions", "Positions", Plain, |row| row.positions.into()),
        Column::new("top_1", "Top-1", Percent, |row| row.top_1.into()),
        Column::new("top_5", "Top-5", Percent, |row| row.top_5.into()),
        Column::new("perplexity", "Perplexity", Decimal, |row| row.perplexity.into()),
    ];
}

/// How the whole model did on one group when it knew only some of each player's games.
#[derive(Serialize)]
pub struct ReferenceRow {
    /// Whose moves.
    pub group: Group,
    /// The most games behind a vector and a repertoire.
    pub reference_games: usize,
    /// Top-1 accuracy.
    pub top_1: f64,
    /// Top-5 accuracy.
    pub top_5: f64,
    /// The exponential of the mean cross-entropy.
    pub perplexity: f64,
    /// Top-1 by Maia's protocol.
    pub maia_top_1: f64,
}

impl Row for ReferenceRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("group", "Players", Plain, |row| players(row.group).into()),
        Column::new("reference_games", "Games, at most", Plain, |row| row.reference_games.into()),
        Column::new("top_1", "Top-1", Percent, |row| row.top_1.into()),
        Column::new("top_5", "Top-5", Percent, |row| row.top_5.into()),
        Column::new("perplexity", "Perplexity", Decimal, |row| row.perplexity.into()),
        Column::new("maia_top_1", "From ply 10: top-1", Percent, |row| row.maia_top_1.into()),
    ];
}
