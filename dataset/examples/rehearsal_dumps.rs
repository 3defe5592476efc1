//! Writes 60 monthly dumps in which some players meet the thesis's criteria, among others who do not.
//!
//! Usage: rehearsal_dumps FOLDER REGULARS STRANGERS
//!
//! Each regular plays 1,020 blitz games against other regulars, and each stranger four. Games have eight plies, so that
//! the thesis's 105,110 players fit on a small disk. benches/rehearsal.py runs this.

use std::{env, fs, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use chessprint_dataset::pack_frames;
use chessprint_store::{Seed, file::AtomicFile};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use shakmaty::{Chess, Position, san::SanPlus};

const FIRST_YEAR: usize = 2018;
const MONTHS: usize = 60;
/// In a round each regular plays once, and a month has a round on each of its first so many days.
const ROUNDS_PER_MONTH: usize = 17;
const GAMES_PER_STRANGER: usize = 4;
const PLIES: usize = 8;
/// The moves that are played in any position.
const CHOICES: usize = 4;
/// As in Lichess's dumps.
const FRAME_BYTES: usize = 32 << 20;
const ZSTD_LEVEL: i32 = 1;

/// A position, with the moves that are played in it and where each leads.
struct Opening {
    moves: Vec<(String, Opening)>,
}

impl Opening {
    fn grow(position: &Chess, plies: usize, seed: Seed) -> Self {
        let mut legal = if plies == 0 { Vec::new() } else { position.legal_moves().to_vec() };
        legal.shuffle(&mut seed.rng());
        let mut moves = Vec::new();
        for (index, &played) in (0..).zip(legal.iter().take(CHOICES)) {
            let mut next = position.clone();
            let san = SanPlus::from_move_and_play_unchecked(&mut next, played).to_string();
            moves.push((san, Self::grow(&next, plies - 1, seed.at(index))));
        }
        Self { moves }
    }
}

struct Generator {
    regulars: usize,
    strangers: usize,
    opening: Opening,
}

struct Pairing {
    /// White's and Black's numbers. Strangers come after the regulars.
    players: [usize; 2],
    result: &'static str,
    day: usize,
}

impl Generator {
    fn write_month(&self, month: usize, folder: &Path) -> Result<()> {
        let name = format!("{}-{:02}", FIRST_YEAR + month / 12, month % 12 + 1);
        let date = name.replace('-', ".");
        let mut file = AtomicFile::create(&folder.join(format!("rehearsal_{name}.pgn.zst")))?;
        let mut text = Vec::new();
        for (index, pairing) in self.pairings(month).iter().enumerate() {
            self.write_game(&mut text, (month << 26) + index, &date, pairing)?;
            if text.len() >= FRAME_BYTES {
                pack_frames(&text[..FRAME_BYTES], FRAME_BYTES, ZSTD_LEVEL, &mut file)?;
                text.drain(..FRAME_BYTES);
            }
        }
        pack_frames(&text, FRAME_BYTES, ZSTD_LEVEL, &mut file)?;
        file.commit()
    }

    /// An odd round repeats the one before with the colours swapped, so every regular is White in half their games, and
    /// loses half of those that are decided.
    fn pairings(&self, month: usize) -> Vec<Pairing> {
        let mut pairings = Vec::new();
        for day in 1..=ROUNDS_PER_MONTH {
            let round = month * ROUNDS_PER_MONTH + day - 1;
            let mut order = Vec::from_iter(0..self.regulars);
            order.shuffle(&mut Seed(round as u64 / 2).rng());
            for (table, pair) in order.chunks_exact(2).enumerate() {
                let result = ["1/2-1/2", "1-0", "0-1"][if table % 25 == 0 { 0 } else { 1 + table % 2 }];
                pairings.push(Pairing { players: [pair[round % 2], pair[1 - round % 2]], result, day });
            }
        }
        let all_games = self.strangers * GAMES_PER_STRANGER / 2;
        for game in month * all_games / MONTHS..(month + 1) * all_games / MONTHS {
            let players = [2 * game, 2 * game + 1].map(|seat| self.regulars + seat % self.strangers);
            pairings.push(Pairing { players, result: "1-0", day: ROUNDS_PER_MONTH + 1 });
        }
        pairings
    }

    fn write_game(&self, text: &mut Vec<u8>, id: usize, date: &str, pairing: &Pairing) -> Result<()> {
        let &Pairing { players: [white, black], result, day } = pairing;
        let [white_elo, black_elo] = [white, black].map(|player| 1100 + player % 800 + id % 50);
        write!(
            text,
            "[Event \"Rated Blitz game\"]\n[Site \"https://lichess.org/{id:08x}\"]\n\
             [White \"simulated{white}\"]\n[Black \"simulated{black}\"]\n[Result \"{result}\"]\n\
             [UTCDate \"{date}.{day:02}\"]\n[UTCTime \"12:00:00\"]\n\
             [WhiteElo \"{white_elo}\"]\n[BlackElo \"{black_elo}\"]\n[TimeControl \"180+0\"]\n\n"
        )?;
        let mut position = &self.opening;
        let mut clocks = [179; 2];
        for ply in 0..PLIES {
            // A player has a favourite choice and a usual pace at each ply, and keeps to them most of the time.
            let Seed(habit) = Seed(pairing.players[ply % 2] as u64).at(ply as u64);
            let Seed(chance) = Seed(id as u64).at(ply as u64);
            let choice = if chance % 3 == 0 { chance >> 8 } else { habit } as usize;
            let Some((san, next)) = position.moves.get(choice % position.moves.len().max(1)) else { break };
            position = next;
            let clock = &mut clocks[ply % 2];
            *clock -= (habit >> 8) % 8 + (chance >> 16) % 3;
            let dots = if ply % 2 == 0 { "." } else { "..." };
            write!(text, "{}{dots} {san} {{ [%clk 0:02:{}] }} ", ply / 2 + 1, *clock - 120)?;
        }
        Ok(write!(text, "{result}\n\n")?)
    }
}

fn main() -> Result<()> {
    let [_, folder, regulars, strangers] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: rehearsal_dumps FOLDER REGULARS STRANGERS")
    };
    let generator = Generator {
        regulars: regulars
            .parse()
            .ok()
            .filter(|players| players % 2 == 0)
            .context("REGULARS must be even")?,
        strangers: strangers.parse().context("STRANGERS must be a number")?,
        opening: Opening::grow(&Chess::default(), PLIES, Seed(0)),
    };
    fs::create_dir_all(folder)?;
    (0..MONTHS).into_par_iter().try_for_each(|month| generator.write_month(month, Path::new(folder)))
}
