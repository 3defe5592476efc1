//! Simulated players who differ in openings, move preferences and pace, written as Lichess dumps.
//!
//! The output depends on the order of the random draws and of the floating-point sums.

use std::{
    fmt::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_games::{Outcome, PackedMove};
use chessprint_store::{Seed, file::AtomicFile};
use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use shakmaty::{ByColor, Chess, Color, File, Move, Position, san::SanPlus};

use crate::read::pack_frames;

const MONTHS: [&str; 3] = ["2022-01", "2022-02", "2022-03"];
/// Games are spread evenly over this many days, which every month has.
const DAYS_PER_MONTH: usize = 28;
const SECONDS_PER_DAY: usize = 86_400;
const FRAME_BYTES: usize = 1 << 20;
const ZSTD_LEVEL: i32 = 3;

const BASE_SECONDS: f64 = 180.0;
const INCREMENT_SECONDS: f64 = 2.0;
/// The length of a game that does not end sooner by the rules.
const GAME_PLIES: Range<usize> = 40..90;
/// For this many plies a player has favourite moves, and for twice as many they play faster.
const OPENING_PLIES: usize = 8;
/// The most that being a favourite adds to a move's logit.
const MAX_REPERTOIRE_BONUS: f64 = 4.0;
/// The average player's bias for moving a pawn, knight, bishop, rook, queen and king.
const MEAN_PIECE_BIASES: [f64; 6] = [0.0, 0.5, 0.3, -0.3, -0.5, -1.5];

/// The size of a simulation.
#[derive(Clone, Copy)]
pub struct Population {
    /// At least 2.
    pub players: usize,
    /// Games in each of three monthly dumps.
    pub games_per_month: usize,
    /// The same seed gives the same bytes.
    pub seed: Seed,
}

impl Population {
    /// Writes the dumps that `folder` lacks, and returns all their paths.
    pub fn write_dumps(self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for month in MONTHS {
            let path = folder.join(format!("simulated_{month}.pgn.zst"));
            if !path.exists() {
                let mut file = AtomicFile::create(&path)?;
                pack_frames(self.month(month)?.as_bytes(), FRAME_BYTES, ZSTD_LEVEL, &mut file)?;
                file.commit()?;
            }
            paths.push(path);
        }
        Ok(paths)
    }

    /// The games of a month, given as `yyyy-mm`, in PGN.
    pub fn month(self, month: &str) -> Result<String> {
        let players: Vec<_> = (0..self.players).map(|index| SimulatedPlayer::new(index, self.seed)).collect();
        (0..self.games_per_month).into_par_iter().map(|index| self.game(&players, month, index)).collect()
    }

    /// Game number `index` of the month, between two random players, in PGN.
    fn game(self, players: &[SimulatedPlayer], month: &str, index: usize) -> Result<String> {
        let mut rng = self.seed.of(month).at(index as u64).rng();
        let pair = rand::seq::index::sample(&mut rng, players.len(), 2);
        let white = &players[pair.index(0)];
        let black = &players[pair.index(1)];
        let (moves, outcome) = play_game(ByColor { white, black }, &mut rng)?;
        let result = outcome.as_str();

        let second = index * DAYS_PER_MONTH * SECONDS_PER_DAY / self.games_per_month;
        let date = format!("{}.{:02}", month.replace('-', "."), second / SECONDS_PER_DAY + 1);
        let time = format!("{:02}:{:02}:{:02}", second / 3600 % 24, second / 60 % 60, second % 60);
        Ok(format!(
            "[Event \"Rated Blitz game\"]\n\
             [Site \"simulated\"]\n\
             [Date \"{date}\"]\n\
             [Round \"-\"]\n\
             [White \"{}\"]\n\
             [Black \"{}\"]\n\
             [Result \"{result}\"]\n\
             [UTCDate \"{date}\"]\n\
             [UTCTime \"{time}\"]\n\
             [WhiteElo \"{}\"]\n\
             [BlackElo \"{}\"]\n\
             [TimeControl \"{BASE_SECONDS}+{INCREMENT_SECONDS}\"]\n\
             [Termination \"Normal\"]\n\n\
             {moves}{result}\n\n",
            white.name, black.name, white.rating, black.rating
        ))
    }
}

/// Plays a game, and returns its movetext and its result.
fn play_game(players: ByColor<&SimulatedPlayer>, rng: &mut impl Rng) -> Result<(String, Outcome)> {
    let mut position = Chess::default();
    let mut clocks = ByColor { white: BASE_SECONDS, black: BASE_SECONDS };
    let mut movetext = String::new();
    for ply in 0..rng.random_range(GAME_PLIES) {
        let turn = position.turn();
        let player = players.get(turn);
        let Some(played) = player.choose_move(&position, ply, rng) else { break };
        let clock = clocks.get_mut(turn);
        // As on Lichess, each side's first move takes no time. No move takes over a quarter of what is left.
        if ply >= 2 {
            *clock += INCREMENT_SECONDS - player.thinking_seconds(ply, rng).min(*clock / 4.0);
        }
        let number = ply / 2 + 1;
        let dots = if turn.is_white() { "." } else { "..." };
        let san = SanPlus::from_move_and_play_unchecked(&mut position, played);
        let seconds = clock.round() as u32;
        write!(movetext, "{number}{dots} {san} {{ [%clk 0:{:02}:{:02}] }} ", seconds / 60, seconds % 60)?;
    }
    Ok((movetext, adjudicate(&position)))
}

/// Short of checkmate, the side with more pieces wins, and Black wins a tie.
fn adjudicate(position: &Chess) -> Outcome {
    let board = position.board();
    let white_won = if position.is_checkmate() {
        position.turn().is_black()
    } else {
        board.by_color(Color::White).count() > board.by_color(Color::Black).count()
    };
    if white_won { Outcome::WhiteWon } else { Outcome::BlackWon }
}

/// A player who draws each move from a softmax, and each thinking time from a log-normal distribution.
struct SimulatedPlayer {
    name: String,
    rating: u16,
    /// Hashed with a move to give the player's liking for it in the opening.
    repertoire_seed: Seed,
    /// The biases are added to a move's logit. These are by the kind of piece, from pawn to king.
    piece_biases: [f64; 6],
    /// For a capture, and for castling.
    capture_bias: f64,
    /// For each rank that the piece moves forward.
    advance_bias: f64,
    /// For a move to the files e to h.
    kingside_bias: f64,
    /// The logarithm of the seconds spent on a move: its mean, its standard deviation, and the change
    /// of the mean in the opening.
    log_time_mean: f64,
    log_time_std: f64,
    log_time_opening_shift: f64,
}

impl SimulatedPlayer {
    fn new(index: usize, seed: Seed) -> Self {
        let seed = seed.of("style").at(index as u64);
        let mut rng = seed.rng();
        Self {
            name: format!("simulated{index:03}"),
            rating: rng.random_range(1100..1900),
            repertoire_seed: seed,
            piece_biases: MEAN_PIECE_BIASES.map(|mean| mean + rng.random_range(-0.6..0.6)),
            capture_bias: rng.random_range(1.5..3.5),
            advance_bias: rng.random_range(0.0..0.5),
            kingside_bias: rng.random_range(-0.4..0.4),
            log_time_mean: rng.random_range(0.6..1.5),
            log_time_std: rng.random_range(0.5..1.0),
            log_time_opening_shift: rng.random_range(-1.2..0.0),
        }
    }

    /// Samples the softmax of the legal moves' logits, by the Gumbel-max trick. `None` if there is no move.
    fn choose_move(&self, position: &Chess, ply: usize, rng: &mut impl Rng) -> Option<Move> {
        let mut best_move = None;
        let mut best_score = f64::NEG_INFINITY;
        for candidate in position.legal_moves() {
            let gumbel = -(-rng.random::<f64>().ln()).ln();
            let score = self.logit(candidate, position.turn(), ply) + gumbel;
            if score.total_cmp(&best_score).is_ge() {
                best_move = Some(candidate);
                best_score = score;
            }
        }
        best_move
    }

    fn logit(&self, candidate: Move, turn: Color, ply: usize) -> f64 {
        let packed = PackedMove::new(candidate);
        let ranks_forward = f64::from(packed.to().rank() - packed.from().rank()) * turn.fold_wb(1.0, -1.0);
        let repertoire_bonus =
            if ply < OPENING_PLIES { MAX_REPERTOIRE_BONUS * self.liking(packed) } else { 0.0 };
        self.piece_biases[candidate.role() as usize - 1]
            + self.capture_bias * f64::from(candidate.is_capture() || candidate.is_castle())
            + self.advance_bias * ranks_forward
            + self.kingside_bias * f64::from(packed.to().file() >= File::E)
            + repertoire_bonus
    }

    /// From 0 to 1, and always the same for one player and move.
    fn liking(&self, packed: PackedMove) -> f64 {
        let Seed(hash) = self.repertoire_seed.at(bytemuck::cast::<_, u16>(packed).into());
        hash as f64 / u64::MAX as f64
    }

    fn thinking_seconds(&self, ply: usize, rng: &mut impl Rng) -> f64 {
        let shift = if ply < 2 * OPENING_PLIES { self.log_time_opening_shift } else { 0.0 };
        let mean = self.log_time_mean + shift;
        (mean + self.log_time_std * rng.sample::<f64, _>(StandardNormal)).exp()
    }
}
