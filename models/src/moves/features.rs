//! The move networks' inputs besides the planes: the ratings, the context of a move, and each legal move's features.
//!
//! A [`Turn`] shows the board from the mover's side, so here White is always the mover.

use chessprint_games::{PackedMove, Timing, Turn, policy};
use shakmaty::{Board, Chess, Color, Move, Position, Square};

use crate::{
    feature_cross::{bucket, feature_crosses, optional_role_index, role_index},
    tactics::{HangingPiece, hanging_pieces, static_exchange_gain},
};

const MOVER: Color = Color::White;
const OPPONENT: Color = Color::Black;

// The edges of the buckets. Times are in seconds, and material is in pawns.
const CLOCK_EDGES: [f32; 11] = [3.0, 6.0, 10.0, 15.0, 25.0, 40.0, 70.0, 120.0, 200.0, 400.0, 900.0];
const SPENT_EDGES: [f32; 6] = [0.5, 1.2, 2.5, 5.0, 10.0, 25.0];
const ALLOWANCE_EDGES: [f32; 5] = [30.0, 180.0, 480.0, 1500.0, 5000.0];
const RATING_LEAD_EDGES: [f32; 6] = [-300.0, -150.0, -50.0, 50.0, 150.0, 300.0];
const GAIN_EDGES: [f32; 6] = [-3.5, -1.5, -0.5, 0.5, 1.5, 3.5];
const HANGING_EDGES: [f32; 3] = [0.5, 1.5, 3.5];
const PIECE_COUNT_EDGES: [f32; 3] = [12.5, 20.5, 28.5];
/// Each of so many first moves has a bucket of its own. Later ones share theirs.
const EXACT_MOVE_NUMBERS: u16 = 8;
const MOVES_PER_LATER_BUCKET: u16 = 4;

// A rating is a scaled number and not a bucket, so that a model can extrapolate to those that it has not seen.
const TYPICAL_RATING: f32 = 2000.0;
const RATING_SCALE: f32 = 500.0;
const MAX_RATING: u16 = 3500;
/// The length of [`rating_inputs`].
pub const RATING_INPUTS: usize = 4;

/// For the mover and then the opponent: 1 if the rating is known, and the scaled rating.
pub fn rating_inputs([own, opponent]: [u16; 2]) -> [f32; RATING_INPUTS] {
    [(own > 0).into(), scaled_rating(own), (opponent > 0).into(), scaled_rating(opponent)]
}

fn scaled_rating(rating: u16) -> f32 {
    if rating == 0 { 0.0 } else { (f32::from(rating.min(MAX_RATING)) - TYPICAL_RATING) / RATING_SCALE }
}

/// The circumstances of a move, as buckets. In all but `move_number` the last bucket means "unknown".
struct ContextFeatures {
    own_clock: usize,
    opponent_clock: usize,
    /// The time that the opponent spent on their last move.
    opponent_spent: usize,
    /// The time that the mover spent on their last move.
    own_last_spent: usize,
    /// The base time plus 40 increments.
    allowance: usize,
    /// The mover's rating less the opponent's.
    rating_lead: usize,
    move_number: u16,
}

feature_crosses! {
    crosses: CONTEXT_CROSSES,
    rows: CONTEXT_TABLE_ROWS,
    fn cross_context(features: ContextFeatures) {
        [features.own_clock; 13],
        [features.opponent_clock; 13],
        [features.opponent_spent; 8],
        [features.own_last_spent; 8],
        [features.allowance; 7],
        [features.rating_lead; 8],
        [features.move_number; 20],
    }
}

impl ContextFeatures {
    fn new(plies: &[Turn], turn: &Turn, [own_rating, opponent_rating]: [u16; 2], reads_clocks: bool) -> Self {
        let timing_of = |turn: &Turn| if reads_clocks { turn.timing } else { Timing::ABSENT };
        let timing = timing_of(turn);
        let own_last_spent = match plies {
            // In the opponent's turn, the mover was the opponent.
            [.., opponents_turn, _] => timing_of(opponents_turn).opponent_spent,
            _ => f32::NAN,
        };
        let rating_lead = if own_rating == 0 || opponent_rating == 0 {
            f32::NAN
        } else {
            f32::from(own_rating) - f32::from(opponent_rating)
        };
        let later_moves = turn.number.saturating_sub(EXACT_MOVE_NUMBERS);
        Self {
            own_clock: bucket(timing.before, &CLOCK_EDGES),
            opponent_clock: bucket(timing.opponent, &CLOCK_EDGES),
            opponent_spent: bucket(timing.opponent_spent, &SPENT_EDGES),
            own_last_spent: bucket(own_last_spent, &SPENT_EDGES),
            allowance: bucket(timing.allowance, &ALLOWANCE_EDGES),
            rating_lead: bucket(rating_lead, &RATING_LEAD_EDGES),
            move_number: turn.number.min(EXACT_MOVE_NUMBERS) + later_moves / MOVES_PER_LATER_BUCKET,
        }
    }
}

/// The table rows of the clocks, the rating lead and the move number of `turn`, which is the last of `plies`.
pub fn context_rows(
    plies: &[Turn],
    turn: &Turn,
    ratings: [u16; 2],
    reads_clocks: bool,
) -> [u32; CONTEXT_CROSSES] {
    cross_context(ContextFeatures::new(plies, turn, ratings, reads_clocks))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CheckStatus {
    None,
    Check,
    Mate,
}

/// How a move relates to the mover's previous one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FollowUp {
    OtherPiece,
    SamePiece,
    /// The same piece goes back to where it came from.
    Reversal,
}

