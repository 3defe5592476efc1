//! Cheap answers to what a player sees at a glance: what is attacked, and what an exchange would win.

use shakmaty::{Bitboard, Board, Color, Move, Role, Square};

/// In pawns. The king's is such that it takes nothing which is defended.
pub fn worth(role: Role) -> i32 {
    [1, 3, 3, 5, 9, 50][role as usize - 1]
}

/// Every square that a side attacks.
pub fn attacked_by(board: &Board, side: Color) -> Bitboard {
    board.by_color(side).into_iter().fold(Bitboard::EMPTY, |all, from| all | board.attacks_from(from))
}

/// What `side` wins, if anything, when both take on `square` with their least piece for as long as it pays.
/// Pins are ignored.
fn exchange(board: &Board, square: Square, side: Color, prize: i32, occupied: Bitboard) -> i32 {
    let attackers = board.attacks_to(square, side, occupied) & occupied;
    let least =
        Role::ALL.into_iter().find_map(|role| Some((role, (attackers & board.by_role(role)).first()?)));
    least.map_or(0, |(role, from)| {
        (prize - exchange(board, square, !side, worth(role), occupied.without(from))).max(0)
    })
}

/// What the piece on `square` stands to lose.
pub fn peril(board: &Board, square: Square) -> i32 {
    let piece = board.piece_at(square).filter(|piece| piece.role != Role::King);
    piece.map_or(0, |piece| exchange(board, square, !piece.color, worth(piece.role), board.occupied()))
}

/// The pieces of `side` that stand to lose something, and how much.
pub fn perils(board: &Board, side: Color) -> impl Iterator<Item = (Square, i32)> {
    let attacked = board.by_color(side) & attacked_by(board, !side);
    attacked.into_iter().map(|square| (square, peril(board, square))).filter(|&(_, peril)| peril > 0)
}

/// What a move wins or loses on its own square, given the board `after` it.
pub fn gain(played: Move, after: &Board) -> i32 {
    played.capture().map_or(0, worth) + played.promotion().map_or(0, |role| worth(role) - 1)
        - peril(after, played.to())
}

/// How many of the rising `edges` a value has reached, counting from 1. It is 0 for NaN.
pub fn bucket(value: f32, edges: &[f32]) -> usize {
    if value.is_nan() { 0 } else { 1 + edges.partition_point(|&edge| edge <= value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exchanges_are_as_counted_by_hand() {
        let at_d5 = |fen: &str| peril(&fen.parse().unwrap(), Square::D5);
        assert_eq!(at_d5("4k3/8/8/3n4/8/8/3R4/4K3"), 3);
        assert_eq!(at_d5("4k3/8/4p3/3n4/8/8/3R4/4K3"), 0);
        assert_eq!(at_d5("4k3/8/4p3/3n4/2P5/8/8/4K3"), 2);
        // The second rook joins in through the first.
        assert_eq!(at_d5("3rk3/8/8/3n4/8/8/3R4/3RK3"), 3);
    }
}
