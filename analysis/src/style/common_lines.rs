//! The opening lines that two players have both played.

use std::cmp::Reverse;

use anyhow::Result;
use chessprint_games::Side;

use crate::{
    notation::{line_text, sans},
    opening_lines::OpeningLines,
};

const MAX_LINES: usize = 3;

/// A line from the starting position that ends with a move of the two players' side.
#[derive(Clone, Debug, PartialEq)]
pub struct CommonLine {
    /// Which both had.
    pub side: Side,
    /// Packed.
    moves: Vec<u16>,
    /// How many of the first player's games began so.
    pub games: usize,
    /// The same for the other player.
    pub other_games: usize,
}

impl CommonLine {
    /// Such as `1.e4 c5 2.Nf3`.
    pub fn text(&self) -> Result<String> {
        Ok(line_text(&sans(bytemuck::cast_slice(&self.moves))?))
    }

    /// A line says more about two players the deeper it is, and the more often both repeat it.
    fn weight(&self) -> usize {
        let own_moves = self.moves.len().div_ceil(2);
        own_moves.pow(2) * self.games.min(self.other_games)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.side == other.side
            && (self.moves.starts_with(&other.moves) || other.moves.starts_with(&self.moves))
    }
}

/// The most telling few, best first. None is the start of another.
pub fn common_lines(first: &OpeningLines, other: &OpeningLines) -> Vec<CommonLine> {
    let mut candidates = Vec::new();
    for side in Side::BOTH {
        add_shared_starts(side, &sorted_lines(first, side), &sorted_lines(other, side), &mut candidates);
    }
    candidates.sort_by_key(|line| Reverse(line.weight()));
    let mut chosen = Vec::<CommonLine>::new();
    for line in candidates {
        if chosen.len() < MAX_LINES && !chosen.iter().any(|earlier| earlier.overlaps(&line)) {
            chosen.push(line);
        }
    }
    chosen
}

fn sorted_lines(lines: &OpeningLines, side: Side) -> Vec<&[u16]> {
    let of_side = lines.newest_first().filter(|line| line.side == side as usize);
    let mut sorted: Vec<_> = of_side.map(|line| line.moves).collect();
    sorted.sort_unstable();
    sorted
}

/// Adds, once each, every start of one of the `first` lines that one of the `other` lines shares.
fn add_shared_starts(side: Side, first: &[&[u16]], other: &[&[u16]], found: &mut Vec<CommonLine>) {
    for (index, line) in first.iter().enumerate() {
        for plies in (side as usize + 1..=line.len()).step_by(2) {
            let start = &line[..plies];
            if first[..index].last().is_some_and(|previous| previous.starts_with(start)) {
                continue;
            }
            let other_games = count_starting_with(other, start);
            if other_games == 0 {
                break;
            }
            found.push(CommonLine {
                side,
                moves: start.into(),
                games: count_starting_with(first, start),
                other_games,
            });
        }
    }
}

fn count_starting_with(sorted: &[&[u16]], start: &[u16]) -> usize {
    let from_start = &sorted[sorted.partition_point(|&line| line < start)..];
    from_start.partition_point(|line| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use chessprint_games::{Game, PackedMove, Replay};

    use super::*;

    fn lines(games: &[(Side, &str)]) -> OpeningLines {
        let mut lines = OpeningLines::default();
        for &(side, text) in games {
            let mut replay = Replay::default();
            let mut moves = Vec::new();
            for word in text.split_whitespace() {
                let played = PackedMove::read(replay.position(), word).unwrap();
                replay.play(played).unwrap();
                moves.push(played);
            }
            let game = Game { moves: &moves, clocks: &[], time_control: None, berserk: [false; 2] };
            lines.extend(&OpeningLines::of(&game, side));
        }
        lines
    }

    fn described(first: &OpeningLines, other: &OpeningLines) -> Vec<String> {
        let describe = |line: CommonLine| {
            format!("{:?} {} {}:{}", line.side, line.text().unwrap(), line.games, line.other_games)
        };
        common_lines(first, other).into_iter().map(describe).collect()
    }

    #[test]
    fn lines_end_with_the_players_own_move_and_none_starts_another() {
        let first = lines(&[
            (Side::White, "d4 d5 Bf4 Nf6 e3 e6 Nf3"),
            (Side::Black, "e4 c6 d4 d5 e5 Bf5"),
            (Side::White, "d4 d5 Bf4 Nf6 e3 c5"),
        ]);
        let other = lines(&[
            (Side::White, "d4 d5 Bf4 Nf6 e3 e6 Nd2"),
            (Side::Black, "e4 c6 d4 d5 e5 c5"),
            (Side::Black, "e4 c6 d4 d5 Nc3 dxe4"),
        ]);
        assert_eq!(
            described(&first, &other),
            ["White 1.d4 d5 2.Bf4 Nf6 3.e3 2:1", "Black 1.e4 c6 2.d4 d5 1:2"]
        );
    }

    #[test]
    fn a_game_that_two_played_against_each_other_is_no_common_line() {
        let game = "e4 e5 Nf3 Nc6";
        assert_eq!(common_lines(&lines(&[(Side::White, game)]), &lines(&[(Side::Black, game)])), []);
    }
}
