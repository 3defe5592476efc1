//! What the compact network is told of a move: a few small facts, crossed into table entries.

use chessprint_games::{Timing, Turn};
use shakmaty::{Bitboard, Color, Role, Square, attacks};

/// The entry that dropout puts in a feature's place.
pub const DROPPED: u32 = 0;

const SPENT: [f32; 23] = [
    0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 1.05, 1.3, 1.6, 2.05, 2.6, 3.3, 4.2, 5.5, 7.0, 9.0, 12.0,
    16.0, 22.0, 30.0, 45.0,
];
const SPENT_ROUGHLY: [f32; 7] = [0.25, 0.65, 1.2, 2.2, 4.5, 9.5, 20.0];
const CLOCK_SHARE: [f32; 15] =
    [0.01, 0.02, 0.04, 0.07, 0.11, 0.16, 0.22, 0.3, 0.38, 0.46, 0.54, 0.62, 0.7, 0.76, 0.82];
const CLOCK_ROUGHLY: [f32; 5] = [5.0, 10.0, 20.0, 45.0, 100.0];
const LEAD_SHARE: [f32; 10] = [-0.35, -0.2, -0.1, -0.05, -0.015, 0.015, 0.05, 0.1, 0.2, 0.35];
const PHASE: [f32; 6] = [0.5, 3.5, 7.5, 12.5, 19.5, 29.5];
const LEGAL_MOVES: [f32; 7] = [1.5, 3.5, 8.5, 16.5, 24.5, 32.5, 40.5];
const MATERIAL_LEAD: [f32; 6] = [-4.5, -1.5, -0.5, 0.5, 1.5, 4.5];
const PIECES: [f32; 4] = [4.5, 8.5, 12.5, 14.5];
const WORTH: [i32; 6] = [1, 3, 3, 5, 9, 0];
/// Moves up to this number are also looked up by their position, in this many hashed entries.
const BOOK_MOVES: u16 = 8;
const BOOK_ENTRIES: usize = 2048;

/// For each origin and target, its place among the 1,792 that a queen or knight could join.
const PATHS: [[u16; 64]; 64] = {
    let (mut table, mut next, mut pair) = ([[0; 64]; 64], 0, 0_usize);
    while pair < 64 * 64 {
        let (from, to) = (pair / 64, pair % 64);
        let (files, ranks) = ((from % 8).abs_diff(to % 8), (from / 8).abs_diff(to / 8));
        if from != to && (files == 0 || ranks == 0 || files == ranks || files * ranks == 2) {
            table[from][to] = next;
            next += 1;
        }
        pair += 1;
    }
    table
};

/// Declares the features. Each is a product of facts, given as `value; number of values`.
macro_rules! features {
    (|$facts:ident| $([$($value:expr; $size:expr),+]),+ $(,)?) => {
        /// Entries for each move.
        pub const FEATURES: usize = [$(1 $(* $size)+),+].len();
        /// Rows of the table.
        pub const ENTRIES: usize = 1 $(+ 1 $(* $size)+)+;

        /// The table's entries for a move. They are in range whatever bytes the turn holds.
        pub fn entries(turn: &Turn, clocks: bool) -> [u32; FEATURES] {
            let $facts = Facts::new(turn, if clocks { turn.timing } else { Timing::ABSENT });
            let mut end = 1;
            [$({
                let (start, mut index) = (end, 0);
                $(index = index * $size + usize::from($value).min($size - 1);)+
                end = start + 1 $(* $size)+;
                (start + index).min(end) as u32
            }),+]
        }
    };
}

features! { |it|
    [it.black; 2, it.role; 6, it.to; 64],
    [it.black; 2, it.path; 1792],
    [it.book; BOOK_ENTRIES + 1],
    [it.black; 2, it.number; 40],
    [it.role; 6, it.advance; 7, it.same_piece; 2, it.phase; 7],
    [it.role; 6, it.taken; 6, it.recaptures; 2, it.could_recapture; 2],
    [it.role; 6, it.was_attacked; 2, it.is_attacked; 2, it.is_defended; 2, it.gives_check; 2, it.threatens; 2],
    [it.material_lead; 7, it.pieces; 5, it.repeats; 2],
    [it.whole_seconds; 2, it.spent; 25, it.phase; 7],
    [it.whole_seconds; 2, it.spent; 25, it.occasion; 6],
    [it.spent_roughly; 9, it.opponent_spent; 9],
    [it.spent_roughly; 9, it.clock_roughly; 7],
    [it.spent_roughly; 9, it.legal_moves; 8],
    [it.clock_share; 17, it.phase; 7],
    [it.lead_share; 12, it.phase; 7],
}

