use std::{error::Error, fmt};

use shakmaty::{
    Bitboard, CastlingMode, CastlingSide, Chess, EnPassantMode, Position, PositionError, Role, Square,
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

/// A position, with as much of its past as a [`Turn`] tells. The default is the start of a game.
#[derive(Clone)]
pub struct Replay {
    position: Chess,
    /// The positions since the last capture or pawn move, without the current one.
    history: Vec<Chess>,
    repeated: bool,
    last_capture: Option<Role>,
    /// The newest first.
    last_moves: [PackedMove; 2],
}

impl Default for Replay {
    fn default() -> Self {
        Self::at(Chess::default())
    }
}

impl Replay {
    /// A position of whose past nothing is known, but for a pawn's double step that may be taken.
    fn at(position: Chess) -> Self {
        let double_step = position.ep_square(EnPassantMode::Legal).map(|passed| {
            let step = position.turn().fold_wb(8, -8);
            let [from, to] = [step, -step].map(|step| passed.offset(step).unwrap_or(Square::A1));
            PackedMove::between(from, to)
        });
        let last_moves = [double_step.unwrap_or(PackedMove::NONE), PackedMove::NONE];
        Self { position, history: Vec::new(), repeated: false, last_capture: None, last_moves }
    }

    /// The same from a FEN, or what is wrong with that.
    pub fn from_fen(text: &str) -> Result<Self, String> {
        let fen: Fen = text.trim().parse().map_err(|error| format!("{error}"))?;
        let position = fen
            .into_position(CastlingMode::Standard)
            .or_else(PositionError::ignore_invalid_ep_square)
            .or_else(PositionError::ignore_invalid_castling_rights);
        position.map(Self::at).map_err(|error| error.to_string())
    }

    /// As it stands.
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
        (self.last_capture, self.last_moves) = (played.capture(), [packed, self.last_moves[0]]);
        let now = &self.position;
        self.repeated = self.history.iter().rev().skip(1).step_by(2).any(|then| {
            then.board() == now.board()
                && then.castles().castling_rights() == now.castles().castling_rights()
                && then.ep_square(EnPassantMode::Legal) == now.ep_square(EnPassantMode::Legal)
        });
        Ok(())
    }

    /// What the side to move sees. `played` is the move that they go on to make, or [`PackedMove::NONE`].
    pub fn turn(&self, played: PackedMove, timing: Timing) -> Turn {
        let (position, us) = (&self.position, self.position.turn());
        let squares = |squares: Bitboard| us.fold_wb(squares, squares.flip_vertical()).0;
        let [played, previous, own_previous] = [played, self.last_moves[0], self.last_moves[1]]
            .map(|packed| us.fold_wb(packed, packed.mirrored()));
        let rights = [us, !us].into_iter().flat_map(|colour| {
            [CastlingSide::QueenSide, CastlingSide::KingSide].map(|side| position.castles().has(colour, side))
        });
        Turn {
            roles: Role::ALL.map(|role| squares(position.board().by_role(role))),
            own: squares(position.us()),
            timing,
            played,
            previous,
            own_previous,
            number: u16::try_from(position.fullmoves().get() - 1).unwrap_or(u16::MAX),
            halfmove_clock: u8::try_from(position.halfmoves()).unwrap_or(u8::MAX),
            legal_moves: position.legal_moves().len() as u8,
            lost: self.last_capture.map_or(0, |role| role as u8),
            castling: rights.enumerate().map(|(bit, right)| u8::from(right) << bit).sum(),
            black: us.is_black().into(),
            repeated_before: self.repeated.into(),
            repeated_after: 0,
            hidden: Hidden::NOTHING,
        }
    }
}
