//! The compact style network's input: categorical features of a move, crossed into rows of an embedding table.
//!
//! No feature names a position or a whole move. Those would let the network memorise its players' openings, which the
//! repertoire represents better.
//!
//! A [`Turn`] shows the board from the mover's side, so here White is always the mover.

use chessprint_games::{Hidden, Timing, Turn, Windows};
use shakmaty::{Bitboard, Color, File, Role, Square, attacks};

use crate::feature_cross::{bucket, feature_crosses, optional_role_index, role_index};

/// The row that stands in for a cross that is dropped out or hidden.
pub const DROPPED_ROW: u32 = 0;
/// The rows of the table: [`DROPPED_ROW`], and then those of the crosses.
pub const TABLE_ROWS: usize = 1 + CROSS_ROWS;
/// The crosses that read a clock come after all the others, from this row on.
pub const FIRST_CLOCK_ROW: usize = 2467;

const MOVER: Color = Color::White;
const OPPONENT: Color = Color::Black;
/// The mover's two bits of [`Turn::castling`].
const OWN_CASTLING_RIGHTS: u8 = 0b11;

// The edges of the buckets. Times are in seconds, and shares are of the game's allowance.
const SPENT_EDGES: [f32; 23] = [
    0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 1.05, 1.3, 1.6, 2.05, 2.6, 3.3, 4.2, 5.5, 7.0, 9.0, 12.0,
    16.0, 22.0, 30.0, 45.0,
];
const COARSE_SPENT_EDGES: [f32; 7] = [0.25, 0.65, 1.2, 2.2, 4.5, 9.5, 20.0];
const CLOCK_SHARE_EDGES: [f32; 15] =
    [0.01, 0.02, 0.04, 0.07, 0.11, 0.16, 0.22, 0.3, 0.38, 0.46, 0.54, 0.62, 0.7, 0.76, 0.82];
const COARSE_CLOCK_EDGES: [f32; 5] = [5.0, 10.0, 20.0, 45.0, 100.0];
const LEAD_SHARE_EDGES: [f32; 10] = [-0.35, -0.2, -0.1, -0.05, -0.015, 0.015, 0.05, 0.1, 0.2, 0.35];
const MOVE_NUMBER_EDGES: [f32; 6] = [0.5, 3.5, 7.5, 12.5, 19.5, 29.5];
const LEGAL_MOVES_EDGES: [f32; 7] = [1.5, 3.5, 8.5, 16.5, 24.5, 32.5, 40.5];
const MATERIAL_LEAD_EDGES: [f32; 6] = [-4.5, -1.5, -0.5, 0.5, 1.5, 4.5];
const NON_PAWNS_EDGES: [f32; 4] = [4.5, 8.5, 12.5, 14.5];

/// In pawns, by role. The king counts for nothing, since it is no material to win.
const PIECE_VALUES: [i32; 6] = [1, 3, 3, 5, 9, 0];

/// As [`feature_crosses`], with each cross after the [`Hidden`] inputs that it depends on.
macro_rules! hideable_crosses {
    (|$board:ident, $clock:ident| $($($input:ident)|+ => [$($value:expr; $size:expr),+]),+ $(,)?) => {
        feature_crosses! {
            crosses: CROSSES,
            rows: CROSS_ROWS,
            fn cross_rows($board: BoardFeatures, $clock: ClockFeatures) { $([$($value; $size),+]),+ }
        }

        /// For each cross, the inputs that it depends on.
        #[inline(always)]
        fn cross_inputs() -> [Hidden; CROSSES] {
            [$($(Hidden::$input)|+),+]
        }
    };
}

