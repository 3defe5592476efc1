//! The third stage: the wanted games of one source, replayed and packed.
//!
//! A saved extraction is blocks of four sections (heads, names, moves, clocks), then an empty section
//! and the [`Counts`].

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use chessprint_config::{Select, Sources};
use chessprint_dataset::{
    GameFacts, ScanEvent, Source,
    pgn::{Games, Record, Replayer, Skip, SkipTally},
    scan,
};
use chessprint_games::{Clock, PackedMove, Side};
use serde::{Deserialize, Serialize};

use crate::{
    census::Kind,
    roster::{PlayerKey, Roster},
    selection::Selection,
    stage_file::{StageReader, StageWriter},
};

/// The part of a game that the merge sorts by.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub facts: GameFacts,
    pub players: [PlayerKey; 2],
    pub moves: u32,
    pub clocks: u32,
    /// Only the names of wanted players are kept.
    pub name_lengths: [u16; 2],
    /// Each a [`Standing`].
    standings: [u16; 2],
}

/// What a seat means to the dataset.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Nobody,
    Wanted,
    Bot,
    Unwanted,
}

impl Head {
    pub fn standing(&self, side: Side) -> Standing {
        let all = [Standing::Nobody, Standing::Wanted, Standing::Bot, Standing::Unwanted];
        all[usize::from(self.standings[side as usize]) % all.len()]
    }
}

/// Consecutive games of one source.
#[derive(Default)]
pub struct Block {
    pub heads: Vec<Head>,
    pub names: Vec<u8>,
    pub moves: Vec<PackedMove>,
    pub clocks: Vec<Clock>,
}

/// What was read in one source.
#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    pub games: u64,
    pub skipped: SkipTally,
}

/// Decides which seats are wanted. Without a selection, everyone's are.
pub struct Extractor<'a> {
    pub reading: &'a Sources,
    pub select: &'a Select,
    pub roster: &'a Roster,
    pub selection: Option<&'a Selection>,
}

impl Extractor<'_> {
    /// Extracts each source, and saves it at its path as soon as the source ends.
    #[tracing::instrument(name = "extract", level = "debug", skip_all)]
    pub fn run(&self, sources: &[Source], paths: &[PathBuf]) -> Result<()> {
        let mut open = None;
        scan(
            "extract",
            sources,
            self.reading,
            |_, games| self.block(games),
            |source, scanned| {
                let (mut file, mut skipped) = match open.take() {
                    Some(open) => open,
                    None => (StageWriter::create(&paths[source])?, SkipTally::default()),
                };
                match scanned {
                    ScanEvent::Games { first, output: (block, skips) } => {
                        skips.iter().for_each(|(game, skip)| {
                            skipped.note(sources[source].name(), first + game, skip)
                        });
                        block.write(&mut file)?;
                        open = Some((file, skipped));
                        Ok(())
                    }
                    ScanEvent::End { games } => {
                        file.section::<Head>(&[])?;
                        file.json(&Counts { games, skipped })?;
                        file.commit()
                    }
                }
            },
        )
    }

    fn block(&self, games: &mut Games<'_>) -> (Block, Vec<(u64, Skip)>) {
        let (mut block, mut skips) = (Block::default(), Vec::new());
        if self.selection.is_none() {
            // A move with its clock takes about 26 bytes of text. Growing by doubling would touch twice the pages.
            block.moves.reserve(games.remaining() / 24);
            block.clocks.reserve(games.remaining() / 24);
        }
        let (mut replayer, mut scratch) = (Replayer::default(), String::new());
        for (number, record) in (0..).zip(games) {
            if let Err(skip) = self.game(&record, &mut block, &mut replayer, &mut scratch) {
                skips.push((number, skip));
            }
        }
        (block, skips)
    }

    fn game(
        &self,
        record: &Record<'_>,
        block: &mut Block,
        replayer: &mut Replayer,
        scratch: &mut String,
    ) -> Result<(), Skip> {
        record.check()?;
        let (tags, select): (_, &Select) = (&record.tags, self.select);
        let (people, is_self_play) = self.roster.people(tags, scratch);
        let date = tags.date();
        let standings = Side::BOTH.map(|side| match (&people[side as usize], self.selection) {
            (None, _) => Standing::Nobody,
            (Some(person), Some(selection)) if selection.wants(person.key, date.month()) => Standing::Wanted,
            (Some(_), None) if tags.is_bot(side) && !select.bots => Standing::Bot,
            (Some(person), None) if self.roster.admits(person.key) => Standing::Wanted,
            _ => Standing::Unwanted,
        });
        let is_wanted = standings.contains(&Standing::Wanted)
            || keeps_nameless(select) && standings == [Standing::Nobody; 2];
        // With no census, the merge learns of the players who were turned away from their games' heads.
        if !(is_wanted || self.selection.is_none())
            || !select.overlaps(date, date)
            || !Kind::of(tags, is_self_play).counts(select)
        {
            return Ok(());
        }

        let players =
            people.each_ref().map(|person| person.as_ref().map_or(PlayerKey::zeroed(), |person| person.key));
        let mut head =
            Head { players, standings: standings.map(|standing| standing as u16), ..Head::zeroed() };
        if is_wanted {
            let played = record.replay(replayer)?;
            head.facts = GameFacts::new(record, &played);
            head.facts.identity = self.roster.conceal(head.facts.identity);
            (head.moves, head.clocks) = (played.game.moves.len() as u32, played.game.clocks.len() as u32);
            block.moves.extend_from_slice(played.game.moves);
            block.clocks.extend_from_slice(played.game.clocks);
        }
        for ((person, standing), length) in people.iter().zip(standings).zip(&mut head.name_lengths) {
            if let (Some(person), Standing::Wanted) = (person, standing) {
                *length = person.name.len() as u16;
                block.names.extend_from_slice(person.name.as_bytes());
            }
        }
        block.heads.push(head);
        Ok(())
    }
}

/// Games between nobodies teach nothing of style, but they are games, and `all` keeps them all.
pub fn keeps_nameless(select: &Select) -> bool {
    !select.needs_census() && select.players.is_empty()
}

impl Block {
    fn write(&self, file: &mut StageWriter) -> Result<()> {
        if !self.heads.is_empty() {
            file.section(&self.heads)?;
            file.section(&self.names)?;
            file.section(&self.moves)?;
            file.section(&self.clocks)?;
        }
        Ok(())
    }
}

/// Gives `visit` each block of a saved extraction, with or without its moves and clocks.
pub fn read(path: &Path, with_moves: bool, mut visit: impl FnMut(&Block) -> Result<()>) -> Result<Counts> {
    let (mut file, mut block) = (StageReader::open(path, 0)?, Block::default());
    loop {
        file.section(&mut block.heads)?;
        if block.heads.is_empty() {
            return file.json();
        }
        file.section(&mut block.names)?;
        let total = |length: fn(&Head) -> usize| block.heads.iter().map(length).sum::<usize>();
        ensure!(
            total(|head| head.name_lengths.map(usize::from).iter().sum()) == block.names.len(),
            file.damaged()
        );
        if with_moves {
            file.section(&mut block.moves)?;
            file.section(&mut block.clocks)?;
            let lengths = (total(|head| head.moves as usize), total(|head| head.clocks as usize));
            ensure!(lengths == (block.moves.len(), block.clocks.len()), file.damaged());
        } else {
            file.skip()?;
            file.skip()?;
        }
        visit(&block)?;
    }
}
