//! The terms of a classical evaluation for one side, which is always White here.
//!
//! The structs are laid out as part of the first layer's input, so the order of their fields is part of a model's file
//! format. Each feature is a count, shifted and scaled to a size of about 1. "Pieces" leaves out pawns and kings.

use bytemuck::{Pod, Zeroable};
use shakmaty::{Bitboard, Board, Color, File, Rank, Role, Square, attacks};

use crate::tactics::{attacked_by, attacks_from_all, hanging_pieces};

/// The fifth to the eighth rank.
const OPPONENT_HALF: Bitboard = Bitboard(u64::MAX << 32);
/// A piece with no more moves than this is cramped.
const CRAMPED_MOVES: usize = 2;
/// In pawns, the most that one hanging piece counts for.
const MAX_HANGING_LOSS: i32 = 4;

/// What the board does not say of a player.
#[derive(Clone, Copy)]
pub struct PlayerState {
    /// 0 if unknown.
    pub rating: u16,
    /// In seconds. NaN if unknown.
    pub clock: f32,
    pub can_castle: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SideFeatures {
    pub material: Material,
    pub activity: Activity,
    pub pawns: PawnStructure,
    pub placement: Placement,
    pub king_attack: KingAttack,
    pub king_safety: KingSafety,
    pub threats: Threats,
    pub player: PlayerFeatures,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Material {
    pub pawns: f32,
    pub knights: f32,
    pub bishops: f32,
    pub rooks: f32,
    pub queens: f32,
    pub bishop_pair: f32,
    pub no_pawns: f32,
}

/// Mobility counts the squares that a piece could move to, but for those that the opponent's pawns attack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Activity {
    pub knight_mobility: f32,
    pub bishop_mobility: f32,
    pub rook_mobility: f32,
    pub queen_mobility: f32,
    pub cramped_pieces: f32,
    pub back_rank_pieces: f32,
    /// Attacked squares in the opponent's half.
    pub space: f32,
    /// Attacked squares among the four in the centre.
    pub centre_control: f32,
}

/// The `advance` features are sums of [`advance`] over some passed pawns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PawnStructure {
    pub in_opponent_half: f32,
    pub passed: f32,
    pub passed_advance: f32,
    /// Of those whose next square is empty.
    pub unblocked_passed_advance: f32,
    /// Of those that a pawn defends, or that have another passed pawn beside them.
    pub supported_passed_advance: f32,
    /// How much nearer the own king is than the opponent's to each passed pawn's next square, weighted by its advance.
    pub passed_king_proximity: f32,
    pub isolated: f32,
    /// Pawns behind another on their file.
    pub doubled: f32,
    /// Pawns that a pawn defends or stands beside.
    pub connected: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Placement {
    /// On files without a pawn of their own, which includes the open ones.
    pub rooks_on_half_open_files: f32,
    pub rooks_on_open_files: f32,
    pub rooks_on_seventh: f32,
    /// Minor pieces in the opponent's half that a pawn defends and that no pawn can drive away.
    pub outposts: f32,
}

/// The king zone is the squares around the opponent's king, and those one rank further in front of it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct KingAttack {
    /// Pieces that attack the zone.
    pub attackers: f32,
    pub attacked_zone_squares: f32,
    /// Attacked squares next to the king that only the king defends.
    pub weak_squares: f32,
    /// The roles that could give check from a square that the opponent does not attack.
    pub safe_checks: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct KingSafety {
    /// Own pawns around the king, or one rank further in front.
    pub pawn_shield: f32,
    /// Among the king's file and its neighbours, those without a pawn of its own.
    pub exposed_files: f32,
    pub rank: f32,
    /// In files, from the nearer of d and e.
    pub distance_from_centre: f32,
    pub can_castle: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Threats {
    /// What the opponent's hanging pieces and pawns would lose by static exchange.
    pub hanging_material: f32,
    /// A quarter for each of the opponent's units that is attacked, and 1 more if it is undefended.
    pub attacked_units: f32,
}

/// What is unknown is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PlayerFeatures {
    pub has_rating: f32,
    pub rating: f32,
    pub has_clock: f32,
    pub log_clock: f32,
    /// 2 with no time left, and falling by a factor of e every ten seconds.
    pub time_trouble: f32,
}

impl SideFeatures {
    pub fn of_white(board: &Board, player: PlayerState) -> Self {
        let side = WhiteSide::new(board);
        Self {
            material: side.material(),
            activity: side.activity(),
            pawns: side.pawn_structure(),
            placement: side.placement(),
            king_attack: side.king_attack(),
            king_safety: side.king_safety(player.can_castle),
            threats: side.threats(),
            player: PlayerFeatures::new(player),
        }
    }
}

impl PlayerFeatures {
    fn new(PlayerState { rating, clock, .. }: PlayerState) -> Self {
        let mut features = Self::zeroed();
        if rating > 0 {
            features.has_rating = 1.0;
            features.rating = (f32::from(rating.clamp(600, 3300)) - 2300.0) / 300.0;
        }
        if clock.is_finite() {
            features.has_clock = 1.0;
            features.log_clock = clock.clamp(0.0, 1e4).ln_1p() / 2.0 - 2.0;
            features.time_trouble = 2.0 * (-clock.max(0.0) / 10.0).exp();
        }
        features
    }
}

/// A board, with the sets of squares that several of White's features need.
struct WhiteSide<'a> {
    board: &'a Board,
    pawns: Bitboard,
    opponent_pawns: Bitboard,
    /// White's knights, bishops, rooks and queens.
    pieces: Bitboard,
    king: Square,
    opponent_king: Square,
    pawn_attacks: Bitboard,
    opponent_pawn_attacks: Bitboard,
    attacks: Bitboard,
    opponent_attacks: Bitboard,
}

