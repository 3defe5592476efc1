//! From a written move to the legal move that it names, without listing the position's moves.

use std::hint::select_unpredictable;

use shakmaty::{Bitboard, CastlingSide, Chess, Color, File, Move, Position, Rank, Role, Square, attacks};

/// For the first letter of a move, its piece's place in [`Role::ALL`].
const ROLES: [u8; 256] = {
    let (mut table, mut role) = ([0; 256], 0);
    while role < 6 {
        table[b"PNBRQK"[role] as usize] = role as u8;
        role += 1;
    }
    table
};

/// The origins that a letter before the target square allows: a file, a rank, or for `x` any.
const HINTS: [Bitboard; 256] = {
    let (mut table, mut line) = ([Bitboard::EMPTY; 256], 0);
    while line < 8 {
        table[b'a' as usize + line] = Bitboard(0x0101_0101_0101_0101 << line);
        table[b'1' as usize + line] = Bitboard(0xff << (8 * line));
        line += 1;
    }
    table[b'x' as usize] = Bitboard::FULL;
    table
};

/// For each square, what each piece but the pawn reaches on an empty board. shakmaty's tables for a full
/// board are 700 KB, and would mostly miss the cache while a dump streams through it.
static REACH: [[Bitboard; 6]; 64] = {
    let (mut table, mut index) = ([[Bitboard::EMPTY; 6]; 64], 0);
    while index < 64 * 6 {
        let piece = Role::ALL[index % 6].of(Color::White);
        table[index / 6][index % 6] = attacks::attacks(Square::ALL[index / 6], piece, Bitboard::EMPTY);
        index += 1;
    }
    table
};

/// Reads standard or long algebraic notation or UCI, without check marks and glyphs.
///
/// `None` if no legal move fits, or more than one.
///
/// ```
/// use chessprint_games::notation::read;
/// let start = shakmaty::Chess::default();
/// assert_eq!(read(&start, b"Nf3"), read(&start, b"g1f3"));
/// assert_eq!(read(&start, b"Nf3"), read(&start, b"Ng1-f3"));
/// assert_eq!(read(&start, b"e5"), None);
/// ```
#[inline(always)]
pub fn read(position: &Chess, text: &[u8]) -> Option<Move> {
    read_usual(position, text).or_else(|| read_rare(position, text))
}

/// Such as `e4`, `exd5`, `Nf3`, `Nxf3` and `Nbd2`.
#[inline(always)]
fn read_usual(position: &Chess, text: &[u8]) -> Option<Move> {
    let (&[.., file, rank], 2..=4) = (text, text.len()) else { return None };
    let to = square(file, rank)?;
    // Tables in place of branches, since which piece moves next cannot be predicted.
    let role = Role::ALL[usize::from(ROLES[usize::from(text[0])])];
    let hint =
        |at: usize, is_one: bool| select_unpredictable(is_one, HINTS[usize::from(text[at])], Bitboard::FULL);
    let is_pawns = matches!(text[0], b'a'..=b'h') & ((text.len() == 2) | (text[1] == b'x'));
    let is_plain = (role != Role::Pawn) | is_pawns;
    resolve(position, role, hint(0, role == Role::Pawn) & hint(1, text.len() == 4), to, None)
        .filter(|_| is_plain)
}

#[cold]
fn read_rare(position: &Chess, text: &[u8]) -> Option<Move> {
    if text == b"O-O" {
        return castle(position, CastlingSide::KingSide);
    }
    let mut letters = [0; 8];
    let mut length = 0;
    for &byte in text.iter().filter(|byte| !b"xX:-=/".contains(byte)) {
        *letters.get_mut(length)? = byte;
        length += 1;
    }
    let letters = &mut letters[..length];
    if letters.iter().all(|byte| b"Oo0".contains(byte)) {
        return match length {
            2 => castle(position, CastlingSide::KingSide),
            3 => castle(position, CastlingSide::QueenSide),
            _ => None,
        };
    }
    // As written; else all in lower case, as a pawn's move; else with a capital for the piece.
    read_letters(position, letters).or_else(|| {
        let is_capital_bishop = letters[0] == b'B' && length > 2;
        letters.make_ascii_lowercase();
        let as_pawn = if is_capital_bishop { None } else { read_letters(position, letters) };
        letters[0].make_ascii_uppercase();
        as_pawn.or_else(|| read_letters(position, letters))
    })
}

fn read_letters(position: &Chess, letters: &[u8]) -> Option<Move> {
    let named = role(*letters.first()?);
    let mut letters = &letters[usize::from(named.is_some())..];
    let promotion = role(letters.last()?.to_ascii_uppercase());
    if promotion.is_some() {
        letters = &letters[..letters.len() - 1];
    }
    let (origin, &[file, rank]) = letters.split_last_chunk()?;
    let to = square(file, rank)?;
    let origins = match (origin, named) {
        (&[file, rank], _) => {
            let from = square(file, rank)?;
            return between_squares(position, from, to, promotion)
                .filter(|found| named.is_none_or(|role| role == found.role()));
        }
        (&[], None | Some(Role::Pawn)) => to.file().into(),
        (&[], _) => Bitboard::FULL,
        (&[file @ b'a'..=b'h'], _) => File::new(u32::from(file - b'a')).into(),
        (&[rank @ b'1'..=b'8'], Some(_)) => Rank::new(u32::from(rank - b'1')).into(),
        _ => return None,
    };
    resolve(position, named.unwrap_or(Role::Pawn), origins, to, promotion)
}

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

fn castle(position: &Chess, side: CastlingSide) -> Option<Move> {
    position.castling_moves(side).first().copied()
}