hideable_crosses! { |board, clock|
    BOARD => [board.black; 2, board.role; 6, board.to; 64],
    NOTHING => [board.black; 2, board.number; 40],
    BOARD => [board.role; 6, board.advance; 7, board.same_piece; 2, board.phase; 7],
    BOARD => [board.role; 6, board.captured; 6, board.recaptures; 2, board.could_recapture; 2],
    BOARD => [
        board.role; 6, board.was_attacked; 2, board.is_attacked; 2, board.is_defended; 2, board.gives_check; 2,
        board.threatens; 2
    ],
    BOARD => [board.material_lead; 7, board.non_pawns; 5, board.repeats; 2],
    BOARD => [board.king_wing as usize; 3, board.role; 6, board.to % 8; 8, board.has_queens; 2],
    BOARD => [board.role; 6, board.to_opponent_king; 5, board.best_victim as usize; 4, board.captured > 0; 2],
    BOARD => [board.promotion; 6, board.pawn_could_take_pawn; 2, board.is_pawn_capture(); 2, board.castling_rights; 4],
    MOVE_TIME => [clock.whole_seconds; 2, clock.spent; 25, board.phase; 7],
    MOVE_TIME => [clock.coarse_spent; 9, clock.last_spent; 9],
    MOVE_TIME | LOW_TIME => [clock.coarse_spent; 9, clock.coarse_remaining; 7],
    MOVE_TIME | LOW_TIME => [clock.whole_seconds; 2, clock.spent; 25, clock.coarse_remaining; 7],
    MOVE_TIME | OPPONENT_CLOCK => [clock.coarse_spent; 9, clock.opponent_spent; 9],
    MOVE_TIME | BOARD => [clock.whole_seconds; 2, clock.spent; 25, board.kind as usize; 6],
    MOVE_TIME | BOARD => [clock.whole_seconds; 2, clock.spent; 25, board.distance; 4],
    MOVE_TIME | BOARD => [clock.coarse_spent; 9, board.legal_moves; 8],
    MOVE_TIME | BOARD => [clock.coarse_spent; 9, board.role; 6, board.was_attacked; 2, board.same_piece; 2],
    MOVE_TIME | BOARD => [clock.coarse_spent; 9, board.material_lead; 7, board.opponent_move as usize; 3],
    CLOCK_FRACTION_AFTER => [clock.remaining_share; 17, board.phase; 7],
    CLOCK_FRACTION_AFTER | OPPONENT_CLOCK | OPPONENT_CLOCK_FRACTION => [clock.lead_share; 12, board.phase; 7],
}

/// (moves, [`CROSSES`]): the table rows of every move, with no dropout.
pub fn of_windows(windows: &Windows, reads_clocks: bool) -> Vec<u32> {
    let mut rows = Vec::with_capacity(windows.turns().len() * CROSSES);
    for turns in windows.iter() {
        for move_rows in of_game(turns, reads_clocks) {
            rows.extend(move_rows);
        }
    }
    rows
}

/// The same for each move of one window.
pub fn of_game(turns: &[Turn], reads_clocks: bool) -> impl Iterator<Item = [u32; CROSSES]> {
    let mut last_spent = f32::NAN;
    turns.iter().map(move |turn| {
        let timing = if reads_clocks { turn.timing } else { Timing::ABSENT };
        let rows = table_rows(turn, timing, last_spent);
        last_spent = timing.spent;
        rows
    })
}

/// A move's row in each cross. `last_spent` is the seconds spent on the player's previous move, or NaN.
pub fn table_rows(turn: &Turn, timing: Timing, last_spent: f32) -> [u32; CROSSES] {
    let rows = cross_rows(BoardFeatures::new(turn), ClockFeatures::new(timing, last_spent));
    let inputs = cross_inputs();
    std::array::from_fn(
        |cross| if turn.hidden.intersects(inputs[cross]) { DROPPED_ROW } else { 1 + rows[cross] },
    )
}

/// Why a move might come quickly or slowly. A move that is several of these counts as the first after `Quiet`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum MoveKind {
    Quiet,
    Recapture,
    Capture,
    CheckEvasion,
    Castling,
    PawnMove,
}

/// What the opponent has just done. A capture with check counts as a capture.
#[derive(Clone, Copy, Debug, PartialEq)]
enum OpponentMove {
    Quiet,
    Capture,
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wing {
    Queenside,
    Centre,
    Kingside,
}

/// The most valuable piece that the mover attacks, not counting pawns.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    None,
    Minor,
    Rook,
    Queen,
}

