//! Random legal games, and writing them as PGN in various styles.

use chessprint_games::{Outcome, PackedMove};
use chessprint_store::Seed;
use rand::{Rng, seq::IndexedRandom};
use shakmaty::{Chess, Move, Position, san::SanPlus};

use crate::support::{ParseResult, ParsedGame};

const NAMES: [&str; 4] = ["alder", "Érable, Zoë", "O'Elm \"Red\" [FM]", "a\\b {c"];
const OUTCOMES: [Outcome; 4] = [Outcome::WhiteWon, Outcome::Drawn, Outcome::BlackWon, Outcome::Undecided];
/// The precision of a game's clocks, in centiseconds. 0 is a game without clocks.
const CLOCK_UNITS: [u32; 4] = [0, 1, 10, 100];
/// Most of these hold something that looks like a result, a clock or another game.
const ANNOTATIONS: [&str; 5] = [
    "$6",
    "{ Café (\"1-0\"); }",
    "( 1. a3 { [%clk 9:09:09] } ( 1. h3 ) )",
    "{ see\n\n[Event \"x\"]\n1. d4 0-1 }",
    "",
];
const WORDS_PER_WRAPPED_LINE: usize = 7;

/// A random legal game.
#[derive(Clone, Debug)]
pub struct Sample {
    pub white: String,
    pub moves: Vec<SampleMove>,
    /// Empty, or one for each move.
    pub centiseconds: Vec<u32>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub struct SampleMove {
    pub played: Move,
    pub san: SanPlus,
}

/// How a PGN writer differs from Lichess's.
#[derive(Clone, Copy, Debug, Default)]
pub struct PgnStyle {
    pub uci: bool,
    pub no_numbers: bool,
    pub annotated: bool,
    pub wrapped: bool,
    /// How many of the two line breaks between games are left out.
    pub missing_line_breaks: usize,
}

pub fn samples(seed: u64, count: usize) -> Vec<Sample> {
    let mut rng = Seed(seed).rng();
    (0..count).map(|index| Sample::random(index, &mut rng)).collect()
}

pub fn pgn(samples: &[Sample], style: PgnStyle) -> String {
    samples.iter().map(|sample| sample.pgn(style)).collect()
}

pub fn expected(samples: &[Sample]) -> Vec<ParseResult> {
    samples.iter().map(Sample::expected).collect()
}

impl Sample {
    fn random(index: usize, rng: &mut impl Rng) -> Self {
        let mut position = Chess::default();
        let mut moves = Vec::new();
        for _ in 0..rng.random_range(1..160) {
            let Some(&played) = position.legal_moves().choose(rng) else { break };
            let san = SanPlus::from_move_and_play_unchecked(&mut position, played);
            moves.push(SampleMove { played, san });
        }
        let clock_unit = *CLOCK_UNITS.choose(rng).unwrap();
        let white = format!("{} {index}", NAMES.choose(rng).unwrap());
        let mut centiseconds = Vec::new();
        if clock_unit > 0 {
            for _ in &moves {
                centiseconds.push(rng.random_range(0..5000) * clock_unit);
            }
        }
        let outcome = *OUTCOMES.choose(rng).unwrap();
        Self { white, moves, centiseconds, outcome }
    }

    /// What reading it must give.
    pub fn expected(&self) -> ParseResult {
        Ok(ParsedGame {
            white: Some(self.white.clone()),
            moves: self.moves.iter().map(|step| PackedMove::new(step.played)).collect(),
            centiseconds: self.centiseconds.iter().copied().map(Some).collect(),
            outcome: Some(self.outcome),
        })
    }

    pub fn pgn(&self, style: PgnStyle) -> String {
        let mut movetext = self.movetext(style);
        if style.wrapped {
            movetext = wrap(&movetext);
        }
        let white = self.white.replace('\\', "\\\\").replace('"', "\\\"");
        let result = self.outcome.as_str();
        let line_breaks = "\n".repeat(2 - style.missing_line_breaks);
        format!(
            "[Event \"Test\"]\n[White \"{white}\"]\n[Result \"{result}\"]\n\n{movetext} {result}{line_breaks}"
        )
    }

    fn movetext(&self, style: PgnStyle) -> String {
        let mut words = Vec::new();
        for (ply, SampleMove { played, san }) in self.moves.iter().enumerate() {
            if !style.no_numbers {
                let dots = if ply.is_multiple_of(2) { "." } else { "..." };
                words.push(format!("{}{dots}", ply / 2 + 1));
            }
            words.push(if style.uci { PackedMove::new(*played).to_string() } else { san.to_string() });
            if style.annotated {
                // An irregular order, which differs from game to game.
                let choice = (ply * 7 + self.moves.len()) % 23;
                words.push(ANNOTATIONS[choice % ANNOTATIONS.len()].into());
            }
            if let Some(&centiseconds) = self.centiseconds.get(ply) {
                words.push(clock_comment(centiseconds));
            }
        }
        words.join(" ")
    }
}

fn clock_comment(centiseconds: u32) -> String {
    let seconds = centiseconds / 100;
    let hundredths = centiseconds % 100;
    let fraction = if hundredths == 0 { String::new() } else { format!(".{hundredths:02}") };
    format!("{{ [%clk {}:{:02}:{:02}{fraction}] }}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Breaks lines at spaces, including those inside comments.
fn wrap(text: &str) -> String {
    let words: Vec<_> = text.split(' ').collect();
    let lines: Vec<_> = words.chunks(WORDS_PER_WRAPPED_LINE).map(|line| line.join(" ")).collect();
    lines.join("\n")
}
