use std::{error::Error, fmt};

use shakmaty::{
    Bitboard, CastlingMode, CastlingSide, Chess, Color, EnPassantMode, Position, PositionError, Role, Square,
    fen::Fen,
};

use crate::{Hidden, PackedMove, Timing, Turn};

/// The moves of a stored game are not legal.
#[derive(Debug)]
pub struct CorruptGame;

impl fmt::Display for CorruptGame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored game holds an illegal move")
    }
}

impl Error for CorruptGame {}

/// A position, with as much of its history as a [`Turn`] needs. The default is the start of a game.
///
/// ```
/// use chessprint_games::{PackedMove, Replay};
/// let mut replay = Replay::default();
/// for text in ["Nf3", "Nf6", "Ng1", "Ng8"] {
///     let packed = PackedMove::read(replay.position(), text).unwrap();
///     replay.play(packed)?;
/// }
/// assert!(replay.is_repeated());
/// # Ok::<(), chessprint_games::CorruptGame>(())
/// ```
#[derive(Clone)]
pub struct Replay {
    position: Chess,
    /// The positions since the last capture or pawn move, without the current one.
    history: Vec<Chess>,
    repeated: bool,
    last_capture: Option<Role>,
    /// The move that led to this position.
    previous: PackedMove,
    /// The move before that, by the side that is now to move.
    own_previous: PackedMove,
}

impl Default for Replay {
    fn default() -> Self {
        Self::at(Chess::default())
    }
}

impl Replay {
    /// Starts from a position whose history is unknown, but for what its en passant square implies.
    fn at(position: Chess) -> Self {
        Self {
            previous: implied_double_push(&position).unwrap_or(PackedMove::NONE),
            own_previous: PackedMove::NONE,
            position,
            history: Vec::new(),
            repeated: false,
            last_capture: None,
        }
    }

    /// Starts from a FEN, or says what is wrong with it.
    pub fn from_fen(text: &str) -> Result<Self, String> {
        let fen: Fen = text.trim().parse().map_err(|error| format!("{error}"))?;
        let position = fen
            .into_position(CastlingMode::Standard)
            .or_else(PositionError::ignore_invalid_ep_square)
            .or_else(PositionError::ignore_invalid_castling_rights);
        position.map(Self::at).map_err(|error| error.to_string())
    }

    /// The current position.
    pub fn position(&self) -> &Chess {
        &self.position
    }

    /// Whether the position has occurred before.
    pub fn is_repeated(&self) -> bool {
        self.repeated
    }

    /// Makes a move, if it is legal.
    pub fn play(&mut self, packed: PackedMove) -> Result<(), CorruptGame> {
        let played = packed.unpack(&self.position).ok_or(CorruptGame)?;
        if played.is_zeroing() {
            self.history.clear();
        } else {
            self.history.push(self.position.clone());
        }
        self.position.play_unchecked(played);
        self.last_capture = played.capture();
        self.own_previous = self.previous;
        self.previous = packed;
        let mut same_side_to_move = self.history.iter().rev().skip(1).step_by(2);
        self.repeated = same_side_to_move.any(|earlier| is_repetition(earlier, &self.position));
        Ok(())
    }

    /// What the side to move sees. `played` is the move that they go on to make, or [`PackedMove::NONE`].
    pub fn turn(&self, played: PackedMove, timing: Timing) -> Turn {
        let position = &self.position;
        let us = position.turn();
        let oriented_squares = |squares: Bitboard| us.fold_wb(squares, squares.flip_vertical()).0;
        let oriented_move = |packed: PackedMove| us.fold_wb(packed, packed.mirrored());
        Turn {
            roles: Role::ALL.map(|role| oriented_squares(position.board().by_role(role))),
            own: oriented_squares(position.us()),
            timing,
            played: oriented_move(played),
            previous: oriented_move(self.previous),
            own_previous: oriented_move(self.own_previous),
            number: u16::try_from(position.fullmoves().get() - 1).unwrap_or(u16::MAX),
            halfmove_clock: u8::try_from(position.halfmoves()).unwrap_or(u8::MAX),
            legal_moves: position.legal_moves().len() as u8,
            lost: self.last_capture.map_or(0, |role| role as u8),
            castling: castling_bits(position, us) | castling_bits(position, !us) << 2,
            black: us.is_black().into(),
            repeated_before: self.repeated.into(),
            repeated_after: 0,
            hidden: Hidden::NOTHING,
        }
    }
}

/// The pawn's double push that must have been the last move, if it can be taken en passant.
fn implied_double_push(position: &Chess) -> Option<PackedMove> {
    let passed = position.ep_square(EnPassantMode::Legal)?;
    let forward = position.turn().fold_wb(8, -8);
    let from = passed.offset(forward).unwrap_or(Square::A1);
    let to = passed.offset(-forward).unwrap_or(Square::A1);
    Some(PackedMove::between(from, to))
}

/// Whether two positions with the same side to move are equal under the rule of repetition.
fn is_repetition(earlier: &Chess, now: &Chess) -> bool {
    earlier.board() == now.board()
        && earlier.castles().castling_rights() == now.castles().castling_rights()
        && earlier.ep_square(EnPassantMode::Legal) == now.ep_square(EnPassantMode::Legal)
}

/// One side's rights to castle: queenside in bit 0, and kingside in bit 1.
fn castling_bits(position: &Chess, colour: Color) -> u8 {
    let queenside = position.castles().has(colour, CastlingSide::QueenSide);
    let kingside = position.castles().has(colour, CastlingSide::KingSide);
    u8::from(queenside) | u8::from(kingside) << 1
}
