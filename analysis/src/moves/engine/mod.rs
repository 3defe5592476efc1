//! The Universal Chess Interface: lines in, lines out. The engine does not search, so it knows its move at once.

mod clocks;
mod options;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use chessprint_games::{PackedMove, Replay, Timing, Turn};
use chessprint_models::moves::{Chances, Prediction};
use chessprint_store::Seed;
use rand::{Rng, seq::IndexedRandom};

use self::clocks::{ClockReading, set_clocks, time_limit};
pub use self::options::EngineOptions;
use super::{
    players::PlayerContext,
    predictor::{MoveQuery, Predictor},
};

/// The reply when there is no move to make.
const NO_MOVE: &str = "bestmove 0000";
/// lc0's curve from the lead of a win over a loss to centipawns is `SCALE x tan(ANGLE x lead)`.
const CENTIPAWN_SCALE: f32 = 90.0;
const CENTIPAWN_ANGLE: f32 = 1.563_754;

/// An engine that plays like someone.
pub struct Engine {
    predictor: Arc<Predictor>,
    player: Option<PlayerContext>,
    options: EngineOptions,
    seed: Seed,
    /// `None` after a `position` that could not be read.
    game: Option<GameSoFar>,
    /// What each `go` of this game has shown of its ply and of the one before, in order.
    readings: Vec<ClockReading>,
    pending: Option<PendingReply>,
}

/// A `bestmove` that is held back until `stop` or `ponderhit`, or until it is due.
struct PendingReply {
    line: String,
    due: Option<Instant>,
}

/// The current position, and the plies that led to it.
#[derive(Default)]
struct GameSoFar {
    replay: Replay,
    plies: Vec<Turn>,
}

impl Engine {
    /// At the start of a game.
    pub fn new(
        predictor: Arc<Predictor>,
        player: Option<PlayerContext>,
        options: EngineOptions,
        seed: Seed,
    ) -> Self {
        Self {
            predictor,
            player,
            options,
            seed,
            game: Some(GameSoFar::default()),
            readings: Vec::new(),
            pending: None,
        }
    }

    /// When the move that it is thinking over is to be made, by [`stop`](Self::stop).
    pub fn due(&self) -> Option<Instant> {
        self.pending.as_ref()?.due
    }

    /// The `bestmove` that it has held back, if there is one.
    pub fn stop(&mut self) -> Vec<String> {
        Vec::from_iter(self.pending.take().map(|pending| pending.line))
    }

