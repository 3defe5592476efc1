//! The compact outcome network's input: the terms of a classical evaluation, taken after a quiescence search.
//!
//! A position is encoded once from each side's perspective, so that the same weights evaluate both. A [`Turn`] shows
//! the board from the mover's side, so here White is the mover. The terms of one side are in [`super::side_features`].
//!
//! The structs are laid out as rows of the first layer's input, so the order of their fields is part of a model's file
//! format. Each feature is scaled to a size of about 1.

use std::cell::OnceCell;

use bytemuck::{Pod, Zeroable};
use chessprint_games::{Timing, Turn};
use chessprint_nn::SQUARES;
use shakmaty::{Board, Chess, Color, Piece, Position, Role, Square};

use super::{
    network::MAX_PIECES,
    side_features::{PlayerState, SideFeatures, whole_files},
};
use crate::{
    feature_cross::role_index,
    tactics::{QuietPosition, material_balance, quiescence_search},
};

/// The length of [`DenseFeatures`].
pub const DENSE_FEATURES: usize = size_of::<DenseFeatures>() / size_of::<f32>();
/// The rows of the piece-square table.
pub const PIECE_SQUARE_ROWS: usize = 2 * Role::ALL.len() * SQUARES;
/// The material so many plies ago shows whether a lead has lasted.
const LAGS: [usize; 4] = [1, 2, 4, 7];
/// The rating points in one unit of the rating features here.
const RATING_LEAD_SCALE: f32 = 200.0;
/// In those units.
const MAX_RATING_LEAD: f32 = 4.0;
// The two sides' bits of `Turn::castling`.
const OWN_CASTLING_RIGHTS: u8 = 0b0011;
const OPPONENT_CASTLING_RIGHTS: u8 = 0b1100;

/// A position as one side sees it.
pub struct Perspective {
    pub dense: DenseFeatures,
    /// Each piece's row in the piece-square table.
    pub pieces: Vec<u32>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DenseFeatures {
    own: SideFeatures,
    opponent: SideFeatures,
    signed: SignedFeatures,
    shared: SharedFeatures,
}

/// Described from the mover's perspective. From the opponent's, each has the opposite sign.
///
/// Material is [squashed](squash_material).
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SignedFeatures {
    /// Always 1.
    to_move: f32,
    /// 1 for White on the real board, and -1 for Black.
    colour: f32,
    /// 0 unless both ratings are known.
    rating_lead: f32,
    /// The logarithm of the ratio of the clocks. 0 unless both are known.
    clock_lead: f32,
    /// The lead in material after the quiescence search.
    quiet_material: f32,
    /// The part of that lead which was also there at each of the [`LAGS`].
    lasting_material: f32,
    /// The lead in material as the board stands.
    board_material: f32,
    /// How much worse the quiescence search ends if the mover passes.
    threat: f32,
    /// `quiet_material` at each of the [`LAGS`].
    earlier_material: [f32; LAGS.len()],
    /// The sign of `quiet_material`.
    is_ahead: f32,
    in_check: f32,
}

/// The same from both perspectives.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SharedFeatures {
    ply: f32,
    /// The ply on a finer scale, which stops at 30.
    opening_ply: f32,
    halfmove_clock: f32,
    is_repetition: f32,
    /// Among the last [`Turn::HISTORY`] plies.
    recent_repetitions: f32,
    /// Among the last [`Turn::HISTORY`] plies.
    recent_captures: f32,
    /// Each side has one bishop, and they are on squares of different colours.
    opposite_bishops: f32,
    /// Besides kings and pawns there is nothing but bishops.
    only_bishops: f32,
    /// Besides kings and pawns there is nothing but rooks.
    only_rooks: f32,
    only_pawns: f32,
    /// Pairs of pawns that block each other.
    blocked_pawns: f32,
    /// Files on which only one side has a pawn.
    half_open_files: f32,
    /// The files between the kings.
    king_file_distance: f32,
    /// White's pieces that have one of Black's on the mirrored square.
    symmetry: f32,
    /// The size of the rating lead, whoever has it.
    rating_gap: f32,
}

