//! A line of moves as someone types it.

use crate::{PackedMove, Replay, Timing, Turn};

impl Replay {
    /// Plays a line such as `e4 e5`, `1. e4 e5 2.Nf3+` or `e2e4,e7e5`, or says which move is wrong. Returns a turn for
    /// each move and one for the position after them, all without clocks.
    ///
    /// ```
    /// let turns = chessprint_games::Replay::default().play_line("1. e4 e7e5 2.Qh5!? 2... Nc6").unwrap();
    /// assert_eq!(turns.last().unwrap().ply(), 4);
    /// let fault = chessprint_games::Replay::default().play_line("e4 e4").unwrap_err();
    /// assert_eq!(fault, r#"move 2 of the line, "e4", is not legal, or fits two moves"#);
    /// ```
    pub fn play_line(&mut self, line: &str) -> Result<Vec<Turn>, String> {
        let mut turns = Vec::new();
        for word in line.split(|letter: char| letter.is_whitespace() || ",.…".contains(letter)) {
            let is_move_number = word.bytes().all(|byte| byte.is_ascii_digit());
            if is_move_number {
                continue;
            }
            let fault =
                || format!("move {} of the line, {word:?}, is not legal, or fits two moves", turns.len() + 1);
            let played = PackedMove::read(self.position(), word.trim_end_matches(['+', '#', '!', '?']));
            let played = played.ok_or_else(fault)?;
            let turn = self.turn(played, Timing::ABSENT);
            self.play(played).map_err(|_| fault())?;
            turns.push(turn);
        }
        turns.push(self.turn(PackedMove::NONE, Timing::ABSENT));
        Ok(turns)
    }
}