/// The one legal move of a `role` on one of `origins` to `to`.
#[inline(always)]
fn resolve(
    position: &Chess,
    role: Role,
    origins: Bitboard,
    to: Square,
    promotion: Option<Role>,
) -> Option<Move> {
    let (board, us) = (position.board(), position.turn());
    let occupied = board.occupied();
    let is_pawn = role == Role::Pawn;
    let promotes = is_pawn & Bitboard::BACKRANKS.contains(to);
    if position.us().contains(to)
        | (promotes != promotion.is_some())
        | matches!(promotion, Some(Role::Pawn | Role::King))
    {
        return None;
    }
    let en_passant = is_pawn & (position.maybe_ep_square() == Some(to));
    let pawn = select_unpredictable(
        en_passant | occupied.contains(to),
        attacks::pawn_attacks(!us, to),
        push_origin(us, to, occupied),
    );
    let reach = select_unpredictable(is_pawn, pawn, REACH[to as usize][role as usize - 1]);
    let roles = Role::ALL.map(|role| board.by_role(role));
    let king = select_unpredictable(role == Role::King, to, board.king_of(us)?);
    let taken = if en_passant { to.xor(Square::A2) } else { to };
    let mut found = None;
    let (attackers, around_king) = (position.them().without(taken), &REACH[king as usize]);
    let [pawns, knights, bishops, rooks, queens, kings] = roles;
    let steppers =
        attacks::pawn_attacks(us, king) & pawns | around_king[1] & knights | around_king[5] & kings;
    let sliders = around_king[2] & (bishops | queens) | around_king[3] & (rooks | queens);
    for from in reach & roles[role as usize - 1] & origins & position.us() {
        let after = occupied.without(from).without(taken).with(to);
        let is_open = |from, to| (attacks::between(from, to) & after).is_empty();
        let is_legal = is_open(from, to)
            && (steppers & attackers).is_empty()
            && !(sliders & attackers).into_iter().any(|slider| is_open(slider, king));
        if is_legal && found.replace(from).is_some() {
            return None;
        }
    }
    let from = found?;
    if en_passant {
        return Some(Move::EnPassant { from, to });
    }
    let capture =
        (1..).zip(roles).map(|(role, squares)| role * usize::from(squares.contains(to))).sum::<usize>();
    let captures = [
        None,
        Some(Role::Pawn),
        Some(Role::Knight),
        Some(Role::Bishop),
        Some(Role::Rook),
        Some(Role::Queen),
        Some(Role::King),
    ];
    Some(Move::Normal { role, from, capture: captures[capture], to, promotion })
}

/// The square from which a pawn would be pushed to the empty square `to`.
#[inline]
fn push_origin(us: Color, to: Square, occupied: Bitboard) -> Bitboard {
    let back = |squares: Bitboard| squares.shift(us.fold_wb(-8, 8));
    let behind = back(to.into());
    behind | back(behind & !occupied) & Bitboard::from(us.relative_rank(Rank::Second))
}

#[inline]
fn square(file: u8, rank: u8) -> Option<Square> {
    let (file, rank) = (file.wrapping_sub(b'a'), rank.wrapping_sub(b'1'));
    (file < 8 && rank < 8).then(|| Square::new(u32::from(file + rank * 8)))
}

#[inline]
fn role(letter: u8) -> Option<Role> {
    letter.is_ascii_uppercase().then(|| Role::from_char(char::from(letter))).flatten()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use shakmaty::{CastlingMode, fen::Fen, san::San};

    use super::*;
    use crate::PackedMove;

    fn uci(fen: &str, text: &str) -> Option<String> {
        let position = fen.parse::<Fen>().unwrap().into_position(CastlingMode::Standard).unwrap();
        read(&position, text.as_bytes()).map(|found| PackedMove::new(found).to_string())
    }

    #[test]
    fn typed_moves_are_read_and_doubtful_ones_refused() {
        let fen = "r3k3/1P6/8/3pP3/2n5/1P1B4/8/RN2KN1R w KQq d6 0 1";
        for (text, expected) in [
            ("ed6", Some("e5d6")),
            ("bxa8Q", Some("b7a8q")),
            ("b8/N", Some("b7b8n")),
            ("bxc4", Some("b3c4")),
            ("Bxc4", Some("d3c4")),
            ("be4", Some("d3e4")),
            ("nc3", Some("b1c3")),
            ("E6", Some("e5e6")),
            ("Nd2", None),
            ("Nbd2", Some("b1d2")),
            ("Bxa8Q", None),
            ("b8", None),
            ("b8=K", None),
            ("0-0", None),
            ("--", None),
        ] {
            assert_eq!(uci(fen, text).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn en_passant_may_not_uncover_the_king() {
        assert_eq!(uci("8/8/8/K2pP2r/8/8/8/7k w - d6 0 1", "exd6"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_legal_moves_resolve(choices in prop::collection::vec(any::<usize>(), 200)) {
            let mut position = Chess::default();
            for choice in choices {
                let legal = position.legal_moves();
                for &expected in &legal {
                    let packed = PackedMove::new(expected);
                    prop_assert_eq!(packed.unpack(&position), Some(expected));
                    for text in [San::from_move(&position, expected).to_string(), packed.to_string()] {
                        prop_assert_eq!(read(&position, text.as_bytes()), Some(expected));
                    }
                }
                for (from, to) in Square::ALL.into_iter().flat_map(|from| Square::ALL.map(|to| (from, to))) {
                    prop_assert!(between_squares(&position, from, to, None).is_none_or(|found| legal.contains(&found)));
                }
                let Some(&next) = legal.get(choice % legal.len().max(1)) else { break };
                position.play_unchecked(next);
            }
        }
    }
}
