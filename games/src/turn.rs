use bytemuck::{Pod, Zeroable};
use shakmaty::{
    Bitboard, Board, ByColor, ByRole, CastlingMode, Chess, Color, EnPassantMode, Position, Role, Setup,
    Square,
};

use crate::{ClockDetail, Hidden, PackedMove, Side, Timing};

/// The rook that each bit of [`Turn::castling`] stands for.
const CASTLING_ROOKS: [Square; 4] = [Square::A1, Square::H1, Square::A8, Square::H8];
/// 2^64 divided by the golden ratio, as in Fibonacci hashing.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One move by the studied player, with all that the networks may know about it.
///
/// The board is seen from the mover's side: for Black, ranks are mirrored and colours swapped.
/// These 96 bytes are also the wire format, little-endian, and any bytes are a valid `Turn`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Turn {
    /// Before the move: bitboards of both sides' pawns, knights, bishops, rooks, queens and kings.
    pub roles: [u64; 6],
    /// Before the move: a bitboard of the mover's pieces.
    pub own: u64,
    /// The clocks around the move.
    pub timing: Timing,
    /// The move, or [`PackedMove::NONE`] if none was made.
    pub played: PackedMove,
    /// The opponent's last move, or [`PackedMove::NONE`].
    pub previous: PackedMove,
    /// The mover's own last move, or [`PackedMove::NONE`].
    pub own_previous: PackedMove,
    /// How many moves the player had made before this one.
    pub number: u16,
    /// Plies since the last capture or pawn move, before this move.
    pub halfmove_clock: u8,
    /// How many moves were legal.
    pub legal_moves: u8,
    /// What the opponent's last move took: 0 for nothing, then 1 for a pawn to 5 for a queen.
    pub lost: u8,
    /// Bits 0-3: the rights to castle own queenside, own kingside, then the opponent's.
    pub castling: u8,
    /// 1 if the mover is Black.
    pub black: u8,
    /// 1 if the position before the move had occurred earlier.
    pub repeated_before: u8,
    /// 1 if the position after the move had occurred earlier.
    pub repeated_after: u8,
    /// What the networks must ignore.
    pub hidden: Hidden,
}

const _: () = assert!(size_of::<Turn>() == 96 && cfg!(target_endian = "little"));

impl Turn {
    /// The most plies that a move's prediction looks at: its own and those before it.
    pub const HISTORY: usize = 8;

    /// The plies that the prediction of the one at `index` looks at.
    pub fn history(plies: &[Self], index: usize) -> &[Self] {
        &plies[(index + 1).saturating_sub(Self::HISTORY)..=index]
    }

    /// How many plies had been played.
    pub fn ply(&self) -> usize {
        2 * usize::from(self.number) + self.side() as usize
    }

    /// Who is to move.
    pub fn side(&self) -> Side {
        Side::BOTH[usize::from(self.black != 0)]
    }

    /// From a move on the real board to the same as the mover sees it, or back.
    pub fn oriented(&self, packed: PackedMove) -> PackedMove {
        if self.black == 0 { packed } else { packed.mirrored() }
    }

    /// The position with the mover as White. `None` if these bytes are no position.
    pub fn to_chess(&self) -> Option<Chess> {
        let [pawn, knight, bishop, rook, queen, king] = self.roles.map(Bitboard);
        let roles = ByRole { pawn, knight, bishop, rook, queen, king };
        let own = Bitboard(self.own);
        let colours = ByColor { white: own, black: self.occupied() & !own };
        let setup = Setup {
            board: Board::try_from_bitboards(roles, colours).ok()?,
            castling_rights: self.castling_rooks(),
            ep_square: self.en_passant_square(pawn),
            ..Setup::empty()
        };
        setup.position(CastlingMode::Standard).ok()
    }

    /// The position as it is on the board. `None` if these bytes are no position.
    pub fn to_real_chess(&self) -> Option<Chess> {
        let seen = self.to_chess()?;
        if self.black == 0 {
            return Some(seen);
        }
        seen.to_setup(EnPassantMode::Legal).into_mirrored().position(CastlingMode::Standard).ok()
    }

