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

#[cfg(test)]
mod tests {
    use chessprint_games::notation;
    use shakmaty::Role;

    use super::*;
    use crate::testing::{plies, turn_from_fen};

    // The buckets of `gain`.
    const LOSES_OVER_THREE: usize = 0;
    const EVEN: usize = 3;
    const WINS_A_PAWN: usize = 4;
    const WINS_TWO_OR_THREE: usize = 5;
    const WINS_OVER_THREE: usize = 6;
    // The buckets of the `hanging` features.
    const NOTHING_HANGS: usize = 0;
    const A_PAWN_HANGS: usize = 1;
    const UP_TO_THREE_HANG: usize = 2;
    const OVER_THREE_HANG: usize = 3;

    /// `played` is written as the mover sees the board.
    fn features_of(turn: &Turn, played: &str) -> MoveFeatures {
        let position = turn.to_chess().unwrap();
        let played = notation::read(&position, played.as_bytes()).unwrap();
        MoveEncoder::new(turn, &position).features(played)
    }

    fn features_after(moves: &str, played: &str) -> MoveFeatures {
        features_of(plies(moves).last().unwrap(), played)
    }

    /// White's third move in a game of 5+0, with 250 s against 30 s. White last took 7 s, and then Black 2 s.
    fn context(ratings: [u16; 2], reads_clocks: bool) -> ContextFeatures {
        let mut plies = plies("e4 e5 Nf3 Nc6");
        plies[3].timing = Timing { opponent_spent: 7.0, ..Timing::ABSENT };
        plies[4].timing =
            Timing { before: 250.0, opponent: 30.0, opponent_spent: 2.0, allowance: 300.0, ..Timing::ABSENT };
        ContextFeatures::new(&plies, &plies[4], ratings, reads_clocks)
    }

    #[test]
    fn a_quiet_first_move_wins_and_risks_nothing() {
        let features = features_after("", "Nf3");
        assert_eq!(features.role, role_index(Role::Knight));
        assert_eq!(features.from, Square::G1);
        assert_eq!(features.to, Square::F3);
        assert_eq!(features.captured, 0);
        assert_eq!(features.special, 0);
        assert_eq!(features.gain, EVEN);
        assert_eq!(features.check, CheckStatus::None);
        assert_eq!(features.own_hanging_after, NOTHING_HANGS);
        assert_eq!(features.follow_up, FollowUp::OtherPiece);
        assert_eq!(features.to_opponent_king, 5);
        assert_eq!(features.phase, 3, "32 pieces");
    }

    #[test]
    fn taking_an_undefended_pawn_wins_it() {
        let features = features_after("e4 e5 Nf3 a6", "Nxe5");
        assert_eq!(features.captured, optional_role_index(Some(Role::Pawn)));
        assert_eq!(features.gain, WINS_A_PAWN);
        assert_eq!(features.opponent_hanging_before, A_PAWN_HANGS);
        assert_eq!(features.opponent_hanging_after, NOTHING_HANGS);
        assert_eq!(features.follow_up, FollowUp::SamePiece);
        assert!(!features.captures_last_moved);
    }

    #[test]
    fn taking_a_defended_pawn_with_the_queen_loses_her() {
        let features = features_after("e4 e5 Qh5 Nc6", "Qxe5");
        assert_eq!(features.gain, LOSES_OVER_THREE);
        assert_eq!(features.check, CheckStatus::Check);
        assert_eq!(features.own_hanging_after, NOTHING_HANGS, "the piece that moved counts in the gain");
    }

    #[test]
    fn a_recapture_by_black_is_seen_from_blacks_side() {
        // On the real board this is dxc6.
        let features = features_after("e4 e5 Nf3 Nc6 Bb5 a6 Bxc6", "dxc3");
        assert_eq!(features.from, Square::D2);
        assert_eq!(features.captured, optional_role_index(Some(Role::Bishop)));
        assert_eq!(features.gain, WINS_TWO_OR_THREE);
        assert!(features.captures_last_moved);
    }

    #[test]
    fn mate_is_told_from_check() {
        assert_eq!(features_after("e4 e5 Bc4 Nc6 Qh5 Nf6", "Qxf7").check, CheckStatus::Mate);
        assert_eq!(features_after("e4 e5 Bc4 Nc6 Qh5 Nf6", "Bxf7").check, CheckStatus::Check);
    }