struct Facts {
    black: u8,
    role: usize,
    to: usize,
    path: u16,
    book: usize,
    number: u16,
    phase: usize,
    /// Ranks gained, from -3 to 3, plus 3.
    advance: usize,
    same_piece: bool,
    taken: usize,
    recaptures: bool,
    could_recapture: bool,
    was_attacked: bool,
    is_attacked: bool,
    is_defended: bool,
    gives_check: bool,
    /// The piece now attacks one that is worth more.
    threatens: bool,
    material_lead: usize,
    pieces: usize,
    repeats: u8,
    legal_moves: usize,
    /// Why a move might come quickly or slowly: quiet, recapture, capture, out of check, castling, pawn.
    occasion: usize,
    whole_seconds: bool,
    spent: usize,
    spent_roughly: usize,
    opponent_spent: usize,
    clock_roughly: usize,
    clock_share: usize,
    lead_share: usize,
}

impl Facts {
    #[inline(always)]
    fn new(turn: &Turn, timing: Timing) -> Self {
        let (from, to, after) = (turn.played.from(), turn.played.to(), turn.after());
        let role = turn.role_at(from).unwrap_or(Role::Pawn);
        let taken = turn.role_at(to);
        let is_in_check = |turn: &Turn, colour| {
            turn.pieces(colour, Role::King).into_iter().any(|king| is_hit(turn, king, !colour))
        };
        let recaptures = turn.lost > 0 && to == turn.previous.to();
        let worth = |colour| {
            Role::ALL
                .iter()
                .zip(WORTH)
                .map(|(&role, worth)| turn.pieces(colour, role).count() as i32 * worth)
                .sum::<i32>()
        };
        let betters =
            Role::ALL.into_iter().filter(|&other| WORTH[other as usize - 1] > WORTH[role as usize - 1]);
        let targets =
            betters.fold(Bitboard::EMPTY, |targets, other| targets | after.pieces(Color::Black, other));
        let position = after.roles.iter().fold(after.own ^ u64::from(turn.black), |hash, squares| {
            (hash.rotate_left(23) ^ squares).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let occasions = [
            recaptures,
            taken.is_some(),
            is_in_check(turn, Color::White),
            role == Role::King && from.distance(to) > 1,
            role == Role::Pawn,
        ];
        Self {
            black: turn.black,
            role: role as usize - 1,
            to: to.into(),
            path: PATHS[usize::from(from)][usize::from(to)],
            book: if turn.number < BOOK_MOVES {
                (position >> 40) as usize % BOOK_ENTRIES
            } else {
                BOOK_ENTRIES
            },
            number: turn.number,
            phase: bucket(turn.number.into(), &PHASE),
            advance: ((to.rank() - from.rank()).clamp(-3, 3) + 3) as usize,
            same_piece: turn.number > 0 && from == turn.own_previous.to(),
            taken: taken.map_or(0, |role| role as usize),
            recaptures,
            could_recapture: turn.lost > 0 && is_hit(turn, turn.previous.to(), Color::White),
            was_attacked: is_hit(turn, from, Color::Black),
            is_attacked: is_hit(&after, to, Color::Black),
            is_defended: is_hit(&after, to, Color::White),
            gives_check: is_in_check(&after, Color::Black),
            threatens: (attacks::attacks(to, role.of(Color::White), after.occupied()) & targets).any(),
            material_lead: bucket((worth(Color::White) - worth(Color::Black)) as f32, &MATERIAL_LEAD),
            pieces: bucket((turn.occupied().0 & !turn.roles[0]).count_ones() as f32, &PIECES),
            repeats: turn.repeated_after,
            legal_moves: bucket(turn.legal_moves.into(), &LEGAL_MOVES),
            occasion: occasions.iter().position(|&holds| holds).map_or(0, |index| index + 1),
            whole_seconds: [timing.before, timing.after, timing.opponent]
                .iter()
                .all(|&clock| clock == (clock as i32) as f32),
            spent: bucket(timing.spent, &SPENT),
            spent_roughly: bucket(timing.spent, &SPENT_ROUGHLY),
            opponent_spent: bucket(timing.opponent_spent, &SPENT_ROUGHLY),
            clock_roughly: bucket(timing.before, &CLOCK_ROUGHLY),
            clock_share: bucket(timing.after / timing.allowance, &CLOCK_SHARE),
            lead_share: bucket((timing.after - timing.opponent) / timing.allowance, &LEAD_SHARE),
        }
    }
}

/// How many of the bounds `value` has reached. An unknown value has a bucket of its own, after the last.
#[inline(always)]
fn bucket(value: f32, bounds: &[f32]) -> usize {
    if value.is_nan() { bounds.len() + 1 } else { bounds.iter().filter(|&&bound| value >= bound).count() }
}

/// Whether a piece of `colour` attacks `square`.
#[inline(always)]
fn is_hit(turn: &Turn, square: Square, colour: Color) -> bool {
    let (pieces, occupied) = (|role| turn.pieces(colour, role), turn.occupied());
    (attacks::pawn_attacks(!colour, square) & pieces(Role::Pawn)
        | attacks::knight_attacks(square) & pieces(Role::Knight)
        | attacks::king_attacks(square) & pieces(Role::King)
        | attacks::bishop_attacks(square, occupied) & (pieces(Role::Bishop) | pieces(Role::Queen))
        | attacks::rook_attacks(square, occupied) & (pieces(Role::Rook) | pieces(Role::Queen)))
    .any()
}
