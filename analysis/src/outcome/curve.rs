//! The forecasts along one game, and the moves that changed them most.

use std::ops::RangeInclusive;

use anyhow::Result;
use chessprint_dataset::pgn::ReplayedGame;
use chessprint_games::{Header, Outcome, PackedMove, Side, Windows};
use chessprint_models::outcome::{CONTEXT_INPUTS, OutcomeInput, OutcomeModel, OutcomeProbabilities};

use crate::notation::sans;

/// A turning point moves White's expected score by at least this much.
const MIN_SWING: f32 = 0.12;
const MAX_TURNING_POINTS: usize = 5;
/// The fewest plies between two turning points.
const MIN_PLIES_APART: usize = 4;

/// The forecasts of one game.
pub struct ForecastCurve {
    /// Who played it.
    pub title: String,
    /// How the game ended, if its record says. No forecast knows it.
    pub result: Option<Outcome>,
    /// In SAN. Empty if only the last position was forecast.
    pub moves: Vec<String>,
    /// By rising ply.
    pub points: Vec<CurvePoint>,
    /// By rising ply.
    pub turning_points: Vec<TurningPoint>,
}

/// One forecast.
#[derive(Clone, Copy)]
pub struct CurvePoint {
    /// How many plies had been played.
    pub ply: usize,
    /// Of a win for White, a draw, and a win for Black.
    pub probabilities: OutcomeProbabilities,
}

/// One of the moves that changed the forecast most.
pub struct TurningPoint {
    /// How many plies had been played after it.
    pub ply: usize,
    /// Such as `21... Rxe4`.
    pub played: String,
}

/// A game whose curve is wanted.
pub struct CurveQuery {
    title: String,
    result: Option<Outcome>,
    moves: Vec<PackedMove>,
    windows: Windows,
    header: Header,
    context: [f32; CONTEXT_INPUTS],
    /// After how many plies it is forecast.
    cuts: RangeInclusive<usize>,
}

impl CurveQuery {
    /// For a forecast after the last move, or with `every_ply` after each. `names` are White's and Black's.
    pub fn new(
        model: &OutcomeModel,
        ReplayedGame { game, outcome }: &ReplayedGame<'_>,
        header: Header,
        names: [&str; 2],
        every_ply: bool,
    ) -> Result<Self> {
        let last = game.moves.len();
        let first = if every_ply { last.min(1) } else { last };
        Ok(Self {
            title: names.join(" - "),
            result: *outcome,
            moves: game.moves.into(),
            windows: Windows::from_plies(game, header)?,
            header,
            context: model.vocabulary.context(&header, names),
            cuts: first..=last,
        })
    }

    /// How many the network must read.
    pub fn positions(&self) -> usize {
        self.moves.len().max(1)
    }

    fn input(&self) -> OutcomeInput<'_> {
        OutcomeInput {
            plies: self.windows.turns(),
            cuts: self.cuts.clone().collect(),
            header: self.header,
            context: self.context,
            noise: None,
        }
    }
}

impl ForecastCurve {
    /// One for each query.
    pub fn of_all(model: &OutcomeModel, queries: &[CurveQuery]) -> Result<Vec<Self>> {
        let inputs: Vec<_> = queries.iter().map(CurveQuery::input).collect();
        let mut forecasts = model.forecast(&inputs)?.into_iter();
        let mut curves = Vec::new();
        for query in queries {
            let own = query.cuts.clone().zip(&mut forecasts);
            let points: Vec<_> = own.map(|(ply, probabilities)| CurvePoint { ply, probabilities }).collect();
            let moves = if *query.cuts.start() <= 1 { sans(&query.moves)? } else { Vec::new() };
            let mut turning_points = Vec::new();
            for ply in turning_plies(&points) {
                turning_points.push(TurningPoint { ply, played: numbered(ply, &moves[ply - 1]) });
            }
            turning_points.sort_by_key(|point| point.ply);
            curves.push(Self {
                title: query.title.clone(),
                result: query.result,
                moves,
                points,
                turning_points,
            });
        }
        Ok(curves)
    }
}

/// The move after which so many plies had been played, such as `21... Rxe4`.
pub(super) fn numbered(ply: usize, san: &str) -> String {
    let dots = if (ply - 1) % 2 == Side::White as usize { "." } else { "..." };
    format!("{}{dots} {san}", ply.div_ceil(2))
}

/// How far one ply moved White's expected score.
struct Swing {
    ply: usize,
    size: f32,
}

/// The plies with the largest swings, largest first.
fn turning_plies(points: &[CurvePoint]) -> Vec<usize> {
    let mut swings: Vec<_> =
        (1..points.len()).map(|index| swing(points, index)).filter(|swing| swing.size >= MIN_SWING).collect();
    swings.sort_by(|a, b| b.size.total_cmp(&a.size));

    let mut chosen = Vec::<usize>::new();
    for Swing { ply, .. } in swings {
        let is_apart = chosen.iter().all(|other| other.abs_diff(ply) >= MIN_PLIES_APART);
        if is_apart && chosen.len() < MAX_TURNING_POINTS {
            chosen.push(ply);
        }
    }
    chosen
}

/// A swing must outlast the reply and not undo the ply before, or every exchange of pieces would be one. So its size
/// is the least of three changes in the same direction.
fn swing(points: &[CurvePoint], index: usize) -> Swing {
    let score = |index: usize| {
        let [white, draw, _] = points[index.min(points.len() - 1)].probabilities;
        white + draw / 2.0
    };
    let changes = [
        score(index) - score(index - 1),
        score(index + 1) - score(index - 1),
        score(index) - score(index.saturating_sub(2)),
    ];
    let rise = changes.into_iter().fold(1.0, f32::min);
    let fall = changes.into_iter().map(|change| -change).fold(1.0, f32::min);
    Swing { ply: points[index].ply, size: rise.max(fall) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swing_that_lasts_is_a_turning_point_and_a_blip_is_not() {
        let wins = [0.5, 0.5, 0.9, 0.6, 0.5, 0.5, 0.5, 0.5, 0.5, 0.1, 0.1, 0.1];
        let points: Vec<_> = (1..)
            .zip(wins)
            .map(|(ply, win)| CurvePoint { ply, probabilities: [win, 0.0, 1.0 - win] })
            .collect();
        assert_eq!(turning_plies(&points), [10]);
    }
}
