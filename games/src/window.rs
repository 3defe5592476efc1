use std::{error::Error, fmt};

use shakmaty::{Bitboard, CastlingSide, Chess, EnPassantMode, Position, Role};

use crate::{ClockDetail, Game, Hidden, PackedMove, Side, TimeControl, Timing, Turn};

/// Which of a player's moves in a game are wanted, and how much of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// Leave out this many first moves.
    pub skip: u32,
    /// Take at most this many moves in a row; 0 for [`Span::MAX_LENGTH`].
    pub length: u32,
    /// Where a game has more than `length`: from 0 for the first window to 1 for the last.
    pub place: f32,
    /// Clocks that say more than this are rounded or left out.
    pub clocks: ClockDetail,
    /// What the networks must ignore.
    pub hidden: Hidden,
}

impl Span {
    /// Longer than any game that people have played over the board, so it stands for a whole game.
    pub const MAX_LENGTH: u32 = 300;
}

/// The moves of a stored game are not legal.
#[derive(Debug)]
pub struct CorruptGame;

impl fmt::Display for CorruptGame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored game holds an illegal move")
    }
}

impl Error for CorruptGame {}

/// Runs of consecutive [`Turn`]s, one run for each game, back to back without padding.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    turns: Vec<Turn>,
    lengths: Vec<u32>,
}

impl Windows {
    /// `None` unless `lengths` add up to the turns.
    pub fn from_parts(turns: Vec<Turn>, lengths: Vec<u32>) -> Option<Self> {
        let total: u64 = lengths.iter().copied().map(u64::from).sum();
        (total == turns.len() as u64).then_some(Self { turns, lengths })
    }

    /// The windows of all the parts, in order.
    pub fn joined(parts: &[Self]) -> Self {
        let turns = parts.iter().flat_map(Self::turns).copied().collect();
        Self { turns, lengths: parts.iter().flat_map(Self::lengths).copied().collect() }
    }

    /// All windows' turns.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The turns in each window. A window may be empty.
    pub fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    /// Each window's turns.
    pub fn iter(&self) -> impl Iterator<Item = &[Turn]> {
        let mut rest = &self.turns[..];
        self.lengths.iter().filter_map(move |&length| rest.split_off(..length as usize))
    }

    /// The same windows without each game's first `moves` moves.
    pub fn after_move(&self, moves: u16) -> Self {
        let kept = |turn: &&Turn| turn.number >= moves;
        Self {
            turns: self.turns.iter().filter(kept).copied().collect(),
            lengths: self.iter().map(|turns| turns.iter().filter(kept).count() as u32).collect(),
        }
    }

    /// Replays `game` and adds a window of the moves of `side`.
    pub fn push(&mut self, game: &Game<'_>, side: Side, span: Span) -> Result<(), CorruptGame> {
        let skip = (span.skip as usize).min(game.moves_by(side));
        let available = game.moves_by(side) - skip;
        let most = if span.length == 0 { Span::MAX_LENGTH } else { span.length.min(Span::MAX_LENGTH) };
        let length = available.min(most as usize);
        let slack = available - length;
        let first = skip + ((span.place * (slack + 1) as f32) as usize).min(slack);

        let mut replay = Replay::default();
        let mut turns = Vec::with_capacity(length);
        for (ply, &packed) in game.moves.iter().enumerate().take(2 * (first + length)) {
            let wanted = ply % 2 == side as usize && ply / 2 >= first;
            let turn = wanted.then(|| replay.describe(game, ply, span));
            replay.play(packed)?;
            turns.extend(turn.map(|turn| Turn { repeated_after: replay.repeated.into(), ..turn }));
        }
        self.turns.append(&mut turns);
        self.lengths.push(length as u32);
        Ok(())
    }
}

#[derive(Default)]
struct Replay {
    position: Chess,
    /// The positions since the last capture or pawn move, without the current one.
    history: Vec<Chess>,
    repeated: bool,
    last_capture: Option<Role>,
}

impl Replay {
    fn play(&mut self, packed: PackedMove) -> Result<(), CorruptGame> {
        let played = packed.unpack(&self.position).ok_or(CorruptGame)?;
        if played.is_zeroing() {
            self.history.clear();
        } else {
            self.history.push(self.position.clone());
        }
        self.position.play_unchecked(played);
        self.last_capture = played.capture();
        let now = &self.position;
        self.repeated = self.history.iter().rev().skip(1).step_by(2).any(|then| {
            then.board() == now.board()
                && then.castles().castling_rights() == now.castles().castling_rights()
                && then.ep_square(EnPassantMode::Legal) == now.ep_square(EnPassantMode::Legal)
        });
        Ok(())
    }

    fn describe(&self, game: &Game<'_>, ply: usize, span: Span) -> Turn {
        let (position, us) = (&self.position, self.position.turn());
        let squares = |squares: Bitboard| us.fold_wb(squares, squares.flip_vertical()).0;
        let move_before = |plies: usize| {
            let packed = ply.checked_sub(plies).map_or(PackedMove::NONE, |at| game.moves[at]);
            us.fold_wb(packed, packed.mirrored())
        };
        let rights = [us, !us].into_iter().flat_map(|colour| {
            [CastlingSide::QueenSide, CastlingSide::KingSide].map(|side| position.castles().has(colour, side))
        });
        Turn {
            roles: Role::ALL.map(|role| squares(position.board().by_role(role))),
            own: squares(position.us()),
            timing: timing(game, ply, span.clocks),
            played: move_before(0),
            previous: move_before(1),
            own_previous: move_before(2),
            number: u16::try_from(ply / 2).unwrap_or(u16::MAX),
            halfmove_clock: u8::try_from(position.halfmoves()).unwrap_or(u8::MAX),
            legal_moves: position.legal_moves().len() as u8,
            lost: self.last_capture.map_or(0, |role| role as u8),
            castling: rights.enumerate().map(|(bit, right)| u8::from(right) << bit).sum(),
            black: us.is_black().into(),
            repeated_before: self.repeated.into(),
            repeated_after: 0,
            hidden: span.hidden,
        }
    }
}

