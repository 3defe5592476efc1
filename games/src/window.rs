use std::ops::Range;

use crate::{ClockDetail, CorruptGame, Game, Header, Hidden, PackedMove, Replay, Side, Timing, Turn};

/// Which of a player's moves in a game make up a window, and what the networks may see of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// Leave out this many first moves.
    pub skip: u32,
    /// Take at most this many moves in a row; 0 for [`Span::MAX_LENGTH`].
    pub length: u32,
    /// Where the window lies in a game of more than `length` moves: from 0 for its start to 1 for its end.
    pub place: f32,
    /// Clocks that are more precise than this are rounded or left out.
    pub clocks: ClockDetail,
    /// What the networks must ignore.
    pub hidden: Hidden,
}

impl Span {
    /// Longer than any game that people have played over the board, so it stands for a whole game.
    pub const MAX_LENGTH: u32 = 300;

    /// The numbers, from 0, of the moves to take from a player who made `total` of them.
    fn move_numbers(self, total: usize) -> Range<usize> {
        let skip = (self.skip as usize).min(total);
        let available = total - skip;
        let max_length = if self.length == 0 { Self::MAX_LENGTH } else { self.length.min(Self::MAX_LENGTH) };
        let length = available.min(max_length as usize);
        let max_offset = available - length;
        let offset = ((self.place * (max_offset + 1) as f32) as usize).min(max_offset);
        let first = skip + offset;
        first..first + length
    }
}

/// A batch of windows, stored back to back without padding. A window is consecutive [`Turn`]s of one game.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    turns: Vec<Turn>,
    lengths: Vec<u32>,
    /// One for each window of [plies](Self::push_plies), and otherwise none.
    headers: Vec<Header>,
}

impl Windows {
    /// `None` unless `lengths` add up to the turns.
    pub fn from_parts(turns: Vec<Turn>, lengths: Vec<u32>) -> Option<Self> {
        let total: u64 = lengths.iter().copied().map(u64::from).sum();
        (total == turns.len() as u64).then_some(Self { turns, lengths, headers: Vec::new() })
    }

    /// `None` unless there is a header for each window, or none at all.
    pub fn with_headers(self, headers: Vec<Header>) -> Option<Self> {
        (headers.is_empty() || headers.len() == self.lengths.len()).then_some(Self { headers, ..self })
    }

    /// The turns of the last window.
    pub fn last(&self) -> &[Turn] {
        let length = self.lengths.last().map_or(0, |&length| length as usize);
        &self.turns[self.turns.len() - length..]
    }

    /// Removes the last window.
    pub fn pop(&mut self) {
        self.turns.truncate(self.turns.len() - self.last().len());
        self.lengths.pop();
        self.headers.truncate(self.lengths.len());
    }

    /// The windows of all the parts, in order.
    pub fn joined(parts: &[Self]) -> Self {
        Self {
            turns: parts.iter().flat_map(Self::turns).copied().collect(),
            lengths: parts.iter().flat_map(Self::lengths).copied().collect(),
            headers: parts.iter().flat_map(Self::headers).copied().collect(),
        }
    }

    /// The header of each window's game, if these are windows of [plies](Self::push_plies).
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    /// One window of all of a game's [plies](Self::push_plies).
    pub fn from_plies(game: &Game<'_>, header: Header) -> Result<Self, CorruptGame> {
        let mut windows = Self::default();
        windows.push_plies(game, header, 0..usize::MAX, ClockDetail::Fine)?;
        Ok(windows)
    }

