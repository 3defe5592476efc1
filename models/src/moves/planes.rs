//! The move networks' input planes, all seen from the mover's side, so that White is always the mover.
//!
//! | Planes | `lc0` | `thesis` | `compact` |
//! |---|---|---|---|
//! | A position: each side's six kinds of piece, and whether it is a repetition | 8 x 13, newest first | 13 | 13 |
//! | Four castling rights, Black to move, the halfmove clock, zeros, ones | 8 | 8 | 8 |
//! | The last two moves, attacks, hanging pieces and legal moves | | | 11 |
//!
//! `maia3` has only the pieces: 8 x 12, oldest first, and each position as its own mover saw it.

use chessprint_config::MovesNetwork;
use chessprint_games::{PackedMove, Replay, Timing, Turn, planes::Plane, policy};
use shakmaty::{Bitboard, Chess, Color, Move, Position, Role, attacks};

use crate::tactics::{attacked_by, hanging_pieces};

const POSITION_PLANES: usize = 13;
const PIECE_PLANES: usize = 12;
const STATE_PLANES: usize = 8;
const TACTICAL_PLANES: usize = 11;
/// The bits of [`Turn::castling`].
const CASTLING_RIGHTS: u8 = 4;

/// How a network's planes differ from the others'.
struct Layout {
    /// The current position and those before it.
    positions: usize,
    halfmove_clock_divisor: f32,
    has_tactical_planes: bool,
}

impl Layout {
    /// `None` for Maia-3, whose planes are of another kind.
    fn of(network: MovesNetwork) -> Option<Self> {
        Some(match network {
            MovesNetwork::Lc0 => {
                Self { positions: Turn::HISTORY, halfmove_clock_divisor: 1.0, has_tactical_planes: false }
            }
            MovesNetwork::Thesis => {
                Self { positions: 1, halfmove_clock_divisor: 20.0, has_tactical_planes: false }
            }
            MovesNetwork::Compact => {
                Self { positions: 1, halfmove_clock_divisor: 20.0, has_tactical_planes: true }
            }
            MovesNetwork::Maia3 => return None,
        })
    }
}

/// How many planes a network reads.
pub fn plane_count(network: MovesNetwork) -> usize {
    let Some(layout) = Layout::of(network) else { return PIECE_PLANES * Turn::HISTORY };
    let tactical = if layout.has_tactical_planes { TACTICAL_PLANES } else { 0 };
    POSITION_PLANES * layout.positions + STATE_PLANES + tactical
}

/// The planes of `turn`, which is the last of `plies` and has this `position` and these `legal_moves`.
pub fn encode(
    network: MovesNetwork,
    plies: &[Turn],
    turn: &Turn,
    position: &Chess,
    legal_moves: &[Move],
) -> Vec<Plane> {
    let Some(layout) = Layout::of(network) else { return maia3_planes(plies, turn) };
    let mut planes = Vec::with_capacity(plane_count(network));
    // Before a game's start the planes are zero. Before a position that was set up, lc0 repeats that position.
    let padding = plies.first().filter(|first| !is_start_of_game(first));
    let mut newest_first = plies.iter().rev();
    for _ in 0..layout.positions {
        match newest_first.next().or(padding) {
            Some(earlier) => push_position(&mut planes, earlier, turn),
            None => planes.extend([constant(0.0); POSITION_PLANES]),
        }
    }
    push_state(&mut planes, turn, layout.halfmove_clock_divisor);
    if layout.has_tactical_planes {
        push_tactics(&mut planes, turn, position, legal_moves);
    }
    planes
}

/// A short history is padded with its earliest position.
fn maia3_planes(plies: &[Turn], turn: &Turn) -> Vec<Plane> {
    let mut planes = Vec::with_capacity(plane_count(MovesNetwork::Maia3));
    for plies_ago in (0..Turn::HISTORY).rev() {
        let earlier = plies.get(plies.len().saturating_sub(plies_ago + 1)).unwrap_or(turn);
        for colour in [Color::White, Color::Black] {
            planes.extend(Role::ALL.map(|role| ones_on(earlier.pieces(colour, role))));
        }
    }
    planes
}

fn is_start_of_game(turn: &Turn) -> bool {
    turn.ply() == 0 && turn.position() == Replay::default().turn(PackedMove::NONE, Timing::ABSENT).position()
}

/// The [`POSITION_PLANES`] of `earlier`, as the mover of `current` sees them.
fn push_position(planes: &mut Vec<Plane>, earlier: &Turn, current: &Turn) {
    let is_opponents_turn = earlier.side() != current.side();
    for colour in [Color::White, Color::Black] {
        for role in Role::ALL {
            let squares = if is_opponents_turn {
                earlier.pieces(!colour, role).flip_vertical()
            } else {
                earlier.pieces(colour, role)
            };
            planes.push(ones_on(squares));
        }
    }
    planes.push(constant(earlier.repeated_before.into()));
}

