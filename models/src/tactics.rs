//! Cheap answers to what a player sees at a glance: what is attacked, and what an exchange would win.

use shakmaty::{Bitboard, Board, Chess, Color, Move, Position, Role, Square};

/// The most plies of captures that are played out.
const DEPTH: u32 = 6;
/// In pawns, like all else here.
const MATE: i32 = 30;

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

/// What `side` has more than the other.
pub fn balance(board: &Board, side: Color) -> i32 {
    let count = |side, role| board.by_piece(Role::of(role, side)).count() as i32;
    Role::ALL.into_iter().map(|role| worth(role) * (count(side, role) - count(!side, role))).sum()
}

/// Plays out the captures that pay. Returns the balance for the side to move, and the position that is reached.
pub fn quiesce(position: &Chess) -> (i32, Chess) {
    search(position, [-MATE, MATE], DEPTH)
}

fn search(position: &Chess, [mut alpha, beta]: [i32; 2], depth: u32) -> (i32, Chess) {
    let (standing, is_forced) =
        (balance(position.board(), position.turn()), position.is_check() && depth > 0);
    let mut best = (if is_forced { -MATE } else { standing }, position.clone());
    if depth == 0 || best.0 >= beta {
        return best;
    }
    let mut moves = if is_forced { position.legal_moves() } else { position.capture_moves() };
    if !is_forced {
        moves.extend(position.promotion_moves().into_iter().filter(|played| !played.is_capture()));
    }
    moves.sort_by_key(|played| worth(played.role()) - 16 * played.capture().map_or(0, worth));
    for played in moves {
        let mut after = position.clone();
        after.play_unchecked(played);
        alpha = alpha.max(best.0);
        if alpha >= beta
            || !is_forced
                && (played.promotion().is_some_and(|role| role != Role::Queen)
                    || gain(played, after.board()) < 0)
        {
            continue;
        }
        let (score, reached) = search(&after, [-beta, -alpha], depth - 1);
        if -score > best.0 {
            best = (-score, reached);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captures_that_pay_are_played_out() {
        let after = |fen| quiesce(chessprint_games::Replay::from_fen(fen).unwrap().position()).0;
        assert_eq!(after("4k3/8/4p3/3n4/2P5/8/8/4K3 w - - 0 1"), -1);
        assert_eq!(after("4k3/8/4p3/3n4/8/8/3R4/4K3 w - - 0 1"), 1);
    }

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