impl DenseFeatures {
    pub fn as_slice(&self) -> &[f32] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }
}

/// Encodes the positions of one game. Each ply's quiescence search is made when first needed, and kept.
pub struct GameEncoder<'a> {
    plies: &'a [Turn],
    quiet_positions: Vec<OnceCell<QuietPosition>>,
}

impl<'a> GameEncoder<'a> {
    pub fn new(plies: &'a [Turn]) -> Self {
        Self { plies, quiet_positions: vec![OnceCell::new(); plies.len()] }
    }

    /// The position at `ply` from the mover's perspective, and then the opponent's. `ratings` are in that order too.
    pub fn perspectives(&self, ply: usize, ratings: [u16; 2], reads_clocks: bool) -> [Perspective; 2] {
        let turn = &self.plies[ply];
        let timing = if reads_clocks { turn.timing } else { Timing::ABSENT };
        let [mover_rating, opponent_rating] = ratings;
        let mover_state = PlayerState {
            rating: mover_rating,
            clock: timing.before,
            can_castle: turn.castling & OWN_CASTLING_RIGHTS != 0,
        };
        let opponent_state = PlayerState {
            rating: opponent_rating,
            clock: timing.opponent,
            can_castle: turn.castling & OPPONENT_CASTLING_RIGHTS != 0,
        };

        let board = self.quiet_position(ply).position.board();
        let mut opponent_board = board.clone();
        opponent_board.mirror();
        let mover = SideFeatures::of_white(board, mover_state);
        let opponent = SideFeatures::of_white(&opponent_board, opponent_state);
        let rating_lead = rating_lead(mover_rating, opponent_rating);
        let signed = self.signed_features(ply, rating_lead, timing);
        let shared = self.shared_features(ply, rating_lead);
        [
            Perspective {
                dense: DenseFeatures { own: mover, opponent, signed, shared },
                pieces: piece_square_rows(board),
            },
            Perspective {
                dense: DenseFeatures { own: opponent, opponent: mover, signed: signed.negated(), shared },
                pieces: piece_square_rows(&opponent_board),
            },
        ]
    }

    /// Bytes that are no position count as the starting position.
    fn position(&self, ply: usize) -> Chess {
        self.plies[ply].to_chess().unwrap_or_default()
    }

    fn quiet_position(&self, ply: usize) -> &QuietPosition {
        self.quiet_positions[ply].get_or_init(|| quiescence_search(&self.position(ply)))
    }

    /// The lead in material that the mover at `ply` had `lag` plies before. 0 before the game's start.
    fn earlier_lead(&self, ply: usize, lag: usize) -> i32 {
        let Some(earlier) = ply.checked_sub(lag) else { return 0 };
        let score = self.quiet_position(earlier).score;
        if lag.is_multiple_of(2) { score } else { -score }
    }

    fn signed_features(&self, ply: usize, rating_lead: f32, timing: Timing) -> SignedFeatures {
        let position = self.position(ply);
        let lead = self.quiet_position(ply).score;
        let earlier_leads = LAGS.map(|lag| self.earlier_lead(ply, lag));
        let mut lasting_lead = lead;
        for earlier in earlier_leads {
            lasting_lead = lasting_lead.clamp(earlier.min(0), earlier.max(0));
        }
        let threat = match position.clone().swap_turn() {
            // The search's score is then the opponent's.
            Ok(after_pass) => lead + quiescence_search(&after_pass).score,
            // A side that is in check cannot pass.
            Err(_) => 0,
        };
        let clock_lead = (timing.before.ln_1p() - timing.opponent.ln_1p()).clamp(-3.0, 3.0);
        SignedFeatures {
            to_move: 1.0,
            colour: if self.plies[ply].black == 0 { 1.0 } else { -1.0 },
            rating_lead: rating_lead.clamp(-MAX_RATING_LEAD, MAX_RATING_LEAD),
            clock_lead: if clock_lead.is_finite() { clock_lead } else { 0.0 },
            quiet_material: squash_material(lead),
            lasting_material: squash_material(lasting_lead),
            board_material: squash_material(material_balance(position.board(), Color::White)),
            threat: squash_material(threat),
            earlier_material: earlier_leads.map(squash_material),
            is_ahead: lead.signum() as f32,
            in_check: position.is_check().into(),
        }
    }