/// The features of a move and its position.
struct BoardFeatures {
    /// 1 if the mover is Black on the real board.
    black: u8,
    /// The [`role_index`] of the piece that moved.
    role: usize,
    /// The target square.
    to: usize,
    /// The moves that the player had already made.
    number: u16,
    /// The bucket of `number`.
    phase: usize,
    /// Ranks gained, from -3 to 3, plus 3.
    advance: usize,
    /// The piece also made the player's previous move.
    same_piece: bool,
    /// The [`optional_role_index`] of what stood on the target square.
    captured: usize,
    recaptures: bool,
    could_recapture: bool,
    /// The piece was attacked on the square that it left.
    was_attacked: bool,
    /// The piece is attacked on its target square.
    is_attacked: bool,
    /// The piece is defended on its target square.
    is_defended: bool,
    gives_check: bool,
    /// The piece now attacks one that is worth more.
    threatens: bool,
    /// The bucket of the mover's lead in material, before the move.
    material_lead: usize,
    /// The bucket of both sides' pieces other than pawns, kings included.
    non_pawns: usize,
    /// 1 if the move repeats a position.
    repeats: u8,
    /// The bucket of the number of legal moves.
    legal_moves: usize,
    kind: MoveKind,
    opponent_move: OpponentMove,
    /// How far the piece went: one square, two, up to four, or more. In fast play that decides the move's time.
    distance: usize,
    /// Where the mover's king stood.
    king_wing: Wing,
    /// Either side has a queen.
    has_queens: bool,
    /// King's steps from the target square to the opponent's king, less 2.
    to_opponent_king: u8,
    best_victim: Victim,
    pawn_could_take_pawn: bool,
    /// The [`optional_role_index`] of what a pawn became.
    promotion: usize,
    /// The mover's, before the move: 1 for queenside plus 2 for kingside.
    castling_rights: u8,
}

/// The features of the clocks around a move. All but the first are buckets, of which the last means "unknown".
struct ClockFeatures {
    /// No clock shows a fraction of a second, so that times are probably rounded.
    whole_seconds: bool,
    spent: usize,
    coarse_spent: usize,
    /// On the player's previous move.
    last_spent: usize,
    /// On the opponent's last move.
    opponent_spent: usize,
    /// The mover's clock before the move.
    coarse_remaining: usize,
    /// The mover's clock after the move, as a share of the allowance.
    remaining_share: usize,
    /// That clock less the opponent's, as a share of the allowance.
    lead_share: usize,
}

impl BoardFeatures {
    #[inline(always)]
    fn new(turn: &Turn) -> Self {
        let from = turn.played.from();
        let to = turn.played.to();
        let after = turn.after();
        let role = turn.role_at(from).unwrap_or(Role::Pawn);
        let captured = turn.role_at(to);
        let opponent_captured = turn.lost > 0;
        let recaptures = opponent_captured && to == turn.previous.to();
        let was_in_check = is_in_check(turn, MOVER);
        let material_lead = material(turn, MOVER) - material(turn, OPPONENT);
        let non_pawns = turn.occupied() & !Bitboard(turn.roles[role_index(Role::Pawn)]);
        Self {
            black: turn.black,
            role: role_index(role),
            to: to.into(),
            number: turn.number,
            phase: bucket(turn.number.into(), &MOVE_NUMBER_EDGES),
            advance: ((to.rank() - from.rank()).clamp(-3, 3) + 3) as usize,
            same_piece: turn.number > 0 && from == turn.own_previous.to(),
            captured: optional_role_index(captured),
            recaptures,
            could_recapture: opponent_captured && is_attacked_by(turn, turn.previous.to(), MOVER),
            was_attacked: is_attacked_by(turn, from, OPPONENT),
            is_attacked: is_attacked_by(&after, to, OPPONENT),
            is_defended: is_attacked_by(&after, to, MOVER),
            gives_check: is_in_check(&after, OPPONENT),
            threatens: attacks_more_valuable_piece(&after, to, role),
            material_lead: bucket(material_lead as f32, &MATERIAL_LEAD_EDGES),
            non_pawns: bucket(non_pawns.count() as f32, &NON_PAWNS_EDGES),
            repeats: turn.repeated_after,
            legal_moves: bucket(turn.legal_moves.into(), &LEGAL_MOVES_EDGES),
            kind: if recaptures {
                MoveKind::Recapture
            } else if captured.is_some() {
                MoveKind::Capture
            } else {
                MoveKind::of_non_capture(role, from.distance(to), was_in_check)
            },
            opponent_move: OpponentMove::new(opponent_captured, was_in_check),
            distance: distance_bucket(from.distance(to)),
            king_wing: Wing::of(king_square(turn, MOVER).file()),
            has_queens: turn.roles[role_index(Role::Queen)] != 0,
            to_opponent_king: (king_square(turn, OPPONENT).distance(to) as u8).saturating_sub(2),
            best_victim: Victim::best(turn),
            pawn_could_take_pawn: pawn_can_take_pawn(turn),
            promotion: optional_role_index(turn.played.promotion()),
            castling_rights: turn.castling & OWN_CASTLING_RIGHTS,
        }
    }

