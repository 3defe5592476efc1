//! What the compact forecast is told of a position: the counts that a textbook would take, once captures are played out.
//!
//! A position gives two rows, one from each side's view, so that the same weights judge both.

use std::cell::OnceCell;

use chessprint_games::{Timing, Turn};
use shakmaty::{Bitboard, Board, Chess, Color, Position, Rank, Role, Square, attacks};

use crate::tactics::{attacked_by, balance, perils, quiesce};

/// The numbers about one side, about both, and in a row.
const OF_SIDE: usize = 44;
const SHARED: usize = 29;
pub const NUMBERS: usize = 2 * OF_SIDE + SHARED;
/// The most pieces on a board, and the table entries for them.
pub const PIECES: usize = 32;
pub const PIECE_ENTRIES: usize = 12 * 64;
/// The balance so many plies ago shows whether a lead has lasted.
const LAGS: [usize; 4] = [1, 2, 4, 7];

/// One side's view.
pub struct Row {
    pub numbers: Vec<f32>,
    pub pieces: Vec<u32>,
}

/// A game's plies, each with its captures played out when that is first needed.
pub struct Line<'a> {
    plies: &'a [Turn],
    quiet: Vec<OnceCell<(i32, Chess)>>,
}

impl<'a> Line<'a> {
    pub fn new(plies: &'a [Turn]) -> Self {
        Self { plies, quiet: vec![OnceCell::new(); plies.len()] }
    }

    fn quiet(&self, ply: usize) -> &(i32, Chess) {
        self.quiet[ply].get_or_init(|| quiesce(&self.plies[ply].to_chess().unwrap_or_default()))
    }

    /// The mover's view of the position at `ply`, then the opponent's. `ratings` are in that order too.
    pub fn rows(&self, ply: usize, ratings: [u16; 2], reads_clocks: bool) -> [Row; 2] {
        let (turn, (lead, quiet)) = (&self.plies[ply], self.quiet(ply));
        let (position, timing) =
            (turn.to_chess().unwrap_or_default(), if reads_clocks { turn.timing } else { Timing::ABSENT });
        let threat = position.clone().swap_turn().map_or(0, |passed| quiesce(&passed).0 + lead);
        let earlier = LAGS.map(|lag| {
            ply.checked_sub(lag).map_or(0, |then| self.quiet(then).0 * if lag % 2 == 0 { 1 } else { -1 })
        });
        let lasting = earlier.iter().fold(*lead, |least, &then| least.clamp(then.min(0), then.max(0)));
        let pawns = |lead: i32| (lead as f32 / 3.0).tanh() * 2.0;
        let gap =
            if ratings.contains(&0) { 0.0 } else { (f32::from(ratings[0]) - f32::from(ratings[1])) / 200.0 };
        let clocks = [timing.before, timing.opponent];
        let clock_lead =
            Some((clocks[0].ln_1p() - clocks[1].ln_1p()).clamp(-3.0, 3.0)).filter(|lead| lead.is_finite());
        // These change sign with the view.
        let signed =
            [1.0, 1.0 - 2.0 * f32::from(turn.black.min(1)), gap.clamp(-4.0, 4.0), clock_lead.unwrap_or(0.0)]
                .into_iter();
        let signed =
            signed.chain([*lead, lasting, balance(position.board(), Color::White), threat].map(pawns));
        let signed =
            signed.chain(earlier.map(pawns)).chain([lead.signum() as f32, position.is_check().into()]);

        let (board, recent) = (quiet.board(), Turn::history(self.plies, ply));
        let light = |side| (board.bishops() & board.by_color(side)).single_square().map(Square::is_light);
        let officers = board.occupied() & !board.pawns() & !board.kings();
        let own_pawns = board.pawns() & board.white();
        let mirrored = (board.white() & board.black().flip_vertical()).count() as f32 / 8.0;
        let plain = [
            (ply as f32 / 40.0).min(4.0),
            (ply as f32 / 10.0).min(3.0),
            f32::from(turn.halfmove_clock.min(100)) / 15.0,
            turn.repeated_before.min(1).into(),
            recent.iter().filter(|turn| turn.repeated_before > 0).count() as f32 / 2.0,
            recent.iter().filter(|turn| turn.lost > 0).count() as f32 / 3.0,
            light(Color::White).zip(light(Color::Black)).is_some_and(|(own, theirs)| own != theirs).into(),
            (officers == board.bishops()).into(),
            (officers == board.rooks()).into(),
            officers.is_empty().into(),
            (own_pawns.shift(8) & board.pawns() & board.black()).count() as f32 / 2.0,
            (files(own_pawns) ^ files(board.pawns() & board.black())).count() as f32 / 16.0,
            board
                .kings()
                .first()
                .zip(board.kings().last())
                .map_or(0.0, |(a, b)| a.file().distance(b.file()) as f32 / 3.0),
            mirrored,
            gap.abs().min(4.0),
        ];
        let mut turned = board.clone();
        turned.mirror();
        let sides = [(board, 0), (&turned, 1)].map(|(board, side)| {
            of_side(board, ratings[side], clocks[side], turn.castling >> (2 * side) & 3)
        });
        [(board, 0), (&turned, 1)].map(|(board, view)| {
            let sign = if view == 0 { 1.0 } else { -1.0 };
            let numbers = sides[view]
                .into_iter()
                .chain(sides[1 - view])
                .chain(signed.clone().map(|value| sign * value))
                .chain(plain);
            let entry = |(square, piece): (Square, shakmaty::Piece)| {
                64 * (6 * u32::from(piece.color.is_black()) + piece.role as u32 - 1) + u32::from(square)
            };
            Row { numbers: numbers.collect(), pieces: board.iter().map(entry).take(PIECES).collect() }
        })
    }
}

