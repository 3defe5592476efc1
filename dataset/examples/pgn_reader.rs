//! The baseline in `benches/ingest.py`: pgn-reader on one core, replaying every game and reading its clocks.

use std::{env, fs::File, ops::ControlFlow};

use chessprint_games::Clock;
use pgn_reader::{RawComment, Reader, SanPlus, Visitor};
use shakmaty::{Chess, Position};

#[derive(Default)]
struct Totals {
    games: u64,
    plies: u64,
    centiseconds: u64,
}

impl Visitor for Totals {
    type Tags = ();
    type Movetext = Chess;
    type Output = ();

    fn begin_tags(&mut self) -> ControlFlow<()> {
        self.games += 1;
        ControlFlow::Continue(())
    }

    fn begin_movetext(&mut self, (): ()) -> ControlFlow<(), Chess> {
        ControlFlow::Continue(Chess::default())
    }

    fn san(&mut self, position: &mut Chess, written: SanPlus) -> ControlFlow<()> {
        let Ok(played) = written.san.to_move(position) else { return ControlFlow::Break(()) };
        position.play_unchecked(played);
        self.plies += 1;
        ControlFlow::Continue(())
    }

    fn comment(&mut self, _: &mut Chess, comment: RawComment<'_>) -> ControlFlow<()> {
        if let Some(centiseconds) = find_clock(comment.as_bytes()).and_then(Clock::centiseconds) {
            self.centiseconds += u64::from(centiseconds);
        }
        ControlFlow::Continue(())
    }

    fn end_game(&mut self, _: Chess) {}
}

/// The time in a comment's `[%clk 0:02:58]`.
fn find_clock(comment: &[u8]) -> Option<Clock> {
    let command = comment.split(|&byte| byte == b'[').find_map(|command| command.strip_prefix(b"%clk"))?;
    let time = command.split(|&byte| byte == b']').next()?;
    Clock::parse(time.trim_ascii())
}

fn main() -> std::io::Result<()> {
    let mut totals = Totals::default();
    for path in env::args_os().skip(1) {
        let text = zstd::Decoder::new(File::open(path)?)?;
        Reader::new(text).visit_all_games(&mut totals)?;
    }
    println!("{} games, {} plies, {} centiseconds", totals.games, totals.plies, totals.centiseconds);
    Ok(())
}
