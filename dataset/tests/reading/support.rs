use std::io::{Cursor, Write};

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_dataset::{
    ScanEvent, Source, pack_frames,
    pgn::{Games, Reason, Replayer},
    scan,
};
use chessprint_games::{Outcome, PackedMove, Side};
use chessprint_store::Seed;
use rand::{Rng, seq::IndexedRandom};
use shakmaty::{Chess, Move, Position, san::SanPlus};

/// What the tests compare of a game.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub white: Option<String>,
    pub moves: Vec<PackedMove>,
    pub centiseconds: Vec<Option<u32>>,
    pub outcome: Option<Outcome>,
}

pub type Reading = Result<Read, Reason>;

pub fn describe(games: &mut Games<'_>) -> Vec<Reading> {
    let mut replayer = Replayer::default();
    let read = games.map(|record| {
        let played = record.replay(&mut replayer).map_err(|skip| skip.reason)?;
        Ok(Read {
            white: record.tags.name(Side::White).map(String::from),
            moves: played.game.moves.into(),
            centiseconds: played.game.clocks.iter().map(|clock| clock.centiseconds()).collect(),
            outcome: played.outcome,
        })
    });
    read.collect()
}

/// Reads `bytes` as a file with no telling name, under `settings` for the section `sources`.
pub fn read_with(bytes: &[u8], settings: &str) -> Result<Vec<Reading>> {
    let settings = Settings::from_toml(&format!("[sources]\n{settings}"))?.sources;
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    let mut all = Vec::new();
    scan(
        "test",
        &Source::resolve(&[file.path()], &settings)?,
        &settings,
        |_, games| describe(games),
        |_, scanned| {
            match scanned {
                ScanEvent::Games { first, output } => {
                    assert_eq!(first, all.len() as u64);
                    all.extend(output);
                }
                ScanEvent::End { games } => assert_eq!(games, all.len() as u64),
            }
            Ok(())
        },
    )?;
    Ok(all)
}

pub fn read(bytes: &[u8]) -> Vec<Reading> {
    read_with(bytes, "").unwrap()
}

/// A random legal game.
#[derive(Clone, Debug)]
pub struct Sample {
    pub white: String,
    pub moves: Vec<(Move, SanPlus)>,
    /// Empty, or one for each move.
    pub centiseconds: Vec<u32>,
    pub outcome: Outcome,
}

pub fn samples(seed: u64, count: usize) -> Vec<Sample> {
    let mut rng = Seed(seed).rng();
    let mut sample = |index| {
        let (mut position, mut moves) = (Chess::default(), Vec::new());
        for _ in 0..rng.random_range(1..160) {
            let Some(&played) = position.legal_moves().choose(&mut rng) else { break };
            moves.push((played, SanPlus::from_move_and_play_unchecked(&mut position, played)));
        }
        let unit = *[0, 1, 10, 100].choose(&mut rng).unwrap();
        Sample {
            white: format!(
                "{} {index}",
                ["alder", "Érable, Zoë", "O'Elm \"Red\" [FM]", "a\\b {c"].choose(&mut rng).unwrap()
            ),
            centiseconds: moves
                .iter()
                .filter(|_| unit > 0)
                .map(|_| rng.random_range(0..5000) * unit)
                .collect(),
            outcome: *[Outcome::WhiteWon, Outcome::Drawn, Outcome::BlackWon, Outcome::Undecided]
                .choose(&mut rng)
                .unwrap(),
            moves,
        }
    };
    (0..count).map(&mut sample).collect()
}

/// How a PGN writer differs from Lichess's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub uci: bool,
    pub no_numbers: bool,
    pub annotated: bool,
    pub wrapped: bool,
    /// Line breaks left out between games, of two.
    pub tight: usize,
}

impl Sample {
    pub fn expected(&self) -> Reading {
        Ok(Read {
            white: Some(self.white.clone()),
            moves: self.moves.iter().map(|&(played, _)| PackedMove::new(played)).collect(),
            centiseconds: self.centiseconds.iter().copied().map(Some).collect(),
            outcome: Some(self.outcome),
        })
    }

    pub fn pgn(&self, style: Style) -> String {
        let mut words = Vec::new();
        for (ply, (played, san)) in self.moves.iter().enumerate() {
            words.extend((!style.no_numbers).then(|| format!("{}{}", ply / 2 + 1, [".", "..."][ply % 2])));
            words.push(if style.uci { PackedMove::new(*played).to_string() } else { san.to_string() });
            if style.annotated {
                let notes = [
                    "$6",
                    "{ Café (\"1-0\"); }",
                    "( 1. a3 { [%clk 9:09:09] } ( 1. h3 ) )",
                    "{ see\n\n[Event \"x\"]\n1. d4 0-1 }",
                    "",
                ];
                words.push(notes[(ply * 7 + self.moves.len()) % 23 % notes.len()].into());
            }
            words.extend(self.centiseconds.get(ply).map(|time| {
                let fraction = if time % 100 == 0 { String::new() } else { format!(".{:02}", time % 100) };
                format!(
                    "{{ [%clk {}:{:02}:{:02}{fraction}] }}",
                    time / 360_000,
                    time / 6000 % 60,
                    time / 100 % 60
                )
            }));
        }
        let mut spaces = 0;
        let mut wrap = |c| {
            spaces += usize::from(c == ' ');
            if style.wrapped && c == ' ' && spaces % 7 == 0 { '\n' } else { c }
        };
        let movetext: String = words.join(" ").chars().map(&mut wrap).collect();
        let (white, result) = (self.white.replace('\\', "\\\\").replace('"', "\\\""), self.outcome.as_str());
        format!(
            "[Event \"Test\"]\n[White \"{white}\"]\n[Result \"{result}\"]\n\n{movetext} {result}{}",
            &"\n\n"[style.tight..]
        )
    }
}

pub fn pgn(samples: &[Sample], style: Style) -> String {
    samples.iter().map(|sample| sample.pgn(style)).collect()
}

pub fn expected(samples: &[Sample]) -> Vec<Reading> {
    samples.iter().map(Sample::expected).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Container {
    None,
    Zstd,
    /// pzstd's framing, with this much text in a frame.
    Frames(usize),
    Gzip,
    Bzip2,
    Zip,
}

impl Container {
    /// gzip and bzip2 are written in two streams, as parallel compressors write them.
    pub fn pack(self, bytes: &[u8]) -> Vec<u8> {
        let (mut packed, halves) = (Vec::new(), bytes.chunks(bytes.len().div_ceil(2)));
        match self {
            Self::None => packed.extend(bytes),
            Self::Zstd => zstd::stream::copy_encode(bytes, &mut packed, 1).unwrap(),
            Self::Frames(length) => pack_frames(bytes, length, 1, &mut packed).unwrap(),
            Self::Gzip => halves.for_each(|half| {
                flate2::write::GzEncoder::new(&mut packed, Default::default()).write_all(half).unwrap()
            }),
            Self::Bzip2 => halves.for_each(|half| {
                bzip2::write::BzEncoder::new(&mut packed, Default::default()).write_all(half).unwrap()
            }),
            Self::Zip => {
                let mut archive = zip::ZipWriter::new(Cursor::new(&mut packed));
                for (name, content) in [
                    ("README", &b"This week's games."[..]),
                    ("folder/games", bytes),
                    ("__MACOSX/._games", b"\0\x05\x16\x07"),
                ] {
                    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
                    archive.write_all(content).unwrap();
                }
                archive.finish().unwrap();
            }
        }
        packed
    }
}
