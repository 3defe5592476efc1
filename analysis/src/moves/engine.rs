//! The Universal Chess Interface: lines in, lines out. The engine does not search, so it answers at once.

use std::sync::Arc;

use anyhow::Result;
use chessprint_games::{PackedMove, Replay, Side, Timing, Turn};
use chessprint_store::Seed;
use rand::seq::IndexedRandom;

use super::{
    players::PlayerContext,
    predictor::{MoveProbabilities, MoveQuery, Predictor},
};

/// The reply when there is no move to make.
const NO_MOVE: &str = "bestmove 0000";
/// A player's time for the whole game is taken to be their clock and this many increments.
const EXPECTED_MOVES: f32 = 40.0;

/// An engine that plays like someone.
pub struct Engine {
    predictor: Arc<Predictor>,
    player: Option<PlayerContext>,
    /// Both sides are taken to have it; 0 if unknown.
    rating: u16,
    /// Whether moves are drawn by their probabilities, in place of the likeliest.
    samples: bool,
    seed: Seed,
    /// `None` after a `position` that could not be read.
    game: Option<GameSoFar>,
    /// From the last `go` of this game.
    last_clocks: Option<ClockReading>,
    /// A `bestmove` that must wait for `stop` or `ponderhit`.
    pending_reply: Option<String>,
}

/// The current position, and the plies that led to it.
#[derive(Default)]
struct GameSoFar {
    replay: Replay,
    plies: Vec<Turn>,
}

/// The clocks at one ply.
#[derive(Clone, Copy)]
struct ClockReading {
    ply: usize,
    timing: Timing,
}

impl Engine {
    /// At the start of a game.
    pub fn new(
        predictor: Arc<Predictor>,
        player: Option<PlayerContext>,
        rating: u16,
        samples: bool,
        seed: Seed,
    ) -> Self {
        Self {
            predictor,
            player,
            rating,
            samples,
            seed,
            game: Some(GameSoFar::default()),
            last_clocks: None,
            pending_reply: None,
        }
    }

    /// The lines that answer one command, or `None` for `quit`. As the protocol asks, unknown words are passed over.
    pub fn handle_command(&mut self, line: &str) -> Result<Option<Vec<String>>> {
        let words: Vec<_> = line.split_whitespace().collect();
        for (index, &word) in words.iter().enumerate() {
            let arguments = &words[index + 1..];
            let replies = match word {
                "uci" => self.identify(),
                "isready" => vec!["readyok".into()],
                "setoption" => match self.set_option(arguments) {
                    Some(()) => Vec::new(),
                    None => vec!["info string no such option or value".into()],
                },
                "ucinewgame" => {
                    self.new_game();
                    Vec::new()
                }
                "position" => self.set_position(arguments),
                "go" => self.go(arguments)?,
                "stop" | "ponderhit" => Vec::from_iter(self.pending_reply.take()),
                "quit" => return Ok(None),
                _ => continue,
            };
            return Ok(Some(replies));
        }
        Ok(Some(Vec::new()))
    }

    fn identify(&self) -> Vec<String> {
        let name = match &self.player {
            Some(player) => format!("id name chessprint as {}", player.name),
            None => "id name chessprint".into(),
        };
        vec![
            name,
            "id author the chessprint project".into(),
            format!("option name Sample type check default {}", self.samples),
            format!("option name Rating type spin default {} min 0 max 4000", self.rating),
            "uciok".into(),
        ]
    }