impl<'a> WhiteSide<'a> {
    fn new(board: &'a Board) -> Self {
        let pawns = board.pawns() & board.white();
        let opponent_pawns = board.pawns() & board.black();
        Self {
            board,
            pawns,
            opponent_pawns,
            pieces: board.white() & !board.pawns() & !board.kings(),
            king: board.king_of(Color::White).unwrap_or(Square::A1),
            opponent_king: board.king_of(Color::Black).unwrap_or(Square::A1),
            pawn_attacks: one_rank_up(beside(pawns)),
            opponent_pawn_attacks: one_rank_down(beside(opponent_pawns)),
            attacks: attacked_by(board, Color::White),
            opponent_attacks: attacked_by(board, Color::Black),
        }
    }

    fn own(&self, role: Role) -> Bitboard {
        self.board.by_piece(role.of(Color::White))
    }

    fn material(&self) -> Material {
        let bishops = count(self.own(Role::Bishop));
        Material {
            pawns: count(self.pawns) / 2.0 - 2.5,
            knights: count(self.own(Role::Knight)) - 1.0,
            bishops: bishops - 1.0,
            rooks: count(self.own(Role::Rook)) - 1.0,
            queens: 2.0 * count(self.own(Role::Queen)).min(2.0) - 1.0,
            bishop_pair: (bishops >= 2.0).into(),
            no_pawns: self.pawns.is_empty().into(),
        }
    }

    /// Where the piece on `from` could move without being attacked by a pawn.
    fn safe_targets(&self, from: Square) -> Bitboard {
        self.board.attacks_from(from) & !self.board.white() & !self.opponent_pawn_attacks
    }

    fn mobility(&self, role: Role) -> f32 {
        self.own(role).into_iter().map(|from| count(self.safe_targets(from))).sum()
    }

    fn activity(&self) -> Activity {
        let cramped =
            self.pieces.into_iter().filter(|&from| self.safe_targets(from).count() <= CRAMPED_MOVES);
        Activity {
            knight_mobility: self.mobility(Role::Knight) / 5.0,
            bishop_mobility: self.mobility(Role::Bishop) / 6.0,
            rook_mobility: self.mobility(Role::Rook) / 7.0,
            queen_mobility: self.mobility(Role::Queen) / 8.0,
            cramped_pieces: cramped.count() as f32 / 2.0,
            back_rank_pieces: count(self.pieces & Bitboard::from_rank(Rank::First)) / 2.0,
            space: count(self.attacks & OPPONENT_HALF) / 7.0,
            centre_control: count(self.attacks & Bitboard::CENTER) / 2.0,
        }
    }

    /// How many steps nearer White's king is than Black's to the square in front of `pawn`.
    fn king_proximity(&self, pawn: Square) -> f32 {
        let Some(next) = pawn.offset(8) else { return 0.0 };
        self.opponent_king.distance(next) as f32 - self.king.distance(next) as f32
    }

    fn pawn_structure(&self) -> PawnStructure {
        let pawns = self.pawns;
        let passed = pawns & !all_below(self.opponent_pawns | beside(self.opponent_pawns));
        let king_proximity: f32 =
            passed.into_iter().map(|pawn| advance(pawn) * self.king_proximity(pawn)).sum();
        PawnStructure {
            in_opponent_half: count(pawns & OPPONENT_HALF) / 1.5,
            passed: count(passed),
            passed_advance: total_advance(passed),
            unblocked_passed_advance: total_advance(passed & !one_rank_down(self.board.occupied())),
            supported_passed_advance: total_advance(passed & (self.pawn_attacks | beside(passed))),
            passed_king_proximity: king_proximity / 3.0,
            isolated: count(pawns & !beside(whole_files(pawns))) / 1.5,
            doubled: count(pawns & all_below(pawns)),
            connected: count(pawns & (self.pawn_attacks | beside(pawns))) / 3.0,
        }
    }