/// The whole of each file that has any of these squares.
fn files(squares: Bitboard) -> Bitboard {
    squares.into_iter().fold(Bitboard::EMPTY, |all, square| all | Bitboard::from_file(square.file()))
}

fn beside(squares: Bitboard) -> Bitboard {
    Bitboard((squares.0 << 1 & 0xfefe_fefe_fefe_fefe) | (squares.0 >> 1 & 0x7f7f_7f7f_7f7f_7f7f))
}

/// The squares from Black's view in front of these.
fn below(squares: Bitboard) -> Bitboard {
    Bitboard((1..8).fold(0, |all, ranks| all | squares.0 >> (8 * ranks)))
}

/// White's counts, each scaled to about 1.
fn of_side(board: &Board, rating: u16, clock: f32, castling: u8) -> [f32; OF_SIDE] {
    let (own, count) =
        (|role: Role| board.by_piece(role.of(Color::White)), |squares: Bitboard| squares.count() as f32);
    let (pawns, their_pawns) = (own(Role::Pawn), board.pawns() & board.black());
    let [king, their_king] =
        [Color::White, Color::Black].map(|side| board.king_of(side).unwrap_or(Square::A1));
    let (guarded, barred) = (beside(pawns).shift(8), beside(their_pawns).shift(-8));
    let [reach, their_reach] = [Color::White, Color::Black].map(|side| attacked_by(board, side));
    let mobility = |role| {
        own(role)
            .into_iter()
            .map(|from| count(board.attacks_from(from) & !board.white() & !barred))
            .sum::<f32>()
    };
    let officers = board.white() & !board.pawns() & !board.kings();
    let cramped = officers
        .into_iter()
        .filter(|&from| (board.attacks_from(from) & !board.white() & !barred).count() <= 2);
    let passed = pawns & !below(their_pawns | beside(their_pawns));
    let advance = |pawn: Square| (f32::from(pawn.rank() as u8) / 4.0).powi(3);
    let runners = |pawns: Bitboard| pawns.into_iter().map(advance).sum::<f32>();
    let race = |pawn: Square| {
        advance(pawn)
            * pawn.offset(8).map_or(0.0, |stop| their_king.distance(stop) as f32 - king.distance(stop) as f32)
    };
    let zone = attacks::king_attacks(their_king) | attacks::king_attacks(their_king).shift(-8);
    let attackers = officers.into_iter().filter(|&from| (board.attacks_from(from) & zone).any());
    let checks = |role: Role| {
        let from = attacks::attacks(their_king, role.of(Color::Black), board.occupied())
            & !their_reach
            & !board.white();
        own(role).into_iter().any(|piece| (board.attacks_from(piece) & from).any())
    };
    let (home, their_half) = (attacks::king_attacks(king).with(king), Bitboard(u64::MAX << 32));
    let centre = king.file().distance(shakmaty::File::D).min(king.file().distance(shakmaty::File::E));
    let [pawn, knight, bishop, rook, queen, _] = Role::ALL.map(|role| count(own(role)));
    [
        pawn / 2.0 - 2.5,
        knight - 1.0,
        bishop - 1.0,
        rook - 1.0,
        2.0 * queen.min(2.0) - 1.0,
        (bishop >= 2.0).into(),
        (pawn == 0.0).into(),
        mobility(Role::Knight) / 5.0,
        mobility(Role::Bishop) / 6.0,
        mobility(Role::Rook) / 7.0,
        mobility(Role::Queen) / 8.0,
        cramped.count() as f32 / 2.0,
        count(officers & Bitboard::from_rank(Rank::First)) / 2.0,
        count(reach & their_half) / 7.0,
        count(reach & Bitboard::CENTER) / 2.0,
        count(pawns & their_half) / 1.5,
        count(passed),
        runners(passed),
        runners(passed & !board.occupied().shift(-8)),
        runners(passed & (guarded | beside(passed))),
        passed.into_iter().map(race).sum::<f32>() / 3.0,
        count(pawns & !beside(files(pawns))) / 1.5,
        count(pawns & below(pawns)),
        count(pawns & (guarded | beside(pawns))) / 3.0,
        count(own(Role::Rook) & !files(pawns)),
        count(own(Role::Rook) & !files(board.pawns())),
        count(own(Role::Rook) & Bitboard::from_rank(Rank::Seventh)),
        count((own(Role::Knight) | own(Role::Bishop)) & guarded & their_half & !below(beside(their_pawns))),
        attackers.count() as f32 / 1.5,
        count(reach & zone) / 3.0,
        count(reach & attacks::king_attacks(their_king) & !attacked_by_guards(board)) / 1.5,
        [Role::Knight, Role::Bishop, Role::Rook, Role::Queen].into_iter().filter(|&role| checks(role)).count()
            as f32,
        count(pawns & (home | home.shift(8))) / 2.0,
        count(files(home) & !files(pawns)) / 8.0,
        f32::from(king.rank() as u8) / 2.0,
        centre as f32 / 2.0,
        f32::from(castling.min(1)),
        perils(board, Color::Black).map(|(_, peril)| peril.min(4) as f32).sum::<f32>() / 2.0,
        count(reach & board.black() & !their_reach) + count(reach & board.black()) / 4.0,
        (rating > 0).into(),
        if rating == 0 { 0.0 } else { (f32::from(rating.clamp(600, 3300)) - 2300.0) / 300.0 },
        clock.is_finite().into(),
        if clock.is_finite() { clock.clamp(0.0, 1e4).ln_1p() / 2.0 - 2.0 } else { 0.0 },
        if clock.is_finite() { 2.0 * (-clock.max(0.0) / 10.0).exp() } else { 0.0 },
    ]
}

/// What Black attacks with anything but the king.
fn attacked_by_guards(board: &Board) -> Bitboard {
    (board.black() & !board.kings())
        .into_iter()
        .fold(Bitboard::EMPTY, |all, from| all | board.attacks_from(from))
}
