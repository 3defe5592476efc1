//! Simulated players who differ in openings, move preferences and tempo, written as Lichess dumps.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_games::{Outcome, PackedMove};
use chessprint_store::{Seed, file::AtomicFile};
use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use shakmaty::{Chess, Color, Move, Position, san::SanPlus};

use crate::pack_frames;

const MONTHS: [&str; 3] = ["2022-01", "2022-02", "2022-03"];
const BASE: f64 = 180.0;
const INCREMENT: f64 = 2.0;
/// For this many plies a player has favourite moves.
const OPENING: usize = 8;

/// The size of a simulation.
#[derive(Clone, Copy)]
pub struct Population {
    /// At least 2.
    pub players: usize,
    /// Games in each of three monthly dumps.
    pub games_a_month: usize,
    /// The same seed gives the same bytes.
    pub seed: Seed,
}

struct Style {
    name: String,
    rating: u16,
    repertoire: Seed,
    /// Added to a move's appeal: for each kind of piece, a capture, a step forward, and the kingside.
    pieces: [f64; 6],
    captures: f64,
    advances: f64,
    kingside: f64,
    /// The logarithm of the seconds spent on a move: its mean, its spread, and the change in the opening.
    tempo: f64,
    tempo_spread: f64,
    opening_tempo: f64,
}

impl Population {
    /// Writes the dumps that `folder` lacks, and returns all their paths.
    pub fn write_dumps(self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for month in MONTHS {
            let path = folder.join(format!("simulated_{month}.pgn.zst"));
            if !path.exists() {
                let mut file = AtomicFile::create(&path)?;
                pack_frames(self.month(month)?.as_bytes(), 1 << 20, 3, &mut file)?;
                file.commit()?;
            }
            paths.push(path);
        }
        Ok(paths)
    }

    /// The games of a month, given as `yyyy-mm`, in PGN.
    pub fn month(self, month: &str) -> Result<String> {
        let styles: Vec<_> = (0..self.players).map(|index| Style::new(index, self.seed)).collect();
        (0..self.games_a_month).into_par_iter().map(|index| self.game(&styles, month, index)).collect()
    }

    fn game(self, styles: &[Style], month: &str, index: usize) -> Result<String> {
        let mut rng = self.seed.of(month).at(index as u64).rng();
        let pair = rand::seq::index::sample(&mut rng, styles.len(), 2);
        let players = [&styles[pair.index(0)], &styles[pair.index(1)]];
        let (mut position, mut clocks, mut moves) = (Chess::default(), [BASE; 2], String::new());
        for ply in 0..rng.random_range(40..90) {
            let Some(played) = players[ply % 2].choose(&position, ply, &mut rng) else { break };
            let clock = &mut clocks[ply % 2];
            if ply >= 2 {
                *clock += INCREMENT - players[ply % 2].think(ply, &mut rng).min(*clock / 4.0);
            }
            let (san, seconds) =
                (SanPlus::from_move_and_play_unchecked(&mut position, played), clock.round() as u32);
            let dots = [".", "..."][ply % 2];
            write!(
                moves,
                "{}{dots} {san} {{ [%clk 0:{:02}:{:02}] }} ",
                ply / 2 + 1,
                seconds / 60,
                seconds % 60
            )?;
        }
        let material = |colour| position.board().by_color(colour).count();
        let white_won = if position.is_checkmate() {
            position.turn().is_black()
        } else {
            material(Color::White) > material(Color::Black)
        };
        let result = if white_won { Outcome::WhiteWon } else { Outcome::BlackWon }.as_str();

        let second = index * 28 * 86_400 / self.games_a_month;
        let date = format!("{}.{:02}", month.replace('-', "."), second / 86_400 + 1);
        let time = format!("{:02}:{:02}:{:02}", second / 3600 % 24, second / 60 % 60, second % 60);
        let [white, black] = players;
        Ok(format!(
            "[Event \"Rated Blitz game\"]\n[Site \"simulated\"]\n[Date \"{date}\"]\n[Round \"-\"]\n\
             [White \"{}\"]\n[Black \"{}\"]\n[Result \"{result}\"]\n[UTCDate \"{date}\"]\n[UTCTime \"{time}\"]\n\
             [WhiteElo \"{}\"]\n[BlackElo \"{}\"]\n[TimeControl \"{BASE}+{INCREMENT}\"]\n[Termination \"Normal\"]\n\n\
             {moves}{result}\n\n",
            white.name, black.name, white.rating, black.rating
        ))
    }
}

impl Style {
    fn new(index: usize, seed: Seed) -> Self {
        let seed = seed.of("style").at(index as u64);
        let mut rng = seed.rng();
        Self {
            name: format!("simulated{index:03}"),
            rating: rng.random_range(1100..1900),
            repertoire: seed,
            pieces: [0.0, 0.5, 0.3, -0.3, -0.5, -1.5].map(|usual| usual + rng.random_range(-0.6..0.6)),
            captures: rng.random_range(1.5..3.5),
            advances: rng.random_range(0.0..0.5),
            kingside: rng.random_range(-0.4..0.4),
            tempo: rng.random_range(0.6..1.5),
            tempo_spread: rng.random_range(0.5..1.0),
            opening_tempo: rng.random_range(-1.2..0.0),
        }
    }

    /// Draws a legal move with a chance that grows exponentially with its appeal.
    fn choose(&self, position: &Chess, ply: usize, rng: &mut impl Rng) -> Option<Move> {
        let mut appeal = |candidate: Move| {
            let packed = PackedMove::new(candidate);
            let forward =
                f64::from(packed.to().rank() - packed.from().rank()) * position.turn().fold_wb(1.0, -1.0);
            let favour =
                self.repertoire.at(bytemuck::cast::<_, u16>(packed).into()).0 as f64 / u64::MAX as f64;
            let gumbel = -(-rng.random::<f64>().ln()).ln();
            self.pieces[candidate.role() as usize - 1]
                + self.captures * f64::from(candidate.is_capture() || candidate.is_castle())
                + self.advances * forward
                + self.kingside * f64::from(packed.to().file() as u8 >= 4)
                + if ply < OPENING { 4.0 * favour } else { 0.0 }
                + gumbel
        };
        let scored = position.legal_moves().into_iter().map(|candidate| (appeal(candidate), candidate));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
    }

    fn think(&self, ply: usize, rng: &mut impl Rng) -> f64 {
        let mean = self.tempo + if ply < 2 * OPENING { self.opening_tempo } else { 0.0 };
        (mean + self.tempo_spread * rng.sample::<f64, _>(StandardNormal)).exp()
    }
}
