//! Simulated players with openings, habits of play and a pace of their own, written as Lichess dumps.
//!
//! The output depends on the order of the random draws and of the floating-point sums.

mod player;

use std::{
    fmt::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_games::Outcome;
use chessprint_store::{Seed, file::AtomicFile};
use rand::Rng;
use rayon::prelude::*;
use shakmaty::{ByColor, Chess, Color, Position, san::SanPlus};

use self::player::{SimulatedPlayer, Situation};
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
    let mut last_moves = ByColor::default();
    for ply in 0..rng.random_range(GAME_PLIES) {
        let turn = position.turn();
        let player = players.get(turn);
        let clock = clocks.get_mut(turn);
        let situation = Situation { position: &position, ply, last_moves, seconds_left: *clock };
        let Some(played) = player.choose_move(&situation, rng) else { break };
        // As on Lichess, each side's first move takes no time. No move takes over a quarter of what is left.
        if ply >= 2 {
            *clock += INCREMENT_SECONDS - player.thinking_seconds(&situation, played, rng).min(*clock / 4.0);
        }
        *last_moves.get_mut(turn) = Some(played);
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
