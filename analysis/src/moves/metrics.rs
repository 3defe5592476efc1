//! From the score of each predicted move to the rows of a report.

use chessprint_games::{PackedMove, Turn};

use crate::report::{
    Group, Plot, PlotSeries, Point,
    moves::{
        Control, GainRow, LaterGainRow, MovesReport, Phase, PhaseRow, ReferenceRow, Variant, VariantRow,
    },
};

/// Maia's protocol leaves out this many first plies...
const MAIA_PLIES: usize = 10;
/// ...and moves made with less time than this.
const MAIA_SECONDS: f32 = 30.0;
const OPENING_PLIES: usize = 20;
/// An endgame has at most this many pieces and pawns.
const ENDGAME_PIECES: usize = 14;
/// Keeps the perplexity finite.
const MIN_PROBABILITY: f32 = 1e-12;
/// The normal quantile of a 95% interval.
const Z_95: f64 = 1.96;

/// The plot of top-1 covers this many moves of a game...
const PLOTTED_MOVES: u16 = 60;
/// ...with this many to a point...
const MOVES_PER_POINT: u16 = 3;
/// ...and leaves out a point with fewer positions than this.
const MIN_PLOTTED_POSITIONS: usize = 30;

/// A move that is predicted.
pub struct TestMove {
    /// The index of its game in the test set.
    pub game: usize,
    /// Its index in that game.
    pub ply: usize,
    pub turn: Turn,
}

/// What a prediction made of the move that was played.
#[derive(Clone, Copy)]
pub struct MoveScore {
    /// From 0.
    rank: usize,
    probability: f32,
}

impl MoveScore {
    /// `prediction` has the likeliest move first.
    pub fn new(turn: &Turn, prediction: &[(PackedMove, f32)]) -> Self {
        let played = turn.oriented(turn.played);
        for (rank, &(candidate, probability)) in prediction.iter().enumerate() {
            if candidate == played {
                return Self { rank, probability };
            }
        }
        Self { rank: usize::MAX, probability: 0.0 }
    }

    /// 1 if the move is among the first `top`, and otherwise 0.
    fn hit(self, top: usize) -> f64 {
        f64::from(self.rank < top)
    }

    fn cross_entropy(self) -> f64 {
        -f64::from(self.probability.max(MIN_PROBABILITY)).ln()
    }
}

/// A score for each test move, by one way of predicting.
pub struct VariantScores {
    pub variant: Variant,
    pub scores: Vec<MoveScore>,
}

/// A score for each test move, by the whole model with at most so many reference games.
pub struct ReferenceScores {
    pub games: usize,
    pub scores: Vec<MoveScore>,
}

/// One group's test moves, and what each way of predicting made of them.
pub struct GroupScores {
    pub group: Group,
    /// Game by game.
    pub moves: Vec<TestMove>,
    /// [`Variant::Model`] and [`Variant::General`] are always among them.
    pub variants: Vec<VariantScores>,
    pub references: Vec<ReferenceScores>,
}

/// The means are NaN if there are no positions.
struct Metrics {
    positions: usize,
    top_1: f64,
    top_5: f64,
    perplexity: f64,
}

/// A lead in top-1.
struct Gain {
    mean: f64,
    /// Half the width of its 95% interval.
    margin: f64,
}

/// The lead on one move: 1, 0 or -1.
struct MoveLead {
    game: usize,
    lead: f64,
}

fn phase_of(turn: &Turn) -> Phase {
    if turn.ply() < OPENING_PLIES {
        Phase::Opening
    } else if turn.occupied().count() <= ENDGAME_PIECES {
        Phase::Endgame
    } else {
        Phase::Middlegame
    }
}

fn is_in_maia_protocol(turn: &Turn) -> bool {
    let seconds_left = turn.timing.before;
    turn.ply() >= MAIA_PLIES && (seconds_left.is_nan() || seconds_left >= MAIA_SECONDS)
}

impl GroupScores {
    /// Adds this group's rows to each table, and its plot.
    pub fn add_to(&self, report: &mut MovesReport) {
        report.variants.extend(self.variants.iter().map(|variant| self.variant_row(variant)));
        report.gains.push(self.gain_row());
        report.later_gains.extend(self.later_gain_rows());
        for phase in [Phase::Opening, Phase::Middlegame, Phase::Endgame] {
            report.phases.extend(self.variants.iter().map(|variant| self.phase_row(phase, variant)));
        }
        report.references.extend(self.references.iter().map(|reference| self.reference_row(reference)));
        report.plots.push(self.plot());
    }

    fn variant_row(&self, VariantScores { variant, scores }: &VariantScores) -> VariantRow {
        let all = self.metrics(scores, |_| true);
        let maia = self.metrics(scores, is_in_maia_protocol);
        VariantRow {
            group: self.group,
            variant: *variant,
            positions: all.positions,
            top_1: all.top_1,
            top_5: all.top_5,
            perplexity: all.perplexity,
            maia_top_1: maia.top_1,
            maia_top_5: maia.top_5,
            maia_perplexity: maia.perplexity,
        }
    }

