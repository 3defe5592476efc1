//! Lines of moves as people write them.

use anyhow::Result;
use chessprint_games::{PackedMove, Replay};

/// Each move of a line from the starting position, in standard algebraic notation.
pub fn sans(moves: &[PackedMove]) -> Result<Vec<String>> {
    play_and_name(&mut Replay::default(), moves)
}

/// The same from the position of `replay`, which is left at the line's end.
pub fn play_and_name(replay: &mut Replay, moves: &[PackedMove]) -> Result<Vec<String>> {
    let mut sans = Vec::new();
    for &played in moves {
        sans.push(played.san(replay.position()).unwrap_or_default());
        replay.play(played)?;
    }
    Ok(sans)
}

/// Such as `1.e4 c5 2.Nf3`.
pub fn line_text(sans: &[String]) -> String {
    let moves = (1..).zip(sans.chunks(2)).map(|(number, pair)| format!("{number}.{}", pair.join(" ")));
    moves.collect::<Vec<_>>().join(" ")
}
