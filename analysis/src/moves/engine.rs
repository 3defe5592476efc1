//! The Universal Chess Interface: lines in, lines out. The engine does not search, so it answers at once.

use anyhow::Result;
use chessprint_games::{PackedMove, Replay, Timing, Turn};
use chessprint_store::Seed;
use rand::seq::IndexedRandom;

use super::{MoveQuery, PlayerContext, Predictor};

/// The answer when there is no move to make.
const NO_MOVE: &str = "bestmove 0000";

/// An engine that plays like someone.
pub struct Engine {
    predictor: Predictor,
    persona: Option<PlayerContext>,
    /// Both sides are taken to have it; 0 if unknown.
    rating: u16,
    /// Whether moves are drawn by their chances, in place of the first choice.
    samples: bool,
    seed: Seed,
    /// The position and the plies before it. `None` after one that could not be read.
    line: Option<(Replay, Vec<Turn>)>,
    /// The ply and the clocks of the last `go` of this game.
    last: Option<(usize, Timing)>,
    /// An answer that must wait for `stop`.
    held: Option<String>,
}

impl Engine {
    /// At the start of a game.
    pub fn new(
        predictor: Predictor,
        persona: Option<PlayerContext>,
        rating: u16,
        samples: bool,
        seed: Seed,
    ) -> Self {
        Self {
            predictor,
            persona,
            rating,
            samples,
            seed,
            line: Some(Default::default()),
            last: None,
            held: None,
        }
    }

    /// The answer to one line, or `None` for `quit`. As the protocol asks, unknown words are passed over.
    pub fn hear(&mut self, line: &str) -> Result<Option<Vec<String>>> {
        let words: Vec<_> = line.split_whitespace().collect();
        for (at, &word) in words.iter().enumerate() {
            let rest = &words[at + 1..];
            return Ok(Some(match word {
                "uci" => self.introduce(),
                "isready" => vec!["readyok".into()],
                "setoption" => {
                    self.set(rest).map_or(vec!["info string no such option or value".into()], |()| Vec::new())
                }
                "ucinewgame" => {
                    (self.line, self.last, self.held) = (Some(Default::default()), None, None);
                    Vec::new()
                }
                "position" => {
                    let line = set_up(rest);
                    self.line = line.clone().ok();
                    line.err().map(|fault| format!("info string {fault}")).into_iter().collect()
                }
                "go" => self.go(rest)?,
                "stop" | "ponderhit" => self.held.take().into_iter().collect(),
                "quit" => return Ok(None),
                _ => continue,
            }));
        }
        Ok(Some(Vec::new()))
    }

    fn introduce(&self) -> Vec<String> {
        let player_embedding =
            self.persona.as_ref().map(|persona| format!(" as {}", persona.name)).unwrap_or_default();
        vec![
            format!("id name chessprint{player_embedding}"),
            "id author the chessprint project".into(),
            format!("option name Sample type check default {}", self.samples),
            format!("option name Rating type spin default {} min 0 max 4000", self.rating),
            "uciok".into(),
        ]
    }

    fn set(&mut self, words: &[&str]) -> Option<()> {
        let ["name", name, "value", value] = words else { return None };
        match name.to_lowercase().as_str() {
            "sample" => self.samples = value.to_lowercase().parse().ok()?,
            "rating" => self.rating = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }

    fn go(&mut self, words: &[&str]) -> Result<Vec<String>> {
        let (mut said, mut answer) = (Vec::from_iter(self.held.take()), NO_MOVE.into());
        if let Some((replay, earlier)) = &self.line {
            let mut plies = [&earlier[..], &[replay.turn(PackedMove::NONE, Timing::ABSENT)]].concat();
            self.last = Some(read_clocks(&mut plies, words, self.last));
            let question = MoveQuery {
                plies: Turn::history(&plies, earlier.len()),
                ratings: [self.rating; 2],
                persona: self.persona.as_ref(),
            };
            let mut choices = self.predictor.predict(&[question])?.concat();
            let only = words.iter().skip_while(|&&word| word != "searchmoves").skip(1);
            let only: Vec<_> = only.map_while(|word| PackedMove::read(replay.position(), word)).collect();
            choices.retain(|(played, _)| only.is_empty() || only.contains(played));
            self.seed = self.seed.of("next");
            let drawn = choices.choose_weighted(&mut self.seed.rng(), |choice| choice.1).ok();
            if let Some((played, chance)) = drawn.filter(|_| self.samples).or(choices.first()) {
                said.push(format!("info depth 1 nodes 1 pv {played}"));
                said.push(format!("info string the chance of {played} is {:.0}%", 100.0 * chance));
                answer = format!("bestmove {played}");
            }
        }
        if words.iter().any(|word| matches!(*word, "infinite" | "ponder")) {
            self.held = Some(answer);
        } else {
            said.push(answer);
        }
        Ok(said)
    }
}

/// From the words after `position`.
fn set_up(words: &[&str]) -> Result<(Replay, Vec<Turn>), String> {
    let (start, moves) =
        words.split_at(words.iter().position(|&word| word == "moves").unwrap_or(words.len()));
    let mut replay = match start {
        ["startpos"] => Replay::default(),
        ["fen", fen @ ..] => Replay::from_fen(&fen.join(" "))?,
        _ => return Err("a position is startpos or a fen".into()),
    };
    let play = |word: &&str| {
        let played = PackedMove::read(replay.position(), word)
            .ok_or_else(|| format!("{word:?} is not a legal move"))?;
        let turn = replay.turn(played, Timing::ABSENT);
        replay.play(played).map(|()| turn).map_err(|error| error.to_string())
    };
    let plies = moves.iter().skip(1).map(play).collect::<Result<_, _>>()?;
    Ok((replay, plies))
}

/// Gives the last plies the clocks in the words after `go`. The time that moves took follows from the last `go`'s.
fn read_clocks(plies: &mut [Turn], words: &[&str], last: Option<(usize, Timing)>) -> (usize, Timing) {
    let [earlier @ .., turn] = plies else { return (0, Timing::ABSENT) };
    let seconds = |name: &str| {
        let value = words.iter().skip_while(|&&word| word != name).nth(1)?.parse::<i64>().ok()?;
        Some(value.max(0) as f32 / 1000.0)
    };
    let mut sides = [["wtime", "winc"], ["btime", "binc"]]
        .map(|[time, increment]| (seconds(time).unwrap_or(f32::NAN), seconds(increment).unwrap_or(0.0)));
    sides.rotate_left(turn.side() as usize);
    let ([(before, increment), (opponent, their_increment)], ply) = (sides, turn.ply());
    let last = last.filter(|&(then, _)| then < ply).unwrap_or((ply, Timing::ABSENT));
    let known = if last.0 + 2 == ply { last.1 } else { Timing::ABSENT };
    let allowance = if last.1.allowance.is_nan() { before + 40.0 * increment } else { last.1.allowance };
    let opponent_spent = known.opponent - opponent + their_increment;
    turn.timing = Timing { before, opponent, opponent_spent, allowance, ..Timing::ABSENT };
    if let Some(theirs) = earlier.last_mut() {
        theirs.timing.opponent_spent = known.before - before + increment;
    }
    (ply, turn.timing)
}