/// What a player sees of a legal move without calculating.
///
/// The `hanging` fields are buckets of what a static exchange would lose: nothing, a pawn, up to three, or more.
struct MoveFeatures {
    /// The [`role_index`] of the piece that moves.
    role: usize,
    from: Square,
    /// In castling, the rook's square.
    to: Square,
    /// The [`optional_role_index`] of the piece that is captured.
    captured: usize,
    /// 0 for an ordinary move, 1 for castling, and for a promotion from 2 for a knight to 5 for a queen.
    special: usize,
    /// The bucket of what the move wins by static exchange. The middle one, 3, is for nothing.
    gain: usize,
    check: CheckStatus,
    /// The piece that moves, on the square that it leaves.
    moved_piece_hanging: usize,
    /// The worst of the mover's pieces, before the move.
    own_hanging_before: usize,
    /// The worst of the mover's other pieces, after the move.
    own_hanging_after: usize,
    /// The worst of the opponent's pieces, before the move.
    opponent_hanging_before: usize,
    /// The worst of the opponent's pieces, after the move.
    opponent_hanging_after: usize,
    /// The move captures on the square that the opponent has just moved to.
    captures_last_moved: bool,
    follow_up: FollowUp,
    /// King's steps from the target square to the opponent's king.
    to_opponent_king: usize,
    /// The bucket of the number of pieces and pawns on the board.
    phase: usize,
}

feature_crosses! {
    crosses: MOVE_CROSSES,
    rows: MOVE_TABLE_ROWS,
    fn cross_move(it: MoveFeatures) {
        [it.role; 6, it.to; 64],
        [it.role; 6, it.from; 64],
        [it.role; 6, it.captured; 6, it.gain; 7],
        [it.role; 6, it.check as usize; 3, it.gain; 7],
        [it.moved_piece_hanging; 4, it.own_hanging_before; 4, it.gain; 7],
        [it.own_hanging_before; 4, it.own_hanging_after; 4, it.gain; 7, it.check as usize; 3],
        [it.opponent_hanging_before; 4, it.opponent_hanging_after; 4, it.gain; 7],
        [it.role; 6, it.captures_last_moved; 2, it.follow_up as usize; 3, it.moved_piece_hanging > 0; 2],
        [it.role; 6, it.to_opponent_king; 8, it.phase; 4],
        [it.special; 6, it.phase; 4],
    }
}

/// A position, with what the features of all its moves have in common.
struct MoveEncoder<'a> {
    turn: &'a Turn,
    position: &'a Chess,
    own_hanging: Vec<HangingPiece>,
    own_hanging_before: usize,
    opponent_hanging_before: usize,
}

impl<'a> MoveEncoder<'a> {
    fn new(turn: &'a Turn, position: &'a Chess) -> Self {
        let own_hanging: Vec<_> = hanging_pieces(position.board(), MOVER).collect();
        Self {
            turn,
            position,
            own_hanging_before: worst_loss_bucket(own_hanging.iter().copied()),
            opponent_hanging_before: worst_loss_bucket(hanging_pieces(position.board(), OPPONENT)),
            own_hanging,
        }
    }

    #[inline]
    fn features(&self, played: Move) -> MoveFeatures {
        let board = self.position.board();
        let from = policy::origin(played);
        let to = played.to();
        let mut after = self.position.clone();
        after.play_unchecked(played);
        let moved_piece = self.own_hanging.iter().copied().filter(|piece| piece.square == from);
        MoveFeatures {
            role: role_index(played.role()),
            from,
            to,
            captured: optional_role_index(played.capture()),
            special: if played.is_castle() { 1 } else { optional_role_index(played.promotion()) },
            gain: bucket(static_exchange_gain(played, after.board()) as f32, &GAIN_EDGES),
            check: CheckStatus::in_position(&after),
            moved_piece_hanging: worst_loss_bucket(moved_piece),
            own_hanging_before: self.own_hanging_before,
            own_hanging_after: hanging_elsewhere(after.board(), MOVER, to),
            opponent_hanging_before: self.opponent_hanging_before,
            opponent_hanging_after: hanging_elsewhere(after.board(), OPPONENT, to),
            captures_last_moved: self.turn.previous.to() == to && played.is_capture(),
            follow_up: FollowUp::new(self.turn.own_previous, from, to),
            to_opponent_king: board.king_of(OPPONENT).map_or(0, |king| king.distance(to) as usize),
            phase: bucket(board.occupied().count() as f32, &PIECE_COUNT_EDGES),
        }
    }
}

impl CheckStatus {
    fn in_position(position: &Chess) -> Self {
        if !position.is_check() {
            Self::None
        } else if position.is_checkmate() {
            Self::Mate
        } else {
            Self::Check
        }
    }
}

impl FollowUp {
    fn new(previous: PackedMove, from: Square, to: Square) -> Self {
        if previous == PackedMove::NONE || previous.to() != from {
            Self::OtherPiece
        } else if previous.from() == to {
            Self::Reversal
        } else {
            Self::SamePiece
        }
    }
}

fn worst_loss_bucket(pieces: impl Iterator<Item = HangingPiece>) -> usize {
    let worst = pieces.map(|piece| piece.loss).max().unwrap_or(0);
    bucket(worst as f32, &HANGING_EDGES)
}

/// The bucket of the worst hanging piece of `side`, but for one on `square`.
fn hanging_elsewhere(board: &Board, side: Color, square: Square) -> usize {
    worst_loss_bucket(hanging_pieces(board, side).filter(|piece| piece.square != square))
}

/// The table rows of each legal move: (legal moves, [`MOVE_CROSSES`]).
pub fn move_rows(turn: &Turn, position: &Chess, legal_moves: &[Move]) -> Vec<u32> {
    let encoder = MoveEncoder::new(turn, position);
    legal_moves.iter().flat_map(|&played| cross_move(encoder.features(played))).collect()
}
