//! Why an enrolled player resembles the one in question.

use chessprint_analysis::style;
use chessprint_games::Side;
use chessprint_models::ScoreParts;
use serde::Serialize;
use utoipa::ToSchema;

/// Where a score comes from. `openings`, `play` and `clock` add up to it, and one that speaks against the match is
/// negative.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Why {
    /// From the choice of openings, and from the positions that those lead to.
    pub openings: f32,
    /// From the kinds of move, and from the network, which sees every move and its time.
    pub play: f32,
    /// From the use of the clock.
    pub clock: f32,
    /// Up to three that both have played, the most telling first. Empty if the gallery skips moves.
    pub lines: Vec<CommonLine>,
}

/// An opening line that two players have both played with one colour.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct CommonLine {
    /// Whether they had Black.
    pub black: bool,
    /// Such as `1.e4 c5 2.Nf3`.
    pub moves: String,
    /// How many of the latest 200 games of the player in question began so.
    pub games: usize,
    /// The same for the enrolled player.
    pub enrolled_games: usize,
}

impl Why {
    pub(crate) fn new(reasons: style::Reasons) -> anyhow::Result<Self> {
        let ScoreParts { openings, play, clock } = reasons.score_parts;
        let mut lines = Vec::new();
        for line in reasons.lines {
            lines.push(CommonLine {
                black: line.side == Side::Black,
                moves: line.text()?,
                games: line.games,
                enrolled_games: line.other_games,
            });
        }
        Ok(Self { openings, play, clock, lines })
    }
}