    #[inline(always)]
    fn is_pawn_capture(&self) -> bool {
        self.role == role_index(Role::Pawn) && self.captured > 0
    }
}

impl ClockFeatures {
    #[inline(always)]
    fn new(timing: Timing, last_spent: f32) -> Self {
        let clocks = [timing.before, timing.after, timing.opponent];
        Self {
            whole_seconds: clocks.iter().all(|&clock| clock == (clock as i32) as f32),
            spent: bucket(timing.spent, &SPENT_EDGES),
            coarse_spent: bucket(timing.spent, &COARSE_SPENT_EDGES),
            last_spent: bucket(last_spent, &COARSE_SPENT_EDGES),
            opponent_spent: bucket(timing.opponent_spent, &COARSE_SPENT_EDGES),
            coarse_remaining: bucket(timing.before, &COARSE_CLOCK_EDGES),
            remaining_share: bucket(timing.after / timing.allowance, &CLOCK_SHARE_EDGES),
            lead_share: bucket((timing.after - timing.opponent) / timing.allowance, &LEAD_SHARE_EDGES),
        }
    }
}

impl MoveKind {
    #[inline(always)]
    fn of_non_capture(role: Role, distance: u32, was_in_check: bool) -> Self {
        if was_in_check {
            Self::CheckEvasion
        } else if role == Role::King && distance > 1 {
            Self::Castling
        } else if role == Role::Pawn {
            Self::PawnMove
        } else {
            Self::Quiet
        }
    }
}

impl OpponentMove {
    #[inline(always)]
    fn new(captured: bool, gave_check: bool) -> Self {
        if captured {
            Self::Capture
        } else if gave_check {
            Self::Check
        } else {
            Self::Quiet
        }
    }
}

impl Wing {
    #[inline(always)]
    fn of(file: File) -> Self {
        match file {
            File::A | File::B | File::C => Self::Queenside,
            File::D | File::E => Self::Centre,
            File::F | File::G | File::H => Self::Kingside,
        }
    }
}

impl Victim {
    #[inline(always)]
    fn best(turn: &Turn) -> Self {
        let can_take =
            |role| turn.pieces(OPPONENT, role).into_iter().any(|at| is_attacked_by(turn, at, MOVER));
        if can_take(Role::Queen) {
            Self::Queen
        } else if can_take(Role::Rook) {
            Self::Rook
        } else if can_take(Role::Bishop) || can_take(Role::Knight) {
            Self::Minor
        } else {
            Self::None
        }
    }
}

#[inline(always)]
fn distance_bucket(squares: u32) -> usize {
    match squares {
        0 | 1 => 0,
        2 => 1,
        3 | 4 => 2,
        _ => 3,
    }
}

/// In pawns.
#[inline(always)]
fn material(turn: &Turn, colour: Color) -> i32 {
    Role::ALL
        .into_iter()
        .zip(PIECE_VALUES)
        .map(|(role, value)| turn.pieces(colour, role).count() as i32 * value)
        .sum()
}

/// Any bytes are a valid [`Turn`], so there may be no king.
#[inline(always)]
fn king_square(turn: &Turn, colour: Color) -> Square {
    turn.pieces(colour, Role::King).first().unwrap_or(Square::E1)
}

#[inline(always)]
fn is_in_check(turn: &Turn, colour: Color) -> bool {
    turn.pieces(colour, Role::King).into_iter().any(|king| is_attacked_by(turn, king, !colour))
}

