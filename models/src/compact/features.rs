//! What the compact network is told of a move: a few small facts, crossed into table entries.
//!
//! None names a position or a whole move. Those would let the network learn its players' openings by heart, and the
//! repertoire holds them better.

use chessprint_games::{Hidden, Timing, Turn};
use shakmaty::{Bitboard, Color, Role, Square, attacks};

use crate::crossing::{bucket, crossed};

/// The entry that dropout puts in a feature's place.
pub const DROPPED: u32 = 0;
/// Rows of the table, with that one.
pub const ENTRIES: usize = 1 + ROWS;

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
const PRIZES: [(Role, usize); 4] = [(Role::Queen, 3), (Role::Rook, 2), (Role::Bishop, 1), (Role::Knight, 1)];

/// Declares the features. Each is a product of facts, given as `value; number of values`, after the inputs that it
/// cannot do without.
macro_rules! features {
    (|$facts:ident| $($($input:ident)|+ => [$($value:expr; $size:expr),+]),+ $(,)?) => {
        crossed! { FEATURES, ROWS, fn rows($facts: Facts) { $([$($value; $size),+]),+ } }

        /// The table's entries for a move, and the seconds spent on the player's move before it.
        pub fn entries(turn: &Turn, timing: Timing, last_spent: f32) -> [u32; FEATURES] {
            let rows = rows(Facts::new(turn, timing, last_spent));
            let needs = [$($(Hidden::$input)|+),+];
            std::array::from_fn(|at| if turn.hidden.meets(needs[at]) { DROPPED } else { 1 + rows[at] })
        }
    };
}

features! { |it|
    BOARD => [it.black; 2, it.role; 6, it.to; 64],
    NOTHING => [it.black; 2, it.number; 40],
    BOARD => [it.role; 6, it.advance; 7, it.same_piece; 2, it.phase; 7],
    BOARD => [it.role; 6, it.taken; 6, it.recaptures; 2, it.could_recapture; 2],
    BOARD => [it.role; 6, it.was_attacked; 2, it.is_attacked; 2, it.is_defended; 2, it.gives_check; 2, it.threatens; 2],
    BOARD => [it.material_lead; 7, it.pieces; 5, it.repeats; 2],
    BOARD => [it.king_wing; 3, it.role; 6, it.to % 8; 8, it.has_queens; 2],
    BOARD => [it.role; 6, it.to_their_king; 5, it.best_capture; 4, it.taken > 0; 2],
    BOARD => [it.promotion; 6, it.pawn_could_take; 2, it.role == 0 && it.taken > 0; 2, it.castling; 4],
    MOVE_TIME => [it.whole_seconds; 2, it.spent; 25, it.phase; 7],
    MOVE_TIME => [it.spent_roughly; 9, it.last_spent; 9],
    MOVE_TIME | LOW_TIME => [it.spent_roughly; 9, it.clock_roughly; 7],
    MOVE_TIME | LOW_TIME => [it.whole_seconds; 2, it.spent; 25, it.clock_roughly; 7],
    MOVE_TIME | OPPONENT_CLOCK => [it.spent_roughly; 9, it.opponent_spent; 9],
    MOVE_TIME | BOARD => [it.whole_seconds; 2, it.spent; 25, it.occasion; 6],
    MOVE_TIME | BOARD => [it.whole_seconds; 2, it.spent; 25, it.distance; 4],
    MOVE_TIME | BOARD => [it.spent_roughly; 9, it.legal_moves; 8],
    MOVE_TIME | BOARD => [it.spent_roughly; 9, it.role; 6, it.was_attacked; 2, it.same_piece; 2],
    MOVE_TIME | BOARD => [it.spent_roughly; 9, it.material_lead; 7, it.provocation; 3],
    SHARE_AFTER => [it.clock_share; 17, it.phase; 7],
    SHARE_AFTER | OPPONENT_CLOCK | OPPONENT_SHARE => [it.lead_share; 12, it.phase; 7],
}

struct Facts {
    black: u8,
    role: usize,
    to: usize,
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
    /// What the opponent has just done: nothing forcing, a capture, or a check.
    provocation: usize,
    /// How far the piece went: one square, two, up to four, or more. In fast play that is the hand's time.
    distance: usize,
    /// Where the own king is: queenside, centre or kingside.
    king_wing: usize,
    has_queens: bool,
    /// King's steps from the target to the opponent's king, less 2.
    to_their_king: u8,
    /// The best piece that could have been taken: none, minor, rook or queen.
    best_capture: usize,
    pawn_could_take: bool,
    promotion: usize,
    castling: u8,
    whole_seconds: bool,
    last_spent: usize,
    spent: usize,
    spent_roughly: usize,
    opponent_spent: usize,
    clock_roughly: usize,
    clock_share: usize,
    lead_share: usize,
}

impl Facts {
    #[inline(always)]
    fn new(turn: &Turn, timing: Timing, last_spent: f32) -> Self {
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
        let can_take =
            |role| turn.pieces(Color::Black, role).into_iter().any(|at| is_hit(turn, at, Color::White));
        let pawn_can_take =
            |at| (attacks::pawn_attacks(Color::White, at) & turn.pieces(Color::Black, Role::Pawn)).any();
        let king = |colour| turn.pieces(colour, Role::King).first().unwrap_or(Square::E1);
        let was_in_check = is_in_check(turn, Color::White);
        let occasions = [
            recaptures,
            taken.is_some(),
            was_in_check,
            role == Role::King && from.distance(to) > 1,
            role == Role::Pawn,
        ];
        Self {
            black: turn.black,
            role: role as usize - 1,
            to: to.into(),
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
            provocation: if turn.lost > 0 { 1 } else { 2 * usize::from(was_in_check) },
            distance: [0, 0, 1, 2, 2, 3, 3, 3][from.distance(to) as usize],
            king_wing: [0, 0, 0, 1, 1, 2, 2, 2][king(Color::White).file() as usize],
            has_queens: turn.roles[Role::Queen as usize - 1] != 0,
            to_their_king: (king(Color::Black).distance(to) as u8).saturating_sub(2),
            best_capture: PRIZES.into_iter().find(|&(role, _)| can_take(role)).map_or(0, |(_, grade)| grade),
            pawn_could_take: turn.pieces(Color::White, Role::Pawn).into_iter().any(pawn_can_take),
            promotion: turn.played.promotion().map_or(0, |role| role as usize),
            castling: turn.castling & 3,
            last_spent: bucket(last_spent, &SPENT_ROUGHLY),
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