    fn gain_row(&self) -> GainRow {
        let control = self.control();
        let Gain { mean, margin } = self.gain(Variant::Model, control.variant(), 0);
        // Without vectors, the model without its repertoire is the general prediction.
        let no_repertoire =
            if self.has(Variant::NoRepertoire) { Variant::NoRepertoire } else { Variant::General };
        GainRow {
            group: self.group,
            control,
            gain: mean,
            margin,
            low: mean - margin,
            high: mean + margin,
            repertoire_share: (mean > 0.0).then(|| self.gain(Variant::Model, no_repertoire, 0).mean / mean),
        }
    }

    fn later_gain_rows(&self) -> Vec<LaterGainRow> {
        let pairs = [
            (Variant::Model, self.control().variant()),
            (Variant::Model, Variant::OtherPlayer),
            (Variant::NoRepertoire, Variant::OtherVectorAlone),
            (Variant::General, Variant::OtherModel),
        ];
        let mut rows = Vec::new();
        for (variant, over) in pairs {
            if self.has(over) {
                let Gain { mean, margin } = self.gain(variant, over, OPENING_PLIES);
                let group = self.group;
                rows.push(LaterGainRow {
                    group,
                    variant,
                    over,
                    gain: mean,
                    low: mean - margin,
                    high: mean + margin,
                });
            }
        }
        rows
    }

    fn phase_row(&self, phase: Phase, VariantScores { variant, scores }: &VariantScores) -> PhaseRow {
        let Metrics { positions, top_1, top_5, perplexity } =
            self.metrics(scores, |turn| phase_of(turn) == phase);
        PhaseRow { group: self.group, phase, variant: *variant, positions, top_1, top_5, perplexity }
    }

    fn reference_row(&self, ReferenceScores { games, scores }: &ReferenceScores) -> ReferenceRow {
        let Metrics { top_1, top_5, perplexity, .. } = self.metrics(scores, |_| true);
        let maia_top_1 = self.metrics(scores, is_in_maia_protocol).top_1;
        ReferenceRow { group: self.group, reference_games: *games, top_1, top_5, perplexity, maia_top_1 }
    }

    fn plot(&self) -> Plot {
        let control = self.control();
        Plot {
            title: format!("Top-1 ({})", self.group.describe()),
            x_label: "move",
            is_x_share: false,
            series: vec![
                PlotSeries { name: "model".into(), points: self.top_1_by_move(Variant::Model) },
                PlotSeries { name: control.describe().into(), points: self.top_1_by_move(control.variant()) },
            ],
        }
    }

    fn top_1_by_move(&self, variant: Variant) -> Vec<Point> {
        let mut points = Vec::new();
        for first in (0..PLOTTED_MOVES).step_by(MOVES_PER_POINT.into()) {
            let numbers = first..first + MOVES_PER_POINT;
            let metrics = self.metrics(self.scores_of(variant), |turn| numbers.contains(&turn.number));
            if metrics.positions >= MIN_PLOTTED_POSITIONS {
                // The middle move, counted from 1.
                points.push(Point { x: f64::from(first + MOVES_PER_POINT / 2 + 1), y: metrics.top_1 });
            }
        }
        points
    }

    /// Over the moves for which `counts` holds.
    fn metrics(&self, scores: &[MoveScore], counts: impl Fn(&Turn) -> bool) -> Metrics {
        let mut counted = Vec::new();
        for (&score, test_move) in scores.iter().zip(&self.moves) {
            if counts(&test_move.turn) {
                counted.push(score);
            }
        }
        let mean = |value: fn(MoveScore) -> f64| {
            counted.iter().copied().map(value).sum::<f64>() / counted.len() as f64
        };
        Metrics {
            positions: counted.len(),
            top_1: mean(|score| score.hit(1)),
            top_5: mean(|score| score.hit(5)),
            perplexity: mean(MoveScore::cross_entropy).exp(),
        }
    }

    /// The lead of one variant over another. A game's moves are not independent, so the standard error is clustered by game.
    fn gain(&self, variant: Variant, over: Variant, first_ply: usize) -> Gain {
        let pairs = self.scores_of(variant).iter().zip(self.scores_of(over));
        let mut leads = Vec::new();
        for (test_move, (own, other)) in self.moves.iter().zip(pairs) {
            if test_move.ply >= first_ply {
                leads.push(MoveLead { game: test_move.game, lead: own.hit(1) - other.hit(1) });
            }
        }
        let count = leads.len() as f64;
        let mean = leads.iter().map(|one| one.lead).sum::<f64>() / count;
        let games = leads.chunk_by(|a, b| a.game == b.game);
        let squared_residuals = games.map(|game| game.iter().map(|one| one.lead - mean).sum::<f64>().powi(2));
        Gain { mean, margin: Z_95 * squared_residuals.sum::<f64>().sqrt() / count }
    }

    fn control(&self) -> Control {
        if self.has(Variant::Base) { Control::Base } else { Control::General }
    }

    fn has(&self, variant: Variant) -> bool {
        !self.scores_of(variant).is_empty()
    }

    /// Empty if that variant was not measured.
    fn scores_of(&self, variant: Variant) -> &[MoveScore] {
        self.variants.iter().find(|one| one.variant == variant).map_or(&[], |one| &one.scores)
    }
}