/// Whether the mover's `role` on `square` attacks a piece that is worth more.
#[inline(always)]
fn attacks_more_valuable_piece(turn: &Turn, square: Square, role: Role) -> bool {
    let mut targets = Bitboard::EMPTY;
    for other in Role::ALL {
        if PIECE_VALUES[role_index(other)] > PIECE_VALUES[role_index(role)] {
            targets |= turn.pieces(OPPONENT, other);
        }
    }
    (attacks::attacks(square, role.of(MOVER), turn.occupied()) & targets).any()
}

#[inline(always)]
fn pawn_can_take_pawn(turn: &Turn) -> bool {
    let targets = turn.pieces(OPPONENT, Role::Pawn);
    turn.pieces(MOVER, Role::Pawn)
        .into_iter()
        .any(|pawn| (attacks::pawn_attacks(MOVER, pawn) & targets).any())
}

/// Whether a piece of `colour` attacks `square`.
#[inline(always)]
fn is_attacked_by(turn: &Turn, square: Square, colour: Color) -> bool {
    let pieces = |role| turn.pieces(colour, role);
    let occupied = turn.occupied();
    let attackers = attacks::pawn_attacks(!colour, square) & pieces(Role::Pawn)
        | attacks::knight_attacks(square) & pieces(Role::Knight)
        | attacks::king_attacks(square) & pieces(Role::King)
        | attacks::bishop_attacks(square, occupied) & (pieces(Role::Bishop) | pieces(Role::Queen))
        | attacks::rook_attacks(square, occupied) & (pieces(Role::Rook) | pieces(Role::Queen));
    attackers.any()
}

#[cfg(test)]
mod tests {
    use chessprint_games::{Game, PackedMove, Replay, Side, Span, Windows};

    use super::*;
    use crate::testing::read_moves;

    /// In a game of 3+0, the mover goes from 60 s to 57 s. The opponent has 90 s, and took 1 s.
    const TIMING: Timing = Timing {
        before: 60.0,
        after: 57.0,
        spent: 3.0,
        opponent: 90.0,
        opponent_spent: 1.0,
        allowance: 180.0,
    };

    /// The last of these moves from the start.
    fn last_turn(moves: &str) -> Turn {
        let moves = read_moves(moves);
        let game = Game { moves: &moves, clocks: &[], time_control: None, berserk: [false; 2] };
        let mut windows = Windows::default();
        windows.push(&game, Side::BOTH[(moves.len() - 1) % 2], Span::default()).unwrap();
        *windows.turns().last().unwrap()
    }

    fn features_of(moves: &str) -> BoardFeatures {
        BoardFeatures::new(&last_turn(moves))
    }

    fn features_from_fen(fen: &str, played: &str) -> BoardFeatures {
        let replay = Replay::from_fen(fen).unwrap();
        BoardFeatures::new(&replay.turn(PackedMove::read(replay.position(), played).unwrap(), Timing::ABSENT))
    }

    /// The rows of 1. e4, with these inputs hidden.
    fn rows_with(hidden: Hidden, timing: Timing) -> [u32; CROSSES] {
        table_rows(&Turn { hidden, ..last_turn("e4") }, timing, 0.5)
    }

    #[test]
    fn the_first_move_is_described() {
        let features = features_of("e4");
        assert_eq!(features.black, 0);
        assert_eq!(features.role, role_index(Role::Pawn));
        assert_eq!(features.to, usize::from(Square::E4));
        assert_eq!(features.number, 0);
        assert_eq!(features.phase, 0);
        assert_eq!(features.advance, 3 + 2);
        assert_eq!(features.distance, 1, "two squares");
        assert_eq!(features.kind, MoveKind::PawnMove);
        assert_eq!(features.opponent_move, OpponentMove::Quiet);
        assert_eq!(features.legal_moves, 4, "17 to 24");
        assert_eq!(features.material_lead, 3, "level");
        assert_eq!(features.non_pawns, 4, "15 or more");
        assert_eq!(features.king_wing, Wing::Centre);
        assert_eq!(features.castling_rights, 3);
        assert_eq!(features.to_opponent_king, 4 - 2);
        assert_eq!(features.best_victim, Victim::None);
        assert!(features.has_queens);
        assert!(!features.is_attacked);
        assert!(!features.is_defended);
    }