    /// The lines that answer one command, or `None` for `quit`. As the protocol asks, unknown words are passed over.
    pub fn handle_command(&mut self, line: &str) -> Result<Option<Vec<String>>> {
        let words: Vec<_> = line.split_whitespace().collect();
        for (index, &word) in words.iter().enumerate() {
            let arguments = &words[index + 1..];
            let replies = match word {
                "uci" => self.identify(),
                "isready" => vec!["readyok".into()],
                "setoption" => match self.options.set(arguments) {
                    Some(()) => Vec::new(),
                    None => vec!["info string no such option or value".into()],
                },
                "ucinewgame" => {
                    self.new_game();
                    Vec::new()
                }
                "position" => self.set_position(arguments),
                "go" => self.go(arguments)?,
                "stop" | "ponderhit" => self.stop(),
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
        [vec![name, "id author the chessprint project".into()], self.options.announce(), vec!["uciok".into()]]
            .concat()
    }

    fn new_game(&mut self) {
        self.game = Some(GameSoFar::default());
        self.readings.clear();
        self.pending = None;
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
        let began = Instant::now();
        let mut replies = self.stop();
        let mut line = NO_MOVE.into();
        let mut seconds = 0.0;
        let plies = self.plies_with_clocks(arguments);
        let prediction = self.predict(&plies, arguments)?;
        if let Some((played, probability)) = self.choose(&prediction.moves) {
            replies.extend(self.describe_lines(played, &prediction, &plies)?);
            replies.push(format!("info string the chance of {played} is {:.0}%", 100.0 * probability));
            line = format!("bestmove {played}");
            seconds = self.seconds_to_take(&prediction, &plies, arguments);
        }
        if arguments.iter().any(|word| matches!(*word, "infinite" | "ponder")) {
            self.pending = Some(PendingReply { line, due: None });
        } else if seconds > 0.0 {
            self.pending = Some(PendingReply { line, due: Some(began + Duration::from_secs_f32(seconds)) });
        } else {
            replies.push(line);
        }
        Ok(replies)
    }

    /// The game so far and the ply to make. Empty if there is no position.
    fn plies_with_clocks(&mut self, arguments: &[&str]) -> Vec<Turn> {
        let Some(game) = &self.game else { return Vec::new() };
        let mut plies = game.plies.clone();
        let mut turn = game.replay.turn(PackedMove::NONE, Timing::ABSENT);
        self.readings.retain(|reading| reading.ply < turn.ply());
        for ply in &mut plies {
            if let Some(reading) = self.readings.iter().rfind(|reading| reading.ply == ply.ply()) {
                ply.timing = reading.timing;
            }
        }
        let last = self.readings.last().copied();
        set_clocks(&mut turn, plies.last_mut(), arguments, last);
        plies.push(turn);
        for ply in &plies[plies.len().saturating_sub(2)..] {
            self.readings.push(ClockReading { ply: ply.ply(), timing: ply.timing });
        }
        plies
    }

    /// With only the moves that the arguments of `go` allow.
    fn predict(&self, plies: &[Turn], arguments: &[&str]) -> Result<Prediction> {
        let Some(game) = &self.game else { return Ok(Prediction::default()) };
        let query = MoveQuery {
            plies: Turn::history(plies, plies.len() - 1),
            ratings: self.options.ratings(),
            player: self.player.as_ref(),
        };
        let mut prediction = self.predictor.predict(&[query])?.swap_remove(0);
        let listed = words_after("searchmoves", arguments).iter();
        let allowed: Vec<_> =
            listed.map_while(|word| PackedMove::read(game.replay.position(), word)).collect();
        if !allowed.is_empty() {
            prediction.moves.retain(|(played, _)| allowed.contains(played));
        }
        Ok(prediction)
    }

    /// A move drawn by its probability, or else the likeliest.
    fn choose(&mut self, moves: &[(PackedMove, f32)]) -> Option<(PackedMove, f32)> {
        self.seed = self.seed.of("next");
        if self.options.samples
            && let Ok(drawn) = moves.choose_weighted(&mut self.seed.rng(), |&(_, probability)| probability)
        {
            return Some(*drawn);
        }
        moves.first().copied()
    }

    fn seconds_to_take(&self, prediction: &Prediction, plies: &[Turn], arguments: &[&str]) -> f32 {
        match (&prediction.think_time, plies.last()) {
            (Some(think_time), Some(turn)) if self.options.takes_human_time => {
                let drawn = think_time.quantile(self.seed.of("time").rng().random());
                drawn.min(time_limit(turn.timing.before, self.options.overhead_seconds(), arguments))
            }
            _ => 0.0,
        }
    }

    /// An `info` line for the move that is played, and with `MultiPV` for the likeliest others. One line has the
    /// position's score, and several have each their move's.
    fn describe_lines(
        &self,
        played: PackedMove,
        prediction: &Prediction,
        plies: &[Turn],
    ) -> Result<Vec<String>> {
        let others = prediction.moves.iter().map(|&(other, _)| other).filter(|&other| other != played);
        let moves: Vec<_> = [played].into_iter().chain(others).take(self.options.lines).collect();
        let chances =
            if moves.len() > 1 { self.chances_after(&moves, plies)? } else { vec![prediction.chances] };

        let mut lines = Vec::new();
        for (number, (candidate, chances)) in (1..).zip(moves.iter().zip(chances)) {
            let mut score = String::new();
            if let Some(Chances { win, draw, loss }) = chances {
                let centipawns = CENTIPAWN_SCALE * (CENTIPAWN_ANGLE * (win - loss)).tan();
                score = format!(" score cp {}", centipawns.round() as i32);
                if self.options.shows_chances {
                    let [win, decided] = [win, 1.0 - draw].map(|share| (1000.0 * share).round() as u32);
                    let decided = decided.max(win);
                    score += &format!(" wdl {win} {} {}", 1000 - decided, decided - win);
                }
            }
            lines.push(format!("info depth 1 multipv {number}{score} nodes 1 pv {candidate}"));
        }
        Ok(lines)
    }

    /// For the side that makes each move.
    fn chances_after(&self, moves: &[PackedMove], plies: &[Turn]) -> Result<Vec<Option<Chances>>> {
        let Some(game) = &self.game else { return Ok(Vec::new()) };
        let mut histories = Vec::new();
        for &played in moves {
            let mut replay = game.replay.clone();
            replay.play(played)?;
            let reply = replay.turn(PackedMove::NONE, Timing::ABSENT);
            histories.push([&plies[plies.len().saturating_sub(Turn::HISTORY - 1)..], &[reply]].concat());
        }
        let [own, opponent] = self.options.ratings();
        let queries: Vec<_> = histories
            .iter()
            .map(|plies| MoveQuery { plies, ratings: [opponent, own], player: None })
            .collect();
        let reversed = |Chances { win, draw, loss }| Chances { win: loss, draw, loss: win };
        Ok(self.predictor.predict(&queries)?.into_iter().map(|reply| reply.chances.map(reversed)).collect())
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
