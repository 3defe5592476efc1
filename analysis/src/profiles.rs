//! From files of games to one vector for each named player.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use chessprint_dataset::{
    Scanned, Source,
    pgn::{Games, Reason, Replayer, Skip, SkipTally},
    scan,
};
use chessprint_games::{PlayerId, Side, Span, Windows};
use chessprint_models::{StyleModel, simd::add_scaled};
use chessprint_store::settings;

use crate::vectors::BATCH;

/// A player as their games show them.
pub struct Profile {
    /// As first spelled.
    pub name: String,
    /// The games behind the vector.
    pub games: usize,
    /// At unit length.
    pub vector: Vec<f32>,
}

/// How games are turned into profiles.
pub struct Profiler<'a> {
    /// Gives the vectors.
    pub model: &'a StyleModel,
    /// Each player's first this many moves are ignored.
    pub skip_moves: u32,
    /// Profile this player alone.
    pub only: Option<PlayerId>,
}

/// What one piece of a source gave.
#[derive(Default)]
struct Embedded {
    /// Each seat's game identity, side, player and spelling.
    seats: Vec<(u128, Side, PlayerId, String)>,
    vectors: Vec<f32>,
    skips: Vec<(u64, Skip)>,
}

impl Profiler<'_> {
    /// Everyone who made a move that is not ignored, in order of appearance. Duplicates count once.
    #[tracing::instrument(name = "profile", level = "debug", skip_all)]
    pub fn profiles(
        &self,
        sources: &[Source],
        settings: &settings::Sources,
    ) -> Result<(Vec<Profile>, SkipTally)> {
        let (mut profiles, mut rows) = (Vec::<Profile>::new(), HashMap::new());
        let (mut seen, mut skipped) = (HashSet::new(), SkipTally::default());
        scan(
            "embed",
            sources,
            settings,
            |_, games| self.embed(games),
            |source, scanned| {
                let Scanned::Games { first, output } = scanned else { return Ok(()) };
                let Embedded { seats, vectors, skips } = output?;
                skips
                    .iter()
                    .for_each(|(game, skip)| skipped.note(sources[source].name(), first + game, skip));
                let mut last_duplicate = None;
                for ((game, side, player, name), vector) in
                    seats.into_iter().zip(vectors.chunks_exact(self.model.width()))
                {
                    if !seen.insert(game ^ side as u128) {
                        let is_second_seat = last_duplicate.replace((game, side))
                            == Some((game, Side::White))
                            && side == Side::Black;
                        skipped.count(Reason::Duplicate, u64::from(!is_second_seat));
                        continue;
                    }
                    let row = *rows.entry(player).or_insert_with(|| {
                        profiles.push(Profile { name, games: 0, vector: vec![0.0; vector.len()] });
                        profiles.len() - 1
                    });
                    profiles[row].games += 1;
                    add_scaled(&mut profiles[row].vector, 1.0, vector);
                }
                Ok(())
            },
        )?;
        for profile in &mut profiles {
            profile.vector = self.model.player_vector(&profile.vector, profile.games);
        }
        skipped.warn();
        Ok((profiles, skipped))
    }

    fn embed(&self, games: &mut Games<'_>) -> Result<Embedded> {
        let (mut embedded, mut replayer, mut windows) =
            (Embedded::default(), Replayer::default(), Windows::default());
        for (number, record) in (0..).zip(games) {
            let players = Side::BOTH.map(|side| {
                let name = record.tags.name(side)?;
                Some((
                    PlayerId::new(&name)
                        .filter(|player| self.only.as_ref().is_none_or(|only| only == player))?,
                    name,
                ))
            });
            if matches!((&players[0], &players[1]), (None, None)) {
                continue;
            }
            let game = match record.replay(&mut replayer) {
                Ok(played) => played.game,
                Err(skip) => {
                    embedded.skips.push((number, skip));
                    continue;
                }
            };
            let identity = record.identity(&game);
            for (side, player) in Side::BOTH.into_iter().zip(players) {
                if let Some((player, name)) =
                    player.filter(|_| game.moves_by(side) > self.skip_moves as usize)
                {
                    windows.push(&game, side, Span { skip: self.skip_moves, ..Span::default() })?;
                    embedded.seats.push((identity, side, player, name.into()));
                }
            }
            if windows.lengths().len() >= BATCH {
                embedded.vectors.extend(self.model.game_vectors(&std::mem::take(&mut windows))?);
            }
        }
        if !windows.lengths().is_empty() {
            embedded.vectors.extend(self.model.game_vectors(&windows)?);
        }
        Ok(embedded)
    }
}
