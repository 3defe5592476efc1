//! Cheap tactics: attacked squares, static exchange evaluation and a quiescence search. All values are in pawns.

use shakmaty::{Bitboard, Board, Chess, Color, Move, MoveList, Position, Role, Square};

/// The most plies that the quiescence search plays.
const MAX_DEPTH: u32 = 6;
/// The same after a reply, of which there are many to search.
const DEPTH_AFTER_REPLY: u32 = 4;
const MATE_SCORE: i32 = 30;
/// In move ordering, how much more the victim's value counts than the attacker's.
const VICTIM_WEIGHT: i32 = 16;

/// A piece that loses material if the opponent starts capturing on its square.
#[derive(Clone, Copy)]
pub struct HangingPiece {
    pub square: Square,
    /// By [static exchange](static_exchange_loss). Always positive.
    pub loss: i32,
}

/// The result of a [quiescence search](quiescence_search).
#[derive(Clone)]
pub struct QuietPosition {
    /// The material balance for the side that was to move when the search began.
    pub score: i32,
    /// The position at the end of the best line.
    pub position: Chess,
}

/// The king's value is so high that it never captures a defended piece.
pub fn piece_value(role: Role) -> i32 {
    match role {
        Role::Pawn => 1,
        Role::Knight | Role::Bishop => 3,
        Role::Rook => 5,
        Role::Queen => 9,
        Role::King => 50,
    }
}

/// Every square that the pieces on `squares` attack.
pub fn attacks_from_all(board: &Board, squares: Bitboard) -> Bitboard {
    squares.into_iter().fold(Bitboard::EMPTY, |all, from| all | board.attacks_from(from))
}

/// Every square that a side attacks.
pub fn attacked_by(board: &Board, side: Color) -> Bitboard {
    attacks_from_all(board, board.by_color(side))
}

/// What `side` wins, if anything, when both sides capture on `square` with their least valuable attacker for as long
/// as it pays. Pins are ignored.
fn static_exchange(board: &Board, square: Square, side: Color, victim_value: i32, occupied: Bitboard) -> i32 {
    let attackers = board.attacks_to(square, side, occupied) & occupied;
    for role in Role::ALL {
        if let Some(from) = (attackers & board.by_role(role)).first() {
            let reply = static_exchange(board, square, !side, piece_value(role), occupied.without(from));
            return (victim_value - reply).max(0);
        }
    }
    0
}

/// What the owner of the piece on `square` loses if the opponent starts an exchange there. 0 for a king.
pub fn static_exchange_loss(board: &Board, square: Square) -> i32 {
    match board.piece_at(square) {
        Some(piece) if piece.role != Role::King => {
            static_exchange(board, square, !piece.color, piece_value(piece.role), board.occupied())
        }
        _ => 0,
    }
}

/// What a move wins or loses on its target square, given the board `after` it.
pub fn static_exchange_gain(played: Move, after: &Board) -> i32 {
    let captured = played.capture().map_or(0, piece_value);
    let promoted = played.promotion().map_or(0, |role| piece_value(role) - piece_value(Role::Pawn));
    captured + promoted - static_exchange_loss(after, played.to())
}

/// The pieces of `side` that the opponent could win material by capturing.
pub fn hanging_pieces(board: &Board, side: Color) -> impl Iterator<Item = HangingPiece> {
    let attacked = board.by_color(side) & attacked_by(board, !side);
    attacked
        .into_iter()
        .map(|square| HangingPiece { square, loss: static_exchange_loss(board, square) })
        .filter(|piece| piece.loss > 0)
}

/// The material of `side` less the opponent's.
pub fn material_balance(board: &Board, side: Color) -> i32 {
    let count = |side, role| board.by_piece(Role::of(role, side)).count() as i32;
    Role::ALL.into_iter().map(|role| piece_value(role) * (count(side, role) - count(!side, role))).sum()
}