    #[test]
    fn blacks_moves_are_mirrored() {
        let features = features_of("e4 Nf6");
        assert_eq!(features.black, 1);
        assert_eq!(features.to, usize::from(Square::F3));
        assert_eq!(features.advance, 3 + 2);
        assert_eq!(features.kind, MoveKind::Quiet);
        assert!(features.is_defended);
        assert!(!features.threatens, "a pawn is worth less than the knight");
    }

    #[test]
    fn a_pawn_capture_is_described() {
        let features = features_of("e4 d5 exd5");
        assert_eq!(features.captured, optional_role_index(Some(Role::Pawn)));
        assert_eq!(features.kind, MoveKind::Capture);
        assert!(features.is_pawn_capture());
        assert!(features.pawn_could_take_pawn);
        assert!(features.same_piece);
        assert!(features.was_attacked, "by the pawn on d5");
        assert!(features.is_attacked, "by the queen");
        assert!(!features.recaptures);
    }

    #[test]
    fn a_recapture_is_made_or_declined() {
        let made = features_of("e4 d5 exd5 Qxd5");
        assert_eq!(made.kind, MoveKind::Recapture);
        assert_eq!(made.opponent_move, OpponentMove::Capture);
        assert_eq!(made.material_lead, 2, "a pawn down");
        assert_eq!(made.distance, 2, "three squares");
        assert!(made.recaptures);

        let declined = features_of("e4 d5 exd5 Nf6");
        assert!(declined.could_recapture);
        assert!(!declined.recaptures);
    }

    #[test]
    fn a_check_is_given_and_evaded() {
        assert!(features_of("e4 d5 Bb5").gives_check);
        assert!(!features_of("e4 e5 Bb5").gives_check, "the pawn on d7 is in the way");

        let evasion = features_of("e4 d5 Bb5 c6");
        assert_eq!(evasion.kind, MoveKind::CheckEvasion);
        assert_eq!(evasion.opponent_move, OpponentMove::Check);
        assert_eq!(evasion.legal_moves, 2, "five ways to block");
        assert!(evasion.threatens, "the pawn attacks the bishop");
    }

    #[test]
    fn castling_moves_the_king_to_a_wing_and_ends_the_rights() {
        let castling = features_of("e4 e5 Nf3 Nc6 Bc4 Bc5 O-O");
        assert_eq!(castling.kind, MoveKind::Castling);
        assert_eq!(castling.to, usize::from(Square::G1));
        assert_eq!(castling.castling_rights, 3);

        let next = features_of("e4 e5 Nf3 Nc6 Bc4 Bc5 O-O Nf6 d3");
        assert_eq!(next.king_wing, Wing::Kingside);
        assert_eq!(next.castling_rights, 0);
        assert_eq!(features_of("h4 a6 Rh3 a5 e4").castling_rights, 1, "only the queenside");
    }

    #[test]
    fn the_best_victim_counts_whether_or_not_it_is_taken() {
        assert_eq!(features_of("e4 e5 Nf3 Qh4 a3").best_victim, Victim::Queen);
        assert_eq!(features_of("e4 e5 Nf3 Nc6 Bb5 a6 Ba4").best_victim, Victim::Minor);
    }

    #[test]
    fn a_promotion_in_an_ending_is_described() {
        let features = features_from_fen("r6k/1P6/8/8/8/8/8/1K6 w - - 0 60", "b8=N");
        assert_eq!(features.promotion, optional_role_index(Some(Role::Knight)));
        assert_eq!(features.best_victim, Victim::Rook);
        assert_eq!(features.material_lead, 1, "two to four pawns down");
        assert_eq!(features.non_pawns, 0);
        assert_eq!(features.phase, 6, "30 moves or more");
        assert_eq!(features.king_wing, Wing::Queenside);
        assert!(!features.has_queens);
    }

    #[test]
    fn a_move_that_repeats_a_position_is_marked() {
        assert_eq!(features_of("Nf3 Nf6 Ng1").repeats, 0);
        assert_eq!(features_of("Nf3 Nf6 Ng1 Ng8").repeats, 1);
    }

