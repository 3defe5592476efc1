//! What the tests of networks share.

use chessprint_games::{
    Clock, Game, Header, PackedMove, Replay, Side, Span, TimeControl, Timing, Turn, Windows,
};
use chessprint_store::Seed;
use rand::{Rng, seq::IndexedRandom};
use shakmaty::{Chess, Position};

/// The tolerance is 2e-4 of the largest expected value.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 0.0, "{what} is all zeros");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= 2e-4 * largest, "{what}[{index}]: {found} for {expected}");
    }
}

/// Random legal games of different lengths, with clocks.
pub fn windows(games: usize) -> Windows {
    let mut windows = Windows::default();
    let mut rng = Seed(0).rng();
    for index in 0..games {
        let plies = 6 + 4 * index;
        let mut position = Chess::default();
        let mut moves = Vec::new();
        let mut clocks = Vec::new();
        while let Some(&played) = position.legal_moves().choose(&mut rng)
            && moves.len() < plies
        {
            position.play_unchecked(played);
            moves.push(PackedMove::new(played));
            let centiseconds = 18_000 - 300 * moves.len() as u64 - rng.random_range(0..500);
            clocks.push(Clock::from_centiseconds(centiseconds));
        }
        let time_control = Some(TimeControl::Timed { base: 180, increment: 0 });
        let game = Game { moves: &moves, clocks: &clocks, time_control, berserk: [false; 2] };
        windows.push(&game, Side::BOTH[index % 2], Span::default()).unwrap();
    }
    windows
}

/// The moves of a game from the start, in any notation.
pub fn read_moves(text: &str) -> Vec<PackedMove> {
    let mut replay = Replay::default();
    let mut moves = Vec::new();
    for word in text.split_whitespace() {
        let played = PackedMove::read(replay.position(), word).expect(word);
        replay.play(played).unwrap();
        moves.push(played);
    }
    moves
}

/// Both sides' turns in a game without clocks, ending with the position after its last move.
pub fn plies(moves: &str) -> Vec<Turn> {
    let game = Game { moves: &read_moves(moves), clocks: &[], time_control: None, berserk: [false; 2] };
    Windows::from_plies(&game, Header::UNKNOWN).unwrap().turns().to_vec()
}

/// A position that has no past, and in which no move has been made.
pub fn turn_from_fen(fen: &str) -> Turn {
    Replay::from_fen(fen).unwrap().turn(PackedMove::NONE, Timing::ABSENT)
}