    /// `None` if there is no such option, or the value does not fit it.
    fn set_option(&mut self, arguments: &[&str]) -> Option<()> {
        let ["name", name, "value", value] = arguments else { return None };
        match name.to_lowercase().as_str() {
            "sample" => self.samples = value.to_lowercase().parse().ok()?,
            "rating" => self.rating = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }

    fn new_game(&mut self) {
        self.game = Some(GameSoFar::default());
        self.last_clocks = None;
        self.pending_reply = None;
    }

    fn set_position(&mut self, arguments: &[&str]) -> Vec<String> {
        match parse_position(arguments) {
            Ok(game) => {
                self.game = Some(game);
                Vec::new()
            }
            Err(fault) => {
                self.game = None;
                vec![format!("info string {fault}")]
            }
        }
    }

    fn go(&mut self, arguments: &[&str]) -> Result<Vec<String>> {
        let mut replies = Vec::from_iter(self.pending_reply.take());
        let mut best_move = NO_MOVE.into();
        if let Some(moves) = self.predict(arguments)?
            && let Some((played, probability)) = self.choose(&moves)
        {
            replies.push(format!("info depth 1 nodes 1 pv {played}"));
            replies.push(format!("info string the chance of {played} is {:.0}%", 100.0 * probability));
            best_move = format!("bestmove {played}");
        }
        if arguments.iter().any(|word| matches!(*word, "infinite" | "ponder")) {
            self.pending_reply = Some(best_move);
        } else {
            replies.push(best_move);
        }
        Ok(replies)
    }

    /// The moves that the arguments of `go` allow. `None` if there is no position.
    fn predict(&mut self, arguments: &[&str]) -> Result<Option<MoveProbabilities>> {
        let Some(game) = &self.game else { return Ok(None) };
        let mut plies = game.plies.clone();
        let mut turn = game.replay.turn(PackedMove::NONE, Timing::ABSENT);
        set_clocks(&mut turn, plies.last_mut(), arguments, self.last_clocks);
        self.last_clocks = Some(ClockReading { ply: turn.ply(), timing: turn.timing });
        plies.push(turn);

        let query = MoveQuery {
            plies: Turn::history(&plies, game.plies.len()),
            ratings: [self.rating; 2],
            player: self.player.as_ref(),
        };
        let mut moves = self.predictor.predict(&[query])?.concat();
        let listed = words_after("searchmoves", arguments).iter();
        let allowed: Vec<_> =
            listed.map_while(|word| PackedMove::read(game.replay.position(), word)).collect();
        if !allowed.is_empty() {
            moves.retain(|(played, _)| allowed.contains(played));
        }
        Ok(Some(moves))
    }

    /// A move drawn by its probability, or else the likeliest.
    fn choose(&mut self, moves: &[(PackedMove, f32)]) -> Option<(PackedMove, f32)> {
        self.seed = self.seed.of("next");
        if self.samples
            && let Ok(drawn) = moves.choose_weighted(&mut self.seed.rng(), |&(_, probability)| probability)
        {
            return Some(*drawn);
        }
        moves.first().copied()
    }
}

/// Empty if `keyword` is not among the words.
fn words_after<'a>(keyword: &str, words: &'a [&'a str]) -> &'a [&'a str] {
    words.iter().position(|&word| word == keyword).map_or(&[], |index| &words[index + 1..])
}

/// From the words after `position`.
fn parse_position(arguments: &[&str]) -> Result<GameSoFar, String> {
    let start_length = arguments.iter().position(|&word| word == "moves").unwrap_or(arguments.len());
    let mut replay = match &arguments[..start_length] {
        ["startpos"] => Replay::default(),
        ["fen", fen @ ..] => Replay::from_fen(&fen.join(" "))?,
        _ => return Err("a position is startpos or a fen".into()),
    };
    let mut plies = Vec::new();
    for word in words_after("moves", arguments) {
        let played = PackedMove::read(replay.position(), word)
            .ok_or_else(|| format!("{word:?} is not a legal move"))?;
        plies.push(replay.turn(played, Timing::ABSENT));
        replay.play(played).map_err(|error| error.to_string())?;
    }
    Ok(GameSoFar { replay, plies })
}

/// One side's clock, in seconds.
struct Clock {
    /// NaN if it is not given.
    time: f32,
    increment: f32,
}

impl Clock {
    /// From the words after `go`, which are in milliseconds.
    fn parse(arguments: &[&str], time_keyword: &str, increment_keyword: &str) -> Self {
        let seconds = |keyword| {
            let milliseconds: i64 = words_after(keyword, arguments).first()?.parse().ok()?;
            Some(milliseconds.max(0) as f32 / 1000.0)
        };
        Self {
            time: seconds(time_keyword).unwrap_or(f32::NAN),
            increment: seconds(increment_keyword).unwrap_or(0.0),
        }
    }
}

/// Gives `turn` the clocks in the words after `go`. The time that the last two moves took follows from `last`.
fn set_clocks(turn: &mut Turn, previous: Option<&mut Turn>, arguments: &[&str], last: Option<ClockReading>) {
    let white = Clock::parse(arguments, "wtime", "winc");
    let black = Clock::parse(arguments, "btime", "binc");
    let (mover, opponent) = if turn.side() == Side::White { (white, black) } else { (black, white) };

    let ply = turn.ply();
    let last = last.filter(|last| last.ply < ply);
    let a_move_ago = last.filter(|last| last.ply + 2 == ply).map_or(Timing::ABSENT, |last| last.timing);
    let allowance = match last {
        Some(last) if !last.timing.allowance.is_nan() => last.timing.allowance,
        _ => mover.time + EXPECTED_MOVES * mover.increment,
    };
    turn.timing = Timing {
        before: mover.time,
        opponent: opponent.time,
        opponent_spent: a_move_ago.opponent - opponent.time + opponent.increment,
        allowance,
        ..Timing::ABSENT
    };
    if let Some(previous) = previous {
        previous.timing.opponent_spent = a_move_ago.before - mover.time + mover.increment;
    }
}