    fn placement(&self) -> Placement {
        let rooks = self.own(Role::Rook);
        let minor_pieces = self.own(Role::Knight) | self.own(Role::Bishop);
        let opponent_pawn_attack_span = all_below(beside(self.opponent_pawns));
        Placement {
            rooks_on_half_open_files: count(rooks & !whole_files(self.pawns)),
            rooks_on_open_files: count(rooks & !whole_files(self.board.pawns())),
            rooks_on_seventh: count(rooks & Bitboard::from_rank(Rank::Seventh)),
            outposts: count(minor_pieces & self.pawn_attacks & OPPONENT_HALF & !opponent_pawn_attack_span),
        }
    }

    fn has_safe_check(&self, role: Role) -> bool {
        let checking_squares =
            attacks::attacks(self.opponent_king, role.of(Color::Black), self.board.occupied());
        let safe_squares = checking_squares & !self.opponent_attacks & !self.board.white();
        self.own(role).into_iter().any(|from| (self.board.attacks_from(from) & safe_squares).any())
    }

    fn king_attack(&self) -> KingAttack {
        let board = self.board;
        let king_ring = attacks::king_attacks(self.opponent_king);
        let zone = king_ring | one_rank_down(king_ring);
        let attackers = self.pieces.into_iter().filter(|&from| (board.attacks_from(from) & zone).any());
        let defended_without_king = attacks_from_all(board, board.black() & !board.kings());
        let checking_roles = [Role::Knight, Role::Bishop, Role::Rook, Role::Queen];
        KingAttack {
            attackers: attackers.count() as f32 / 1.5,
            attacked_zone_squares: count(self.attacks & zone) / 3.0,
            weak_squares: count(self.attacks & king_ring & !defended_without_king) / 1.5,
            safe_checks: checking_roles.into_iter().filter(|&role| self.has_safe_check(role)).count() as f32,
        }
    }

    fn king_safety(&self, can_castle: bool) -> KingSafety {
        let around_king = attacks::king_attacks(self.king).with(self.king);
        let file = self.king.file();
        KingSafety {
            pawn_shield: count(self.pawns & (around_king | one_rank_up(around_king))) / 2.0,
            exposed_files: count(whole_files(around_king) & !whole_files(self.pawns)) / 8.0,
            rank: f32::from(self.king.rank() as u8) / 2.0,
            distance_from_centre: file.distance(File::D).min(file.distance(File::E)) as f32 / 2.0,
            can_castle: can_castle.into(),
        }
    }

    fn threats(&self) -> Threats {
        let losses =
            hanging_pieces(self.board, Color::Black).map(|piece| piece.loss.min(MAX_HANGING_LOSS) as f32);
        let attacked = self.attacks & self.board.black();
        Threats {
            hanging_material: losses.sum::<f32>() / 2.0,
            attacked_units: count(attacked & !self.opponent_attacks) + count(attacked) / 4.0,
        }
    }
}

fn count(squares: Bitboard) -> f32 {
    squares.count() as f32
}

/// Grows with the cube of a pawn's rank, and is 1 on the fifth.
fn advance(pawn: Square) -> f32 {
    (f32::from(pawn.rank() as u8) / 4.0).powi(3)
}

fn total_advance(pawns: Bitboard) -> f32 {
    pawns.into_iter().map(advance).sum()
}

/// The whole of each file that has any of these squares.
pub fn whole_files(squares: Bitboard) -> Bitboard {
    squares.into_iter().fold(Bitboard::EMPTY, |all, square| all | Bitboard::from_file(square.file()))
}

/// The squares directly left and right of these.
fn beside(squares: Bitboard) -> Bitboard {
    let right = squares.shift(1) & !Bitboard::from_file(File::A);
    let left = squares.shift(-1) & !Bitboard::from_file(File::H);
    left | right
}

fn one_rank_up(squares: Bitboard) -> Bitboard {
    squares.shift(8)
}

fn one_rank_down(squares: Bitboard) -> Bitboard {
    squares.shift(-8)
}

/// Every square on a lower rank of the same file as one of these.
fn all_below(squares: Bitboard) -> Bitboard {
    (1..8).fold(Bitboard::EMPTY, |all, ranks| all | squares.shift(-8 * ranks))
}