    #[test]
    fn clocks_are_bucketed() {
        let features = ClockFeatures::new(TIMING, 0.5);
        assert!(features.whole_seconds);
        assert_eq!(features.spent, 13, "2.6 to 3.3 s");
        assert_eq!(features.coarse_spent, 4, "2.2 to 4.5 s");
        assert_eq!(features.last_spent, 1, "0.25 to 0.65 s");
        assert_eq!(features.opponent_spent, 2, "0.65 to 1.2 s");
        assert_eq!(features.coarse_remaining, 4, "45 to 100 s");
        assert_eq!(features.remaining_share, 8, "57 of 180 s is 30% to 38%");
        assert_eq!(features.lead_share, 2, "33 of 180 s behind is 10% to 20%");
        assert!(!ClockFeatures::new(Timing { after: 57.3, ..TIMING }, 0.5).whole_seconds);
    }

    #[test]
    fn absent_clocks_take_the_last_buckets() {
        let features = ClockFeatures::new(Timing::ABSENT, f32::NAN);
        assert!(!features.whole_seconds);
        assert_eq!(features.spent, 24);
        assert_eq!(features.coarse_spent, 8);
        assert_eq!(features.last_spent, 8);
        assert_eq!(features.opponent_spent, 8);
        assert_eq!(features.coarse_remaining, 6);
        assert_eq!(features.remaining_share, 16);
        assert_eq!(features.lead_share, 11);
    }

    #[test]
    fn each_cross_has_rows_of_its_own() {
        let rows = rows_with(Hidden::NOTHING, TIMING);
        assert_eq!(rows[0], 1 + Square::E4 as u32, "White, a pawn, e4");
        assert_eq!(rows[1], 1 + 2 * 6 * 64, "White, move 0");
        assert!(rows.is_sorted_by(|a, b| a < b));
        assert!((rows[CROSSES - 1] as usize) < TABLE_ROWS);
    }

    #[test]
    fn the_clocks_rows_come_last() {
        let reads_clock = cross_inputs().map(|inputs| ![Hidden::BOARD, Hidden::NOTHING].contains(&inputs));
        let rows = rows_with(Hidden::NOTHING, Timing { before: 0.5, spent: 0.0, ..TIMING });
        assert_eq!(rows.map(|row| row as usize >= FIRST_CLOCK_ROW), reads_clock);
        assert!(rows.contains(&(FIRST_CLOCK_ROW as u32)), "the first move, made at once, in tenths");
    }

    #[test]
    fn a_hidden_input_cannot_reach_the_rows() {
        let cases = [
            (Hidden::MOVE_TIME, Timing { spent: 20.0, ..TIMING }),
            (Hidden::LOW_TIME, Timing { before: 4.0, ..TIMING }),
            (Hidden::OPPONENT_CLOCK, Timing { opponent: 10.0, opponent_spent: 30.0, ..TIMING }),
            (Hidden::OPPONENT_CLOCK_FRACTION, Timing { opponent: 10.0, ..TIMING }),
            (Hidden::CLOCK_FRACTION_AFTER, Timing { after: 5.0, ..TIMING }),
        ];
        for (hidden, changed) in cases {
            assert_ne!(rows_with(Hidden::NOTHING, changed), rows_with(Hidden::NOTHING, TIMING), "{hidden:?}");
            assert_eq!(rows_with(hidden, changed), rows_with(hidden, TIMING), "{hidden:?}");
        }
    }

    #[test]
    fn a_hidden_board_leaves_the_move_number_and_the_clocks() {
        let rows_of = |moves| table_rows(&Turn { hidden: Hidden::BOARD, ..last_turn(moves) }, TIMING, 0.5);
        assert_eq!(rows_of("e4")[0], DROPPED_ROW);
        assert_eq!(rows_of("e4"), rows_of("Nf3"));
        assert_ne!(rows_of("e4"), rows_of("e4 e5 Nf3"));
        assert_ne!(rows_with(Hidden::BOARD, TIMING), rows_with(Hidden::BOARD, Timing::ABSENT));
    }
}
