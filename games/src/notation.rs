//! From a written move to the legal move that it names, without listing the position's moves.

use std::hint::select_unpredictable;

use shakmaty::{Bitboard, CastlingSide, Chess, File, Move, Rank, Role, Square};

use crate::legal_move::{between_squares, castle, resolve};

const A_FILE: u64 = 0x0101_0101_0101_0101;
const FIRST_RANK: u64 = 0xff;

/// For the first letter of a move, its piece's index in [`Role::ALL`]. Any other byte gives the pawn's.
const ROLE_INDICES: [u8; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < Role::ALL.len() {
        table[b"PNBRQK"[index] as usize] = index as u8;
        index += 1;
    }
    table
};

/// The origins that a letter before the target square allows: a file, a rank, or for `x` any.
const ALLOWED_ORIGINS: [Bitboard; 256] = {
    let mut table = [Bitboard::EMPTY; 256];
    let mut line = 0;
    while line < 8 {
        table[b'a' as usize + line] = Bitboard(A_FILE << line);
        table[b'1' as usize + line] = Bitboard(FIRST_RANK << (8 * line));
        line += 1;
    }
    table[b'x' as usize] = Bitboard::FULL;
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
    read_common(position, text).or_else(|| read_rare(position, text))
}

/// The fast path, for moves such as `e4`, `exd5`, `Nf3`, `Nxf3` and `Nbd2`.
///
/// Which piece moves next cannot be predicted, so this uses tables, `&` and `|` in place of branches.
#[inline(always)]
fn read_common(position: &Chess, text: &[u8]) -> Option<Move> {
    if !(2..=4).contains(&text.len()) {
        return None;
    }
    let &[file, rank] = text.last_chunk()?;
    let to = parse_square(file, rank)?;
    let role = Role::ALL[usize::from(ROLE_INDICES[usize::from(text[0])])];
    let is_pawn = role == Role::Pawn;

    // A pawn's move starts with its file, and a move of four letters has an `x`, a file or a rank second.
    let by_first = select_unpredictable(is_pawn, ALLOWED_ORIGINS[usize::from(text[0])], Bitboard::FULL);
    let by_second =
        select_unpredictable(text.len() == 4, ALLOWED_ORIGINS[usize::from(text[1])], Bitboard::FULL);
    let is_pawn_syntax = matches!(text[0], b'a'..=b'h') & ((text.len() == 2) | (text[1] == b'x'));
    let is_common = !is_pawn | is_pawn_syntax;

    let found = resolve(position, role, by_first & by_second, to, None)?;
    is_common.then_some(found)
}

/// The slow path: castling, promotions, long notation, and moves as people type them.
#[cold]
fn read_rare(position: &Chess, text: &[u8]) -> Option<Move> {
    if text == b"O-O" {
        return castle(position, CastlingSide::KingSide);
    }
    // The text without separators. Anything longer than this is no move.
    let mut buffer = [0; 8];
    let mut length = 0;
    for &byte in text.iter().filter(|byte| !b"xX:-=/".contains(byte)) {
        *buffer.get_mut(length)? = byte;
        length += 1;
    }
    let letters = &mut buffer[..length];
    if letters.iter().all(|byte| b"Oo0".contains(byte)) {
        return match length {
            2 => castle(position, CastlingSide::KingSide),
            3 => castle(position, CastlingSide::QueenSide),
            _ => None,
        };
    }
    read_letters(position, letters).or_else(|| read_ignoring_case(position, letters))
}

/// Tries the letters all in lower case, as a pawn's move, and then with a capital for the piece.
fn read_ignoring_case(position: &Chess, letters: &mut [u8]) -> Option<Move> {
    // `Bxc4` is never taken for the pawn's `bxc4`.
    let is_capital_bishop = letters[0] == b'B' && letters.len() > 2;
    letters.make_ascii_lowercase();
    if !is_capital_bishop && let Some(found) = read_letters(position, letters) {
        return Some(found);
    }
    letters[0].make_ascii_uppercase();
    read_letters(position, letters)
}

/// Reads `[piece][origin file][origin rank]target[promotion]`.
fn read_letters(position: &Chess, mut letters: &[u8]) -> Option<Move> {
    let named_role = parse_role(*letters.first()?);
    if named_role.is_some() {
        letters = &letters[1..];
    }
    let promotion = parse_role(letters.last()?.to_ascii_uppercase());
    if promotion.is_some() {
        letters = &letters[..letters.len() - 1];
    }
    let (origin, &[file, rank]) = letters.split_last_chunk()?;
    let to = parse_square(file, rank)?;
    let role = named_role.unwrap_or(Role::Pawn);
    let origins = match *origin {
        [file, rank] => {
            let found = between_squares(position, parse_square(file, rank)?, to, promotion)?;
            return named_role.is_none_or(|named| named == found.role()).then_some(found);
        }
        [] if role == Role::Pawn => to.file().into(),
        [] => Bitboard::FULL,
        [file @ b'a'..=b'h'] => File::new(u32::from(file - b'a')).into(),
        [rank @ b'1'..=b'8'] if named_role.is_some() => Rank::new(u32::from(rank - b'1')).into(),
        _ => return None,
    };
    resolve(position, role, origins, to, promotion)
}

#[inline]
fn parse_square(file: u8, rank: u8) -> Option<Square> {
    let file = file.wrapping_sub(b'a');
    let rank = rank.wrapping_sub(b'1');
    (file < 8 && rank < 8).then(|| Square::new(u32::from(file + rank * 8)))
}

/// The piece that a capital letter stands for.
#[inline]
fn parse_role(letter: u8) -> Option<Role> {
    if letter.is_ascii_uppercase() { Role::from_char(char::from(letter)) } else { None }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use shakmaty::{CastlingMode, Position, fen::Fen, san::San};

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
                for from in Square::ALL {
                    for to in Square::ALL {
                        let found = between_squares(&position, from, to, None);
                        prop_assert!(found.is_none_or(|found| legal.contains(&found)));
                    }
                }
                let Some(&next) = legal.get(choice % legal.len().max(1)) else { break };
                position.play_unchecked(next);
            }
        }
    }
}