/// The [`STATE_PLANES`].
fn push_state(planes: &mut Vec<Plane>, turn: &Turn, halfmove_clock_divisor: f32) {
    for right in 0..CASTLING_RIGHTS {
        planes.push(constant((turn.castling >> right & 1).into()));
    }
    planes.push(constant(turn.black.into()));
    planes.push(constant(f32::from(turn.halfmove_clock) / halfmove_clock_divisor));
    planes.push(constant(0.0));
    planes.push(constant(1.0));
}

/// The [`TACTICAL_PLANES`].
fn push_tactics(planes: &mut Vec<Plane>, turn: &Turn, position: &Chess, legal_moves: &[Move]) {
    for last_move in [turn.previous, turn.own_previous] {
        for square in [last_move.from(), last_move.to()] {
            let squares = if last_move == PackedMove::NONE { Bitboard::EMPTY } else { square.into() };
            planes.push(ones_on(squares));
        }
    }
    let board = position.board();
    for side in Color::ALL {
        planes.push(ones_on(attacked_by(board, side)));
        planes.push(ones_on(hanging_pieces(board, side).map(|piece| piece.square).collect()));
    }
    let mut opponent_pawn_attacks = Bitboard::EMPTY;
    for pawn in turn.pieces(Color::Black, Role::Pawn) {
        opponent_pawn_attacks |= attacks::pawn_attacks(Color::Black, pawn);
    }
    planes.push(ones_on(opponent_pawn_attacks));
    planes.push(ones_on(legal_moves.iter().copied().map(policy::origin).collect()));
    planes.push(ones_on(legal_moves.iter().copied().map(Move::to).collect()));
}

fn ones_on(squares: Bitboard) -> Plane {
    Plane { squares: squares.into(), value: 1.0 }
}

fn constant(value: f32) -> Plane {
    Plane { squares: u64::MAX, value }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use shakmaty::Square;

    use super::*;
    use crate::testing::{plies, turn_from_fen};

    /// Recorded with python-chess by tests/lc0_planes.py.
    const RECORDED: &str = include_str!("../../tests/lc0_planes.json");

    #[derive(Deserialize)]
    struct RecordedCase {
        name: String,
        moves: String,
        /// Each plane's squares and value.
        planes: Vec<(u64, f32)>,
    }

    fn encode_last(network: MovesNetwork, plies: &[Turn]) -> Vec<Plane> {
        let turn = plies.last().unwrap();
        let position = turn.to_chess().unwrap();
        encode(network, plies, turn, &position, &position.legal_moves())
    }

    /// The value on each square, since an empty plane can be written in several ways.
    fn expanded(plane: Plane) -> [f32; 64] {
        Square::ALL.map(|square| if Bitboard(plane.squares).contains(square) { plane.value } else { 0.0 })
    }

    fn ones_at(squares: &[Square]) -> Plane {
        ones_on(squares.iter().copied().collect())
    }

    #[test]
    fn lc0_planes_match_those_recorded_with_python_chess() {
        let cases: Vec<RecordedCase> = serde_json::from_str(RECORDED).unwrap();
        assert!(!cases.is_empty());
        for case in cases {
            assert_eq!(case.planes.len(), 112, "{}", case.name);
            let game = plies(&case.moves);
            // Callers pass either the whole game or only its last plies.
            for plies in [&game[..], Turn::history(&game, game.len() - 1)] {
                let found = encode_last(MovesNetwork::Lc0, plies);
                assert_eq!(found.len(), 112, "{}", case.name);
                for (index, &(squares, value)) in case.planes.iter().enumerate() {
                    let expected = Plane { squares, value };
                    assert_eq!(expanded(found[index]), expanded(expected), "{}: plane {index}", case.name);
                }
            }
        }
    }

    #[test]
    fn a_position_that_was_set_up_fills_lc0s_history() {
        let planes = encode_last(MovesNetwork::Lc0, &[turn_from_fen("4k3/8/8/8/8/8/4P3/4K3 w - - 0 1")]);
        assert_eq!(planes[0], ones_at(&[Square::E2]));
        for earlier in planes.chunks(POSITION_PLANES).take(Turn::HISTORY) {
            assert_eq!(earlier, &planes[..POSITION_PLANES]);
        }
    }

    #[test]
    fn the_tactical_planes_show_the_last_moves_and_what_hangs() {
        // Black is to move, so ranks are mirrored. The knight on f3 attacks the undefended pawn on e5.
        let planes = encode_last(MovesNetwork::Compact, &plies("e4 e5 Nf3"));
        assert_eq!(planes.len(), plane_count(MovesNetwork::Compact));
        let tactical = &planes[POSITION_PLANES + STATE_PLANES..];
        assert_eq!(tactical[0], ones_at(&[Square::G8]), "the origin of the opponent's move");
        assert_eq!(tactical[1], ones_at(&[Square::F6]), "its target");
        assert_eq!(tactical[2], ones_at(&[Square::E2]), "the origin of the mover's last move");
        assert_eq!(tactical[3], ones_at(&[Square::E4]), "its target");
        assert_eq!(tactical[5], ones_at(&[Square::E4]), "the mover's hanging pieces");
        assert_eq!(tactical[7], ones_at(&[]), "the opponent's hanging pieces");
    }
}