    #[test]
    fn a_hanging_piece_is_saved_or_left() {
        // The pawn on d5 attacks the knight on e4.
        let turn = turn_from_fen("4k3/8/8/3p4/4N3/8/8/4K3 w - - 0 1");
        let saved = features_of(&turn, "Nc3");
        assert_eq!(saved.moved_piece_hanging, UP_TO_THREE_HANG);
        assert_eq!(saved.own_hanging_before, UP_TO_THREE_HANG);
        assert_eq!(saved.own_hanging_after, NOTHING_HANGS);
        assert_eq!(saved.opponent_hanging_after, A_PAWN_HANGS, "the knight now attacks d5");
        assert_eq!(saved.phase, 0, "4 pieces");

        let left = features_of(&turn, "Kd1");
        assert_eq!(left.moved_piece_hanging, NOTHING_HANGS);
        assert_eq!(left.own_hanging_after, UP_TO_THREE_HANG);
    }

    #[test]
    fn a_fork_makes_a_rook_hang() {
        let features = features_of(&turn_from_fen("r3k3/8/8/3N4/8/8/8/4K3 w - - 0 1"), "Nc7");
        assert_eq!(features.opponent_hanging_before, NOTHING_HANGS);
        assert_eq!(features.opponent_hanging_after, OVER_THREE_HANG);
    }

    #[test]
    fn castling_and_promotions_are_special() {
        let turn = turn_from_fen("4k3/P7/8/8/8/8/8/4K2R w K - 0 1");
        let castling = features_of(&turn, "O-O");
        assert_eq!(castling.special, 1);
        assert_eq!(castling.role, role_index(Role::King));
        assert_eq!(castling.to, Square::H1);
        assert_eq!(castling.captured, 0);

        let queen = features_of(&turn, "a8=Q");
        assert_eq!(queen.special, 5);
        assert_eq!(queen.gain, WINS_OVER_THREE);
        let knight = features_of(&turn, "a8=N");
        assert_eq!(knight.special, 2);
        assert_eq!(knight.gain, WINS_TWO_OR_THREE);
    }

    #[test]
    fn en_passant_captures_a_pawn() {
        assert_eq!(features_after("e4 a6 e5 d5", "exd6").captured, optional_role_index(Some(Role::Pawn)));
    }

    #[test]
    fn going_back_is_a_reversal() {
        assert_eq!(features_after("Nf3 Nf6", "Ng1").follow_up, FollowUp::Reversal);
    }

    #[test]
    fn ratings_are_centred_and_capped_and_may_be_unknown() {
        assert_eq!(rating_inputs([2500, 1000]), [1.0, 1.0, 1.0, -2.0]);
        assert_eq!(rating_inputs([0, 2000]), [0.0, 0.0, 1.0, 0.0]);
        assert_eq!(rating_inputs([9000, 0]), [1.0, 3.0, 0.0, 0.0]);
    }

    #[test]
    fn the_context_buckets_clocks_and_ratings() {
        let features = context([1700, 1500], true);
        assert_eq!(features.own_clock, 9, "200 to 400 s");
        assert_eq!(features.opponent_clock, 5, "25 to 40 s");
        assert_eq!(features.opponent_spent, 2, "1.2 to 2.5 s");
        assert_eq!(features.own_last_spent, 4, "5 to 10 s");
        assert_eq!(features.allowance, 2, "180 to 480 s");
        assert_eq!(features.rating_lead, 5, "150 to 300 points ahead");
        assert_eq!(features.move_number, 2);
    }

    #[test]
    fn unread_clocks_and_a_missing_rating_are_unknown() {
        let features = context([1700, 0], false);
        assert_eq!(features.own_clock, 12);
        assert_eq!(features.opponent_clock, 12);
        assert_eq!(features.opponent_spent, 7);
        assert_eq!(features.own_last_spent, 7);
        assert_eq!(features.allowance, 6);
        assert_eq!(features.rating_lead, 7);
    }

    #[test]
    fn later_moves_share_a_bucket_in_fours() {
        let bucket_of = |number| {
            let turn = Turn { number, ..plies("")[0] };
            ContextFeatures::new(&[turn], &turn, [0; 2], true).move_number
        };
        assert_eq!([7, 8, 11, 12, 40].map(bucket_of), [7, 8, 8, 9, 16]);
    }
}
