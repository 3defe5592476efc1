//! Our parser against pgn-reader, on files that both accept.

use std::ops::ControlFlow;

use chessprint_games::{Outcome, PackedMove};
use pgn_reader::{RawComment, RawTag, Reader, SanPlus, Visitor};
use shakmaty::{Chess, Position};

use crate::{
    samples::{PgnStyle, pgn, samples},
    support::{ParsedGame, read},
};

/// Reads a game with pgn-reader. Its output is `None` for a game with an illegal move.
struct ReferenceVisitor;

struct GameInProgress {
    game: ParsedGame,
    position: Chess,
}

impl Visitor for ReferenceVisitor {
    type Tags = ParsedGame;
    type Movetext = GameInProgress;
    type Output = Option<ParsedGame>;

    fn begin_tags(&mut self) -> ControlFlow<Self::Output, ParsedGame> {
        ControlFlow::Continue(ParsedGame::default())
    }

    fn tag(&mut self, game: &mut ParsedGame, name: &[u8], value: RawTag<'_>) -> ControlFlow<Self::Output> {
        match name {
            b"White" => game.white = Some(value.decode_utf8_lossy().into()),
            b"Result" => game.outcome = Outcome::parse(value.as_bytes()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn begin_movetext(&mut self, game: ParsedGame) -> ControlFlow<Self::Output, GameInProgress> {
        ControlFlow::Continue(GameInProgress { game, position: Chess::default() })
    }

    fn san(&mut self, state: &mut GameInProgress, written: SanPlus) -> ControlFlow<Self::Output> {
        let Ok(played) = written.san.to_move(&state.position) else { return ControlFlow::Break(None) };
        state.game.moves.push(PackedMove::new(played));
        state.position.play_unchecked(played);
        ControlFlow::Continue(())
    }

    fn comment(&mut self, state: &mut GameInProgress, comment: RawComment<'_>) -> ControlFlow<Self::Output> {
        if let Some((_, time)) = String::from_utf8_lossy(comment.as_bytes()).split_once("%clk") {
            let fields = time.split(']').next().unwrap().trim().split(':');
            let seconds = fields.fold(0.0, |sum, field| sum * 60.0 + field.parse::<f64>().unwrap());
            state.game.centiseconds.push(Some((seconds * 100.0).round() as u32));
        }
        ControlFlow::Continue(())
    }

    fn end_game(&mut self, state: GameInProgress) -> Self::Output {
        Some(state.game)
    }
}

fn read_with_reference(text: &str) -> Vec<Option<ParsedGame>> {
    let mut reader = Reader::new(text.as_bytes());
    let mut games = Vec::new();
    while let Some(game) = reader.read_game(&mut ReferenceVisitor).unwrap() {
        games.push(game);
    }
    games
}

fn assert_readers_agree(seed: u64, style: PgnStyle) {
    /// The last move is swapped with the one this many plies before it, which is by the same side.
    const SWAP_DISTANCE: usize = 6;

    let mut games = samples(seed, 300);
    // Swapping two moves of one side makes most games illegal, and some only different.
    for game in games.iter_mut().step_by(3).filter(|game| game.moves.len() > 2 * SWAP_DISTANCE) {
        let last = game.moves.len() - 1;
        game.moves.swap(last - SWAP_DISTANCE, last);
    }
    let text = pgn(&games, style).replace("see\n\n", "see ");
    let theirs = read_with_reference(&text);
    let ours: Vec<_> = read(text.as_bytes()).into_iter().map(Result::ok).collect();
    assert!(theirs.iter().filter(|game| game.is_none()).count() > 10);
    assert_eq!(ours.len(), theirs.len());
    for (number, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
        // We let a capture sign be wrong, as typed games have it, where pgn-reader does not.
        let mut affected_moves = games[number].moves.iter().rev().take(SWAP_DISTANCE + 1);
        if theirs.is_none() && affected_moves.any(|step| step.played.is_capture()) {
            continue;
        }
        assert_eq!(ours, theirs, "game {number}");
    }
}

#[test]
fn both_read_the_same_games_and_refuse_the_same() {
    assert_readers_agree(0, PgnStyle::default());
    assert_readers_agree(1, PgnStyle { annotated: true, ..PgnStyle::default() });
    assert_readers_agree(2, PgnStyle { wrapped: true, ..PgnStyle::default() });
}