/// Works in `f64`, where NaN carries "unknown" through the arithmetic.
fn timing(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Timing {
    let clock = |ply: usize| {
        game.clocks.get(ply).and_then(|&clock| detail.limit(clock).seconds()).unwrap_or(f64::NAN)
    };
    if clock(ply).is_nan() {
        return Timing::ABSENT;
    }
    // (starting time, increment) of the side that moves at `ply`.
    let terms = |ply: usize| match game.time_control {
        Some(TimeControl::Timed { base, .. }) if game.berserk[ply % 2] => (f64::from(base) / 2.0, 0.0),
        Some(TimeControl::Timed { base, increment }) => (f64::from(base), f64::from(increment)),
        _ => (f64::NAN, 0.0),
    };
    let before = |ply: usize| ply.checked_sub(2).map_or(terms(ply).0, clock);
    let spent = |ply: usize| {
        // Lichess starts the clocks after each side's first move, which so shows the full time.
        let is_free = ply < 2 && (clock(ply) - before(ply)).abs() < 0.05;
        let spent = before(ply) - clock(ply) + terms(ply).1;
        if is_free || spent < 0.0 { 0.0 } else { spent }
    };
    Timing {
        before: before(ply) as f32,
        after: clock(ply) as f32,
        spent: spent(ply) as f32,
        opponent: before(ply + 1) as f32,
        opponent_spent: ply.checked_sub(1).map_or(0.0, spent) as f32,
        allowance: game
            .time_control
            .and_then(TimeControl::allowance)
            .map_or(f32::NAN, |seconds| seconds as f32),
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::{Color, Square};

    use super::*;
    use crate::{Clock, notation};

    fn moves(text: &str) -> Vec<PackedMove> {
        let mut position = Chess::default();
        let play = |word: &str| {
            let played = notation::read(&position, word.as_bytes()).unwrap();
            position.play_unchecked(played);
            PackedMove::new(played)
        };
        text.split(' ').map(play).collect()
    }

    fn turns(text: &str, seconds: &[u64], berserk: [bool; 2], side: Side, span: Span) -> Vec<Turn> {
        let clocks: Vec<_> = seconds.iter().map(|seconds| Clock::from_centiseconds(seconds * 100)).collect();
        let time_control = Some(TimeControl::Timed { base: 180, increment: 2 });
        let mut windows = Windows::default();
        windows
            .push(&Game { moves: &moves(text), clocks: &clocks, time_control, berserk }, side, span)
            .unwrap();
        windows.turns
    }

    const SHUFFLE: &str = "Nf3 Nf6 Ng1 Ng8 Nf3 Nf6";

    #[test]
    fn black_sees_the_board_from_its_own_side() {
        let [turn] = turns("e4 c5", &[], [false; 2], Side::Black, Span::default())[..] else { panic!() };
        assert_eq!((turn.played.to_string(), turn.previous.to_string()), ("c2c4".into(), "e7e5".into()));
        assert!(turn.pieces(Color::Black, Role::Pawn).contains(Square::E5));
        assert!(turn.after().pieces(Color::White, Role::Pawn).contains(Square::C4));
        assert!(turn.timing.spent.is_nan());
    }

    #[test]
    fn time_spent_allows_for_first_moves_gifts_and_berserk() {
        let spent = |side| -> Vec<f32> {
            let clocks = [90, 180, 87, 175, 86, 190];
            turns(SHUFFLE, &clocks, [true, false], side, Span::default())
                .iter()
                .map(|turn| turn.timing.spent)
                .collect()
        };
        assert_eq!(spent(Side::White), [0.0, 3.0, 1.0]);
        assert_eq!(spent(Side::Black), [0.0, 7.0, 0.0]);
    }

    #[test]
    fn repetitions_are_marked_before_and_after() {
        let found = turns(SHUFFLE, &[], [false; 2], Side::Black, Span::default());
        let flags: Vec<_> = found.iter().map(|turn| (turn.repeated_before, turn.repeated_after)).collect();
        assert_eq!(flags, [(0, 0), (0, 1), (1, 1)]);
    }

    #[test]
    fn a_span_picks_its_moves_and_keeps_their_numbers() {
        let numbers = |skip, length, place| -> Vec<u16> {
            let span = Span { skip, length, place, ..Span::default() };
            turns(SHUFFLE, &[], [false; 2], Side::White, span).iter().map(|turn| turn.number).collect()
        };
        assert_eq!(numbers(0, 2, 0.0), [0, 1]);
        assert_eq!(numbers(0, 2, 1.0), [1, 2]);
        assert_eq!(numbers(2, 32, 0.5), [2]);
        assert_eq!(numbers(9, 0, 0.0), [0; 0]);
    }
}