/// Plays out the captures and promotions that pay, and the replies to any checks among them.
pub fn quiescence_search(position: &Chess) -> QuietPosition {
    alpha_beta(position, -MATE_SCORE, MATE_SCORE, MAX_DEPTH)
}

/// The mover's material balance after `played`, the opponent's best reply, and the captures that then pay.
pub fn balance_after_best_reply(position: &Chess, played: Move) -> i32 {
    let mut after = position.clone();
    after.play_unchecked(played);
    let mut replies = after.legal_moves();
    if replies.is_empty() && !after.is_check() {
        return 0;
    }
    replies.sort_by_key(|reply| -reply.capture().map_or(0, piece_value));
    // Above any balance, so that a mate is best.
    let mut worst = 2 * MATE_SCORE;
    for reply in replies {
        let mut answered = after.clone();
        answered.play_unchecked(reply);
        worst = worst.min(alpha_beta(&answered, -MATE_SCORE, worst, DEPTH_AFTER_REPLY).score);
    }
    worst
}

fn alpha_beta(position: &Chess, mut alpha: i32, beta: i32, depth: u32) -> QuietPosition {
    // A side that is in check may not stand pat.
    let must_evade = position.is_check() && depth > 0;
    let score = if must_evade { -MATE_SCORE } else { material_balance(position.board(), position.turn()) };
    let mut best = QuietPosition { score, position: position.clone() };
    if depth == 0 || best.score >= beta {
        return best;
    }
    for played in ordered_moves(position, must_evade) {
        alpha = alpha.max(best.score);
        if alpha >= beta {
            break;
        }
        let mut after = position.clone();
        after.play_unchecked(played);
        if !must_evade && !is_worth_searching(played, after.board()) {
            continue;
        }
        let reply = alpha_beta(&after, -beta, -alpha, depth - 1);
        if -reply.score > best.score {
            best = QuietPosition { score: -reply.score, position: reply.position };
        }
    }
    best
}

/// Every evasion, or else the captures and promotions: most valuable victim first, then least valuable attacker.
fn ordered_moves(position: &Chess, must_evade: bool) -> MoveList {
    let mut moves = if must_evade { position.legal_moves() } else { position.capture_moves() };
    if !must_evade {
        moves.extend(position.promotion_moves().into_iter().filter(|played| !played.is_capture()));
    }
    moves.sort_by_key(|played| {
        piece_value(played.role()) - VICTIM_WEIGHT * played.capture().map_or(0, piece_value)
    });
    moves
}

/// Underpromotions and losing captures are pruned.
fn is_worth_searching(played: Move, after: &Board) -> bool {
    let is_underpromotion = played.promotion().is_some_and(|role| role != Role::Queen);
    !is_underpromotion && static_exchange_gain(played, after) >= 0
}

#[cfg(test)]
mod tests {
    use chessprint_games::Replay;

    use super::*;

    fn quiet_score(fen: &str) -> i32 {
        quiescence_search(Replay::from_fen(fen).unwrap().position()).score
    }

    fn loss_on_d5(board: &str) -> i32 {
        static_exchange_loss(&board.parse().unwrap(), Square::D5)
    }

    #[test]
    fn captures_that_pay_are_played_out() {
        assert_eq!(quiet_score("4k3/8/4p3/3n4/2P5/8/8/4K3 w - - 0 1"), -1);
        assert_eq!(quiet_score("4k3/8/4p3/3n4/8/8/3R4/4K3 w - - 0 1"), 1);
    }

    #[test]
    fn a_static_exchange_counts_every_recapture() {
        assert_eq!(loss_on_d5("4k3/8/8/3n4/8/8/3R4/4K3"), 3);
        assert_eq!(loss_on_d5("4k3/8/4p3/3n4/8/8/3R4/4K3"), 0);
        assert_eq!(loss_on_d5("4k3/8/4p3/3n4/2P5/8/8/4K3"), 2);
        // The second rook joins in through the first.
        assert_eq!(loss_on_d5("3rk3/8/8/3n4/8/8/3R4/3RK3"), 3);
    }
}
