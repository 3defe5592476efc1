use anyhow::Result;
use chessprint_games::{Game, Header, Replay, Side, Windows};
use chessprint_models::outcome::{OutcomeInput, OutcomeModel, OutcomeProbabilities};

/// A turning point moves White's expected score by at least this much.
const TURN: f32 = 0.12;
/// The most that are marked, and the fewest plies between two.
const TURNING_POINTS: usize = 5;
const APART: usize = 4;

/// The forecasts of one game.
pub struct Curve {
    /// Who played it.
    pub title: String,
    /// Each with the number of plies played.
    pub points: Vec<(usize, OutcomeProbabilities)>,
    /// The plies after which the forecast moved most, each with its move, such as `21... Rxe4`.
    pub turning_points: Vec<(usize, String)>,
}

impl Curve {
    /// After the last move, or with `every_ply` after each.
    pub fn of(
        model: &OutcomeModel,
        game: &Game<'_>,
        header: Header,
        names: [&str; 2],
        every_ply: bool,
    ) -> Result<Self> {
        let (windows, last) = (Windows::of_plies(game, header)?, game.moves.len());
        let cuts = (if every_ply { last.min(1) } else { last }..=last).collect();
        let case = OutcomeInput {
            plies: windows.turns(),
            cuts,
            header,
            context: model.vocabulary.context(&header, names),
            noise: None,
        };
        let points: Vec<_> =
            case.cuts.iter().copied().zip(model.forecast(std::slice::from_ref(&case))?).collect();
        let (turns, mut replay, mut turning_points) =
            (turning_points(&points), Replay::default(), Vec::new());
        for (ply, &played) in game.moves.iter().enumerate().take(turns.iter().copied().max().unwrap_or(0)) {
            if turns.contains(&(ply + 1)) {
                let dots = if ply % 2 == Side::White as usize { "." } else { "..." };
                turning_points.push((
                    ply + 1,
                    format!("{}{dots} {}", ply / 2 + 1, played.san(replay.position()).unwrap_or_default()),
                ));
            }
            replay.play(played)?;
        }
        Ok(Self { title: names.join(" - "), points, turning_points })
    }
}

/// A swing must outlast the reply and not undo the ply before, or every exchange of pieces would be one.
fn turning_points(points: &[(usize, OutcomeProbabilities)]) -> Vec<usize> {
    let score =
        |at: usize| points[at.min(points.len() - 1)].1[0] + points[at.min(points.len() - 1)].1[1] / 2.0;
    let swing = |at: usize| {
        let changes = [
            score(at) - score(at - 1),
            score(at + 1) - score(at - 1),
            score(at) - score(at.saturating_sub(2)),
        ];
        let least = |sign: f32| changes.iter().fold(1.0, |least, change| (sign * change).min(least));
        (points[at].0, least(1.0).max(least(-1.0)))
    };
    let (mut swings, mut chosen) = (
        (1..points.len()).map(swing).filter(|swing| swing.1 >= TURN).collect::<Vec<_>>(),
        Vec::<usize>::new(),
    );
    swings.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (ply, _) in swings {
        if chosen.len() < TURNING_POINTS && chosen.iter().all(|other| other.abs_diff(ply) >= APART) {
            chosen.push(ply);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_swing_that_lasts_is_a_turning_point_and_a_blip_is_not() {
        let wins = [0.5, 0.5, 0.9, 0.6, 0.5, 0.5, 0.5, 0.5, 0.5, 0.1, 0.1, 0.1];
        let points: Vec<_> = (1..).zip(wins.map(|win| [win, 0.0, 1.0 - win])).collect();
        assert_eq!(super::turning_points(&points), [10]);
    }
}