    fn shared_features(&self, ply: usize, rating_lead: f32) -> SharedFeatures {
        let turn = &self.plies[ply];
        let recent = Turn::history(self.plies, ply);
        let board = self.quiet_position(ply).position.board();
        let pieces = board.occupied() & !board.pawns() & !board.kings();
        let white_pawns = board.pawns() & board.white();
        let black_pawns = board.pawns() & board.black();
        let half_open_squares = whole_files(white_pawns) ^ whole_files(black_pawns);
        SharedFeatures {
            ply: (ply as f32 / 40.0).min(4.0),
            opening_ply: (ply as f32 / 10.0).min(3.0),
            halfmove_clock: f32::from(turn.halfmove_clock.min(100)) / 15.0,
            is_repetition: turn.repeated_before.min(1).into(),
            recent_repetitions: recent.iter().filter(|turn| turn.repeated_before > 0).count() as f32 / 2.0,
            recent_captures: recent.iter().filter(|turn| turn.lost > 0).count() as f32 / 3.0,
            opposite_bishops: has_opposite_bishops(board).into(),
            only_bishops: (pieces == board.bishops()).into(),
            only_rooks: (pieces == board.rooks()).into(),
            only_pawns: pieces.is_empty().into(),
            blocked_pawns: (white_pawns.shift(8) & black_pawns).count() as f32 / 2.0,
            half_open_files: half_open_squares.count() as f32 / 16.0,
            king_file_distance: king_file_distance(board) as f32 / 3.0,
            symmetry: (board.white() & board.black().flip_vertical()).count() as f32 / 8.0,
            rating_gap: rating_lead.abs().min(MAX_RATING_LEAD),
        }
    }
}

impl SignedFeatures {
    /// From the other side's perspective.
    fn negated(mut self) -> Self {
        for value in bytemuck::cast_slice_mut::<Self, f32>(std::slice::from_mut(&mut self)) {
            *value = -*value;
        }
        self
    }
}

/// From pawns to between -2 and 2, since a large lead is little better than a clear one.
fn squash_material(pawns: i32) -> f32 {
    (pawns as f32 / 3.0).tanh() * 2.0
}

/// Scaled. 0 unless both ratings are known.
fn rating_lead(own: u16, opponent: u16) -> f32 {
    if own == 0 || opponent == 0 { 0.0 } else { (f32::from(own) - f32::from(opponent)) / RATING_LEAD_SCALE }
}

fn has_opposite_bishops(board: &Board) -> bool {
    let white = (board.bishops() & board.white()).single_square();
    let black = (board.bishops() & board.black()).single_square();
    white.zip(black).is_some_and(|(white, black)| white.is_light() != black.is_light())
}

fn king_file_distance(board: &Board) -> u32 {
    let kings = board.kings();
    kings.first().zip(kings.last()).map_or(0, |(first, last)| first.file().distance(last.file()))
}

fn piece_square_rows(board: &Board) -> Vec<u32> {
    board.iter().map(|(square, piece)| piece_square_row(piece, square)).take(MAX_PIECES).collect()
}

