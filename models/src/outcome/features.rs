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
