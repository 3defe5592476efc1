//! Finds the one legal move that fits a description, without generating all of the position's moves.
//!
//! This runs for every move of every game. Which piece moves next cannot be predicted, so it uses tables,
//! `select_unpredictable`, `&` and `|` where other code would branch.

use std::hint::select_unpredictable;

use shakmaty::{Bitboard, CastlingSide, Chess, Color, File, Move, Position, Rank, Role, Square, attacks};

const ROLES: usize = Role::ALL.len();

/// For each square, what each piece but the pawn attacks on an empty board. shakmaty's tables for a full
/// board are 700 KB, and would mostly miss the cache while a dump streams through it.
static EMPTY_BOARD_ATTACKS: [[Bitboard; ROLES]; 64] = {
    let mut table = [[Bitboard::EMPTY; ROLES]; 64];
    let mut entry = 0;
    while entry < 64 * ROLES {
        let square = entry / ROLES;
        let role = entry % ROLES;
        let piece = Role::ALL[role].of(Color::White);
        table[square][role] = attacks::attacks(Square::ALL[square], piece, Bitboard::EMPTY);
        entry += 1;
    }
    table
};

/// The legal move from one square to another. Castling is the king's two steps, or king takes rook.
#[inline]
pub(crate) fn between_squares(
    position: &Chess,
    from: Square,
    to: Square,
    promotion: Option<Role>,
) -> Option<Move> {
    let role = position.board().role_at(from)?;
    let is_own_king = role == Role::King && position.us().contains(from);
    if is_own_king && promotion.is_none() && from.rank() == to.rank() && from.distance(to) > 1 {
        return match to.file() {
            File::G | File::H => castle(position, CastlingSide::KingSide),
            File::C | File::A => castle(position, CastlingSide::QueenSide),
            _ => None,
        };
    }
    resolve(position, role, from.into(), to, promotion)
}

/// Castling to that side, if it is legal.
pub(crate) fn castle(position: &Chess, side: CastlingSide) -> Option<Move> {
    position.castling_moves(side).first().copied()
}

/// The legal move of a `role` from one of `origins` to `to`. `None` if there is none, or more than one.
#[inline(always)]
pub(crate) fn resolve(
    position: &Chess,
    role: Role,
    origins: Bitboard,
    to: Square,
    promotion: Option<Role>,
) -> Option<Move> {
    let board = position.board();
    let us = position.turn();
    let occupied = board.occupied();
    let is_pawn = role == Role::Pawn;
    let must_promote = is_pawn & Bitboard::BACKRANKS.contains(to);
    let is_bad_promotion =
        (must_promote != promotion.is_some()) | matches!(promotion, Some(Role::Pawn | Role::King));
    if position.us().contains(to) | is_bad_promotion {
        return None;
    }

    let is_en_passant = is_pawn & (position.maybe_ep_square() == Some(to));
    let pawn_origins = select_unpredictable(
        is_en_passant | occupied.contains(to),
        attacks::pawn_attacks(!us, to),
        push_origins(us, to, occupied),
    );
    let in_range = select_unpredictable(is_pawn, pawn_origins, empty_board_attacks(to, role));
    let by_role = Role::ALL.map(|role| board.by_role(role));
    let candidates = in_range & by_role[role_index(role)] & origins & position.us();

    // En passant captures on the neighbouring rank: the fifth for the sixth, the fourth for the third.
    let captured_square = if is_en_passant { to.xor(Square::A2) } else { to };
    let king_after = select_unpredictable(role == Role::King, to, board.king_of(us)?);
    let threats = KingThreats::new(king_after, us, position.them().without(captured_square), by_role);

    let mut found = None;
    for from in candidates {
        let occupied_after = occupied.without(from).without(captured_square).with(to);
        if is_line_clear(from, to, occupied_after) && !threats.is_check(occupied_after) {
            if found.is_some() {
                return None;
            }
            found = Some(from);
        }
    }
    let from = found?;
    if is_en_passant {
        return Some(Move::EnPassant { from, to });
    }
    Some(Move::Normal { role, from, capture: role_on(to, by_role), to, promotion })
}

/// The opponent's pieces that would attack a king if nothing stood between.
struct KingThreats {
    king: Square,
    /// Pawns, knights and the king, which cannot be blocked.
    steppers: Bitboard,
    /// Bishops, rooks and queens.
    sliders: Bitboard,
}

impl KingThreats {
    /// For the king of `us` on the square `king`. `by_role` has both sides' pieces, in the order of [`Role::ALL`].
    #[inline(always)]
    fn new(king: Square, us: Color, opponents: Bitboard, by_role: [Bitboard; ROLES]) -> Self {
        let [pawns, knights, bishops, rooks, queens, kings] = by_role;
        let steppers = attacks::pawn_attacks(us, king) & pawns
            | empty_board_attacks(king, Role::Knight) & knights
            | empty_board_attacks(king, Role::King) & kings;
        let sliders = empty_board_attacks(king, Role::Bishop) & (bishops | queens)
            | empty_board_attacks(king, Role::Rook) & (rooks | queens);
        Self { king, steppers: steppers & opponents, sliders: sliders & opponents }
    }

    /// Whether the king is in check when these squares are occupied.
    #[inline(always)]
    fn is_check(&self, occupied: Bitboard) -> bool {
        self.steppers.any()
            || self.sliders.into_iter().any(|slider| is_line_clear(slider, self.king, occupied))
    }
}

/// The squares from which a pawn could be pushed to the empty square `to`.
#[inline]
fn push_origins(us: Color, to: Square, occupied: Bitboard) -> Bitboard {
    let one_rank_back = us.fold_wb(-8, 8);
    let single = Bitboard::from(to).shift(one_rank_back);
    let double = (single & !occupied).shift(one_rank_back) & Bitboard::from(us.relative_rank(Rank::Second));
    single | double
}

/// What stands on `square`, found without a branch.
#[inline(always)]
fn role_on(square: Square, by_role: [Bitboard; ROLES]) -> Option<Role> {
    const BY_NUMBER: [Option<Role>; ROLES + 1] = [
        None,
        Some(Role::Pawn),
        Some(Role::Knight),
        Some(Role::Bishop),
        Some(Role::Rook),
        Some(Role::Queen),
        Some(Role::King),
    ];
    // At most one role has the square, so the sum is that role's number.
    let terms = (1..).zip(by_role).map(|(number, squares)| number * usize::from(squares.contains(square)));
    BY_NUMBER[terms.sum::<usize>()]
}

/// Whether nothing stands between two squares. Squares that share no line have nothing between them.
#[inline(always)]
fn is_line_clear(from: Square, to: Square, occupied: Bitboard) -> bool {
    (attacks::between(from, to) & occupied).is_empty()
}

#[inline(always)]
fn empty_board_attacks(square: Square, role: Role) -> Bitboard {
    EMPTY_BOARD_ATTACKS[square as usize][role_index(role)]
}

/// Its index in [`Role::ALL`].
#[inline(always)]
fn role_index(role: Role) -> usize {
    role as usize - 1
}
