//! The third stage: the wanted games of each source, replayed and packed.

mod file;

use std::path::PathBuf;

use anyhow::Result;
use bytemuck::Zeroable;
use chessprint_config::{Select, Sources};
use chessprint_dataset::{
    GameMetadata, ScanEvent, Source,
    pgn::{Games, RawGame, Replayer, Skip, Tags},
    scan,
};
use chessprint_games::{Date, Side};

use self::file::ExtractionWriter;
pub use self::file::{Block, GameEntry, ReadMode, SeatStatus, read_blocks};
use crate::{
    census::GameKind,
    name_policy::{GamePlayers, NamePolicy, PlayerKey},
    selection::Selection,
};

/// Extracts the games of the wanted players.
pub struct Extractor<'a> {
    pub source_settings: &'a Sources,
    pub select: &'a Select,
    pub names: &'a NamePolicy,
    /// Without one, everyone is wanted whom `select.bots` and the user's lists allow.
    pub selection: Option<&'a Selection>,
}

/// What one thread made of some consecutive games.
#[derive(Default)]
struct Extracted {
    block: Block,
    skipped: Vec<SkippedGame>,
}

struct SkippedGame {
    /// From 0 among those games.
    index: u64,
    skip: Skip,
}

impl Extractor<'_> {
    /// Extracts each source, and saves it at its path as soon as the source ends.
    #[tracing::instrument(name = "extract", level = "debug", skip_all)]
    pub fn run(&self, sources: &[Source], paths: &[PathBuf]) -> Result<()> {
        // Events come in the order of the input, so only one file is open at a time.
        let mut open_writer = None;
        let save = |source: usize, event: ScanEvent<Extracted>| {
            let mut writer = match open_writer.take() {
                Some(writer) => writer,
                None => ExtractionWriter::create(&paths[source])?,
            };
            match event {
                ScanEvent::Games { first, output } => {
                    for game in &output.skipped {
                        writer.note_skipped(sources[source].name(), first + game.index, &game.skip);
                    }
                    writer.write_block(&output.block)?;
                    open_writer = Some(writer);
                    Ok(())
                }
                ScanEvent::End { games } => writer.commit(games),
            }
        };
        scan("extract", sources, self.source_settings, |_, games| self.extract_games(games), save)
    }

    fn extract_games(&self, games: &mut Games<'_>) -> Extracted {
        let mut extracted = Extracted::default();
        if self.selection.is_none() {
            // Nearly every game will be kept, and growing by doubling would touch twice the pages.
            let moves = games.estimated_plies();
            extracted.block.moves.reserve(moves);
            extracted.block.clocks.reserve(moves);
        }
        let mut replayer = Replayer::default();
        let mut scratch = String::new();
        let mut index = 0;
        games.visit(|record| {
            if let Err(skip) = self.extract_game(record, &mut extracted.block, &mut replayer, &mut scratch) {
                extracted.skipped.push(SkippedGame { index, skip });
            }
            index += 1;
        });
        extracted
    }

    /// Adds the game to `block`, if the merge needs it.
    fn extract_game(
        &self,
        record: &RawGame<'_>,
        block: &mut Block,
        replayer: &mut Replayer,
        scratch: &mut String,
    ) -> Result<(), Skip> {
        record.check()?;
        let tags = &record.tags;
        let players = self.names.players(tags, scratch);
        let date = tags.date();
        let statuses = Side::BOTH.map(|side| self.seat_status(&players, side, tags, date));
        let is_wanted = statuses.contains(&SeatStatus::Wanted)
            || (keeps_nameless_games(self.select) && statuses == [SeatStatus::Nameless; 2]);
        // With no census, the merge counts the players who were turned away from their games' entries.
        let needs_entry = is_wanted || self.selection.is_none();
        if !needs_entry
            || !self.select.overlaps(date, date)
            || !GameKind::of(record, players.is_self_play).passes(self.select)
        {
            return Ok(());
        }

        let mut entry = GameEntry::new(player_keys(&players), statuses);
        if is_wanted {
            let played = record.replay(replayer)?;
            entry.facts = GameMetadata::new(record, &played);
            self.names.hide_identity(&mut entry.facts, tags);
            entry.move_count = played.game.moves.len() as u32;
            entry.clock_count = played.game.clocks.len() as u32;
            block.moves.extend_from_slice(played.game.moves);
            block.clocks.extend_from_slice(played.game.clocks);
        }
        for (side, player) in players.by_side.iter().enumerate() {
            if let Some(player) = player
                && statuses[side] == SeatStatus::Wanted
            {
                entry.name_lengths[side] = player.name.len() as u16;
                block.names.extend_from_slice(player.name.as_bytes());
            }
        }
        block.entries.push(entry);
        Ok(())
    }

    fn seat_status(&self, players: &GamePlayers<'_>, side: Side, tags: &Tags<'_>, date: Date) -> SeatStatus {
        let Some(player) = &players.by_side[side as usize] else { return SeatStatus::Nameless };
        let is_wanted = match self.selection {
            Some(selection) => selection.wants(player.key, date.month()),
            None if tags.is_bot(side) && !self.select.bots => return SeatStatus::Bot,
            None => self.names.allows(player.key),
        };
        if is_wanted { SeatStatus::Wanted } else { SeatStatus::Unwanted }
    }
}

/// A nameless side has the key 0.
fn player_keys(players: &GamePlayers<'_>) -> [PlayerKey; 2] {
    players.by_side.each_ref().map(|player| player.as_ref().map_or(PlayerKey::zeroed(), |player| player.key))
}

/// Games that name neither player teach nothing of style, but `--select all` promises every game.
pub fn keeps_nameless_games(select: &Select) -> bool {
    !select.needs_census() && select.players.is_empty()
}