    /// With the files reversed and no right to castle. Once nobody has one, the rules are the same on either wing.
    pub fn flipped(&self) -> Self {
        let flip = |squares: u64| Bitboard(squares).flip_horizontal().0;
        Self {
            roles: self.roles.map(flip),
            own: flip(self.own),
            played: self.played.flipped(),
            previous: self.previous.flipped(),
            own_previous: self.own_previous.flipped(),
            castling: 0,
            ..*self
        }
    }

    /// The rooks that may still castle.
    fn castling_rooks(&self) -> Bitboard {
        let mut rooks = Bitboard::EMPTY;
        for (bit, rook) in CASTLING_ROOKS.into_iter().enumerate() {
            if self.castling >> bit & 1 == 1 {
                rooks.add(rook);
            }
        }
        rooks
    }

    /// The square that the opponent's last move passed over, if that was a pawn's double push.
    fn en_passant_square(&self, pawns: Bitboard) -> Option<Square> {
        const ONE_RANK: i32 = 8;
        let landed = self.previous.to();
        let is_double_push =
            pawns.contains(landed) && landed.offset(2 * ONE_RANK) == Some(self.previous.from());
        if is_double_push { landed.offset(ONE_RANK) } else { None }
    }

    /// Every piece on the board.
    pub fn occupied(&self) -> Bitboard {
        Bitboard(self.roles.iter().fold(0, |all, squares| all | squares))
    }

    /// The mover's pieces as White's, the opponent's as Black's.
    pub fn pieces(&self, colour: Color, role: Role) -> Bitboard {
        Bitboard(self.roles[role as usize - 1] & colour.fold_wb(self.own, !self.own))
    }

    /// What stands on `square`.
    pub fn role_at(&self, square: Square) -> Option<Role> {
        Role::ALL.into_iter().find(|&role| Bitboard(self.roles[role as usize - 1]).contains(square))
    }

    /// A hash of the pieces and the side to move, best in its high bits. Models store it, so it must not change.
    pub fn position(&self) -> u64 {
        let mut hash = 0;
        for word in self.roles.into_iter().chain([self.own, self.black.into()]) {
            let product = u64::wrapping_mul(hash ^ word, HASH_MULTIPLIER);
            hash = product ^ product >> 32;
        }
        hash
    }

    /// This turn with the board as the move leaves it, still from the mover's side.
    pub fn after(&self) -> Self {
        let from = self.played.from();
        let to = self.played.to();
        let mut after = *self;
        // Castling and en passant also change a square that the move does not name.
        match self.role_at(from) {
            Some(Role::King) if from == Square::E1 && to == Square::G1 => {
                after.move_piece(Square::H1, Square::F1, Role::Rook)
            }
            Some(Role::King) if from == Square::E1 && to == Square::C1 => {
                after.move_piece(Square::A1, Square::D1, Role::Rook)
            }
            Some(Role::Pawn) if from.file() != to.file() && self.role_at(to).is_none() => {
                after.clear(Square::from_coords(to.file(), from.rank()));
            }
            _ => {}
        }
        if let Some(role) = self.played.promotion().or(self.role_at(from)) {
            after.move_piece(from, to, role);
        }
        after
    }

    /// Empties `from`, and puts a `role` of the mover's on `to`.
    fn move_piece(&mut self, from: Square, to: Square, role: Role) {
        self.clear(from);
        self.clear(to);
        self.roles[role as usize - 1] |= 1 << to as u32;
        self.own |= 1 << to as u32;
    }

    fn clear(&mut self, square: Square) {
        for squares in self.roles.iter_mut().chain([&mut self.own]) {
            *squares &= !(1 << square as u32);
        }
    }
}

impl ClockDetail {
    /// The precision of these moves' clocks.
    pub fn of(turns: &[Turn]) -> Self {
        let mut detail = Self::Absent;
        for turn in turns {
            let seconds = turn.timing.after;
            if seconds.is_nan() {
                continue;
            }
            if seconds.fract() != 0.0 {
                return Self::Fine;
            }
            detail = Self::WholeSeconds;
        }
        detail
    }
}