    /// All windows' turns.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// How many turns each window has. A window may be empty.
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
            headers: self.headers.clone(),
        }
    }

    /// Replays `game` and adds a window of the moves of `side`.
    pub fn push(&mut self, game: &Game<'_>, side: Side, span: Span) -> Result<(), CorruptGame> {
        let numbers = span.move_numbers(game.moves_by(side));
        let mut replay = Replay::default();
        // Collected apart, so that an illegal move leaves the batch as it was.
        let mut turns = Vec::with_capacity(numbers.len());
        for (ply, &packed) in game.moves.iter().enumerate().take(2 * numbers.end) {
            let is_wanted = ply % 2 == side as usize && ply / 2 >= numbers.start;
            if !is_wanted {
                replay.play(packed)?;
                continue;
            }
            let turn = replay.turn(packed, Timing::after_move(game, ply, span.clocks));
            replay.play(packed)?;
            turns.push(Turn { repeated_after: replay.is_repeated().into(), hidden: span.hidden, ..turn });
        }
        self.turns.append(&mut turns);
        self.lengths.push(numbers.len() as u32);
        Ok(())
    }

    /// Replays `game` and adds a window of both sides' turns. The position after the last move counts as one.
    ///
    /// Apart from `played`, such a turn holds nothing that came after its position, so it cannot leak a label.
    pub fn push_plies(
        &mut self,
        game: &Game<'_>,
        header: Header,
        plies: Range<usize>,
        clocks: ClockDetail,
    ) -> Result<(), CorruptGame> {
        let mut replay = Replay::default();
        let mut turns = Vec::new();
        for ply in 0..plies.end.min(game.moves.len() + 1) {
            if ply > 0 {
                replay.play(game.moves[ply - 1])?;
            }
            if ply >= plies.start {
                let played = game.moves.get(ply).copied().unwrap_or(PackedMove::NONE);
                turns.push(replay.turn(played, Timing::before_move(game, ply, clocks)));
            }
        }
        self.lengths.push(turns.len() as u32);
        self.turns.append(&mut turns);
        self.headers.push(header);
        Ok(())
    }

    /// Gives the last turn, which is of `game`, the time that its move took. Like `played`, that is a label.
    pub fn label_last_with_time(&mut self, game: &Game<'_>, clocks: ClockDetail) {
        if !self.last().is_empty()
            && let Some(turn) = self.turns.last_mut()
        {
            turn.timing.spent = Timing::after_move(game, turn.ply(), clocks).spent;
        }
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::{Chess, Color, Position, Role, Square};

    use super::*;
    use crate::{Clock, TimeControl, notation};

    const BLITZ: TimeControl = TimeControl::Timed { base: 180, increment: 2 };
    const SHUFFLE: &str = "Nf3 Nf6 Ng1 Ng8 Nf3 Nf6";

    fn moves(text: &str) -> Vec<PackedMove> {
        let mut position = Chess::default();
        let mut moves = Vec::new();
        for word in text.split(' ') {
            let played = notation::read(&position, word.as_bytes()).unwrap();
            position.play_unchecked(played);
            moves.push(PackedMove::new(played));
        }
        moves
    }

    fn turns(text: &str, seconds: &[u64], berserk: [bool; 2], side: Side, span: Span) -> Vec<Turn> {
        let clocks: Vec<_> = seconds.iter().map(|seconds| Clock::from_centiseconds(seconds * 100)).collect();
        let game = Game { moves: &moves(text), clocks: &clocks, time_control: Some(BLITZ), berserk };
        let mut windows = Windows::default();
        windows.push(&game, side, span).unwrap();
        windows.turns
    }

    #[test]
    fn black_sees_the_board_from_its_own_side() {
        let [turn] = turns("e4 c5", &[], [false; 2], Side::Black, Span::default())[..] else { panic!() };
        assert_eq!(turn.played.to_string(), "c2c4");
        assert_eq!(turn.previous.to_string(), "e7e5");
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
    fn a_ply_holds_nothing_of_the_clocks_to_come() {
        let moves = moves(SHUFFLE);
        let clocks = [90, 90, 87, 85, 86, 70].map(|seconds| Clock::from_centiseconds(seconds * 100));
        // The turn at `ply`, without its move, in a game that is cut off after `plies`.
        let turn_at = |plies: usize, ply: usize| {
            let berserk = [plies > 0, plies > 1];
            let game =
                Game { moves: &moves[..plies], clocks: &clocks[..plies], time_control: Some(BLITZ), berserk };
            let mut windows = Windows::default();
            windows.push_plies(&game, Header::UNKNOWN, ply..ply + 1, ClockDetail::Fine).unwrap();
            Turn { played: PackedMove::NONE, ..windows.turns[0] }
        };
        for ply in 0..6 {
            assert_eq!(bytemuck::bytes_of(&turn_at(ply, ply)), bytemuck::bytes_of(&turn_at(6, ply)), "{ply}");
        }
        let timing = turn_at(6, 4).timing;
        assert_eq!(timing.before, 87.0);
        assert_eq!(timing.opponent, 85.0);
        assert_eq!(timing.opponent_spent, 5.0);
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