/// White's pieces come first, and within a colour each role has a run of 64 squares.
fn piece_square_row(piece: Piece, square: Square) -> u32 {
    let kind = Role::ALL.len() * usize::from(piece.color.is_black()) + role_index(piece.role);
    (SQUARES * kind + usize::from(square)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{plies, turn_from_fen};

    const NO_RATINGS: [u16; 2] = [0; 2];

    /// The mover's and the opponent's features in the last position.
    fn both_sides(plies: &[Turn], ratings: [u16; 2], reads_clocks: bool) -> [DenseFeatures; 2] {
        let perspectives = GameEncoder::new(plies).perspectives(plies.len() - 1, ratings, reads_clocks);
        perspectives.map(|perspective| perspective.dense)
    }

    fn after_moves(moves: &str) -> DenseFeatures {
        let [mover, _] = both_sides(&plies(moves), NO_RATINGS, true);
        mover
    }

    fn from_fen(fen: &str) -> DenseFeatures {
        let [mover, _] = both_sides(&[turn_from_fen(fen)], NO_RATINGS, true);
        mover
    }

    /// The start, with 10 s for the mover and 120 s for the opponent.
    fn start_with_clocks() -> [Turn; 1] {
        [Turn { timing: Timing { before: 10.0, opponent: 120.0, ..Timing::ABSENT }, ..plies("")[0] }]
    }

    #[track_caller]
    fn assert_near(found: f32, expected: f32) {
        assert!((found - expected).abs() < 1e-3, "{found} for {expected}");
    }

    #[test]
    fn the_starting_position_is_counted() {
        let DenseFeatures { own, opponent, signed, shared } = after_moves("");
        assert_eq!(bytemuck::bytes_of(&own), bytemuck::bytes_of(&opponent));
        assert_eq!(own.material.pawns, 8.0 / 2.0 - 2.5);
        assert_eq!(own.material.queens, 1.0);
        assert_eq!(own.material.bishop_pair, 1.0);
        assert_eq!(own.activity.knight_mobility, 4.0 / 5.0);
        assert_eq!(own.activity.bishop_mobility, 0.0);
        assert_eq!(own.activity.cramped_pieces, 7.0 / 2.0);
        assert_eq!(own.activity.back_rank_pieces, 7.0 / 2.0);
        assert_eq!(own.activity.space, 0.0);
        assert_eq!(own.pawns.connected, 8.0 / 3.0);
        assert_eq!(own.pawns.passed, 0.0);
        assert_eq!(own.king_safety.pawn_shield, 3.0 / 2.0);
        assert_eq!(own.king_safety.can_castle, 1.0);
        assert_eq!(signed.colour, 1.0);
        assert_eq!(signed.quiet_material, 0.0);
        assert_eq!(shared.symmetry, 16.0 / 8.0);
    }

    #[test]
    fn the_opponents_perspective_swaps_the_sides_and_the_signs() {
        let [mover, opponent] = both_sides(&plies("e4"), NO_RATINGS, true);
        assert_eq!(mover.signed.to_move, 1.0);
        assert_eq!(opponent.signed.to_move, -1.0);
        assert_eq!(mover.signed.colour, -1.0);
        assert_eq!(opponent.signed.colour, 1.0);
        assert_eq!(mover.own.activity.bishop_mobility, 0.0);
        assert_eq!(opponent.own.activity.bishop_mobility, 4.0 / 6.0, "e2 to b5, since a pawn attacks a6");
        assert_eq!(bytemuck::bytes_of(&mover.opponent), bytemuck::bytes_of(&opponent.own));
        assert_eq!(bytemuck::bytes_of(&mover.shared), bytemuck::bytes_of(&opponent.shared));
    }

    #[test]
    fn material_is_counted_after_the_recapture() {
        let features = after_moves("e4 d5 exd5");
        assert_near(features.signed.board_material, -0.643); // 2 tanh(-1 / 3)
        assert_eq!(features.signed.quiet_material, 0.0);
        assert_eq!(features.signed.is_ahead, 0.0);
        assert_eq!(features.own.material.pawns, 7.0 / 2.0 - 2.5);
        assert_eq!(features.opponent.material.pawns, 7.0 / 2.0 - 2.5);
        assert_eq!(features.shared.recent_captures, 1.0 / 3.0);
    }

    #[test]
    fn a_new_lead_has_not_yet_lasted() {
        // White can take the bishop with a pawn.
        let fresh = after_moves("e4 e5 Nf3 Ba3").signed;
        assert_eq!(fresh.is_ahead, 1.0);
        assert_eq!(fresh.board_material, 0.0);
        assert_eq!(fresh.lasting_material, 0.0);

        let old = after_moves("e3 e6 Nf3 Ba3 Nxa3 Nf6 Nb1 Ng8 Na3 Nf6 Nb1 Ng8").signed;
        assert_near(old.lasting_material, 1.523); // 2 tanh(3 / 3)
        assert_eq!(old.earlier_material, [old.lasting_material; 4]);
    }

    #[test]
    fn a_hanging_piece_is_a_threat() {
        // The pawn on d5 attacks the knight, which can take nothing.
        let features = from_fen("4k3/8/8/3p4/4N3/8/8/4K3 w - - 0 1");
        assert_near(features.signed.threat, 1.523); // 2 tanh(3 / 3)
        assert_eq!(features.opponent.threats.hanging_material, 3.0 / 2.0);
        assert_eq!(features.opponent.threats.attacked_units, 1.0 + 1.0 / 4.0);
        assert_eq!(features.own.threats.hanging_material, 0.0);
    }

    #[test]
    fn a_side_in_check_cannot_pass() {
        let features = after_moves("e4 d5 Bb5");
        assert_eq!(features.signed.in_check, 1.0);
        assert_eq!(features.signed.threat, 0.0);
    }

    #[test]
    fn castling_shelters_the_king_and_ends_the_rights() {
        let DenseFeatures { own: black, opponent: white, shared, .. } =
            after_moves("Nf3 Nf6 e3 e6 Be2 Be7 O-O");
        assert_eq!(white.king_safety.can_castle, 0.0);
        assert_eq!(black.king_safety.can_castle, 1.0);
        assert_eq!(white.king_safety.distance_from_centre, 2.0 / 2.0);
        assert_eq!(white.king_safety.pawn_shield, 3.0 / 2.0);
        assert_eq!(white.king_safety.exposed_files, 0.0);
        assert_eq!(shared.king_file_distance, 2.0 / 3.0);
    }

    #[test]
    fn pawn_structure_is_counted() {
        // White has a passed pawn on a5, doubled pawns on the f-file, and a pawn on h4 that h5 blocks.
        let features = from_fen("6k1/5p2/8/P6p/7P/5P2/5P2/1K6 w - - 0 1");
        let pawns = features.own.pawns;
        assert_eq!(pawns.passed, 1.0);
        assert_eq!(pawns.passed_advance, 1.0);
        assert_eq!(pawns.unblocked_passed_advance, 1.0);
        assert_eq!(pawns.supported_passed_advance, 0.0);
        assert_eq!(pawns.passed_king_proximity, (6.0 - 5.0) / 3.0, "the kings' steps to a6");
        assert_eq!(pawns.in_opponent_half, 1.0 / 1.5);
        assert_eq!(pawns.isolated, 4.0 / 1.5);
        assert_eq!(pawns.doubled, 1.0);
        assert_eq!(pawns.connected, 0.0);
        assert_eq!(features.opponent.pawns.passed, 0.0);
        assert_eq!(features.shared.blocked_pawns, 1.0 / 2.0);
        assert_eq!(features.shared.half_open_files, 1.0 / 2.0);
        assert_eq!(features.shared.only_pawns, 1.0);
    }

    #[test]
    fn rooks_and_outposts_are_counted() {
        // The a-file is open and the d-file half-open. No pawn can attack the knight, which e4 defends.
        let placement = from_fen("7k/R7/3p4/3Np3/4P3/8/8/3R2K1 w - - 0 1").own.placement;
        assert_eq!(placement.rooks_on_open_files, 1.0);
        assert_eq!(placement.rooks_on_half_open_files, 2.0);
        assert_eq!(placement.rooks_on_seventh, 1.0);
        assert_eq!(placement.outposts, 1.0);
    }

    #[test]
    fn an_attack_on_the_king_is_counted() {
        // The rook attacks g7 and h7, which only the king defends, and can check from a8.
        let attack = from_fen("7k/R7/8/8/8/8/8/K7 w - - 0 1").own.king_attack;
        assert_eq!(attack.attackers, 1.0 / 1.5);
        assert_eq!(attack.attacked_zone_squares, 2.0 / 3.0);
        assert_eq!(attack.weak_squares, 2.0 / 1.5);
        assert_eq!(attack.safe_checks, 1.0);
    }

    #[test]
    fn drawish_endings_and_repetitions_are_marked() {
        let opposite = from_fen("2b1k3/8/8/8/8/8/8/2B1K3 w - - 30 60").shared;
        assert_eq!(opposite.opposite_bishops, 1.0);
        assert_eq!(opposite.only_bishops, 1.0);
        assert_eq!(opposite.only_rooks, 0.0);
        assert_eq!(opposite.halfmove_clock, 30.0 / 15.0);
        assert_eq!(from_fen("4kb2/8/8/8/8/8/8/2B1K3 w - - 0 1").shared.opposite_bishops, 0.0);

        let repeated = after_moves("Nf3 Nf6 Ng1 Ng8 Nf3").shared;
        assert_eq!(repeated.is_repetition, 1.0);
        assert_eq!(repeated.recent_repetitions, 2.0 / 2.0);
        assert_eq!(repeated.opening_ply, 5.0 / 10.0);
    }

    #[test]
    fn ratings_and_clocks_are_scaled() {
        let [features, _] = both_sides(&start_with_clocks(), [2000, 2600], true);
        assert_eq!(features.own.player.rating, -1.0);
        assert_eq!(features.opponent.player.rating, 1.0);
        assert_eq!(features.signed.rating_lead, -3.0);
        assert_eq!(features.shared.rating_gap, 3.0);
        assert_eq!(features.own.player.has_clock, 1.0);
        assert_near(features.own.player.log_clock, -0.801); // ln(11) / 2 - 2
        assert_near(features.own.player.time_trouble, 0.736); // 2 / e
        assert_near(features.opponent.player.time_trouble, 0.0);
        assert_near(features.signed.clock_lead, -2.398); // ln(11 / 121)
    }

    #[test]
    fn unread_clocks_and_a_missing_rating_are_zeros() {
        let [features, _] = both_sides(&start_with_clocks(), [0, 2600], false);
        assert!(bytemuck::bytes_of(&features.own.player).iter().all(|&byte| byte == 0));
        assert_eq!(features.opponent.player.has_rating, 1.0);
        assert_eq!(features.opponent.player.has_clock, 0.0);
        assert_eq!(features.signed.rating_lead, 0.0);
        assert_eq!(features.signed.clock_lead, 0.0);
    }

    #[test]
    fn pieces_are_listed_from_each_perspective() {
        let plies = [turn_from_fen("7k/8/8/8/8/8/P7/K7 w - - 0 1")];
        let [mut mover, mut opponent] = GameEncoder::new(&plies).perspectives(0, NO_RATINGS, true);
        mover.pieces.sort_unstable();
        opponent.pieces.sort_unstable();
        // Own pawns are kind 0 and the own king 5. The other side's are 6 and 11.
        let row = |kind: u32, square: Square| 64 * kind + square as u32;
        assert_eq!(mover.pieces, [row(0, Square::A2), row(5, Square::A1), row(11, Square::H8)]);
        assert_eq!(opponent.pieces, [row(5, Square::H1), row(6, Square::A7), row(11, Square::A8)]);
    }

    #[test]
    fn the_layout_has_the_length_that_stored_models_expect() {
        assert_eq!(DENSE_FEATURES, 117);
    }
}
