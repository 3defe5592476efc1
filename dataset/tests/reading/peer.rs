//! Our scanner against pgn-reader, on files that both accept.

use std::ops::ControlFlow;

use chessprint_games::{Outcome, PackedMove};
use pgn_reader::{RawComment, RawTag, Reader, SanPlus, Visitor};
use shakmaty::{Chess, Position};

use crate::support::{Read, Style, pgn, read, samples};

struct Peer;

impl Visitor for Peer {
    type Tags = Read;
    type Movetext = (Read, Chess);
    type Output = Option<Read>;

    fn begin_tags(&mut self) -> ControlFlow<Self::Output, Read> {
        ControlFlow::Continue(Read {
            white: None,
            moves: Vec::new(),
            centiseconds: Vec::new(),
            outcome: None,
        })
    }

    fn tag(&mut self, game: &mut Read, name: &[u8], value: RawTag<'_>) -> ControlFlow<Self::Output> {
        match name {
            b"White" => game.white = Some(value.decode_utf8_lossy().into()),
            b"Result" => game.outcome = Outcome::parse(value.as_bytes()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn begin_movetext(&mut self, game: Read) -> ControlFlow<Self::Output, Self::Movetext> {
        ControlFlow::Continue((game, Chess::default()))
    }

    fn san(&mut self, (game, position): &mut Self::Movetext, written: SanPlus) -> ControlFlow<Self::Output> {
        let Ok(played) = written.san.to_move(position) else { return ControlFlow::Break(None) };
        game.moves.push(PackedMove::new(played));
        position.play_unchecked(played);
        ControlFlow::Continue(())
    }

    fn comment(
        &mut self,
        (game, _): &mut Self::Movetext,
        comment: RawComment<'_>,
    ) -> ControlFlow<Self::Output> {
        if let Some((_, time)) = String::from_utf8_lossy(comment.as_bytes()).split_once("%clk") {
            let fields = time.split(']').next().unwrap().trim().split(':');
            let seconds = fields.fold(0.0, |sum, field| sum * 60.0 + field.parse::<f64>().unwrap());
            game.centiseconds.push(Some((seconds * 100.0).round() as u32));
        }
        ControlFlow::Continue(())
    }

    fn end_game(&mut self, (game, _): Self::Movetext) -> Self::Output {
        Some(game)
    }
}

#[test]
fn both_read_the_same_games_and_refuse_the_same() {
    for (seed, (annotated, wrapped)) in (0..).zip([(false, false), (true, false), (false, true)]) {
        let mut games = samples(seed, 300);
        // Exchanging two moves of one side makes most games illegal, and some only different.
        for game in games.iter_mut().step_by(3).filter(|game| game.moves.len() > 12) {
            let last = game.moves.len() - 1;
            game.moves.swap(last - 6, last);
        }
        let text = pgn(&games, Style { annotated, wrapped, ..Style::default() }).replace("see\n\n", "see ");
        let mut reader = Reader::new(text.as_bytes());
        let theirs: Vec<_> = std::iter::from_fn(|| reader.read_game(&mut Peer).unwrap()).collect();
        let ours: Vec<_> = read(text.as_bytes()).into_iter().map(Result::ok).collect();
        assert!(theirs.iter().filter(|game| game.is_none()).count() > 10);
        assert_eq!(ours.len(), theirs.len());
        for (number, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
            // We let a capture sign be wrong, as typed games have it, where pgn-reader does not.
            let is_miswritten = theirs.is_none()
                && games[number].moves.iter().rev().take(7).any(|(played, _)| played.is_capture());
            assert!(ours == theirs || is_miswritten, "game {number}: {ours:?} for {theirs:?}");
        }
    }
}
