use std::{path::Path, slice};

use arrow_array::RecordBatch;
use chessprint_analysis::style::{self, export};
use chessprint_config::{Settings, misuse};
use chessprint_games::PlayerId;
use serde::Serialize;

use super::style::verify;
use crate::{
    Games, Identification, Options, Result, Verified, VerifySet, jobs::identify::warn_of_weak_answers,
};

/// A folder that [`enroll`](crate::enroll) wrote.
pub struct Gallery {
    stored: style::Gallery,
}

/// The enrolled players who play like someone.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Similar {
    /// Who they are compared with.
    pub player: String,
    /// Behind that player's vector.
    pub games: u32,
    /// By falling score, without the player themself.
    pub matches: Vec<Neighbour>,
}

/// One of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// Their name.
    pub player: String,
    /// The cosine of the two vectors.
    pub score: f32,
    /// Behind their vector.
    pub games: u32,
}

impl Gallery {
    /// Reads its model. The players' vectors stay on the disk.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| {
            let context = options.context(&options.settings()?.runtime)?;
            Ok(Self { stored: style::Gallery::open(path.as_ref(), context)? })
        })
    }

    /// How many are enrolled.
    pub fn player_count(&self) -> usize {
        self.stored.players()
    }

    /// Each player's name, games and vector, in the columns `player`, `games` and `vector`.
    pub fn vectors(&self, options: &Options) -> Result<Vec<RecordBatch>> {
        options.run(|| export::record_batches(&self.stored).collect())
    }

    /// The `top` enrolled players closest to each player of the games, or to `player` alone.
    pub fn identify(
        &self,
        games: &Games,
        player: Option<&str>,
        top: usize,
        options: &Options,
    ) -> Result<Vec<Identification>> {
        options.run(|| {
            check_top(top)?;
            let settings = options.settings()?;
            let sources = games.resolve(&settings.sources)?;
            let queries = self.stored.profiler(player).profiles(&sources, &settings.sources)?;
            let found = self.stored.identify(&queries, top, &settings.identify)?;
            let identifications: Vec<_> = found.into_iter().map(Identification::new).collect();
            warn_of_weak_answers(&identifications);
            Ok(identifications)
        })
    }

    /// Says whether two sets of games are one player's, with this gallery's model and without the moves that it ignores.
    pub fn verify(&self, sets: &[VerifySet; 2], options: &Options) -> Result<Verified> {
        options.run(|| {
            verify(&self.stored.file, self.stored.skip_moves(), sets, &options.settings()?)
                .inspect(Verified::warn)
        })
    }

    /// The `top` enrolled players who play most like `player`, or else like whoever has the most `games`. Without games,
    /// the player must be enrolled.
    pub fn similar(
        &self,
        games: Option<&Games>,
        player: Option<&str>,
        top: usize,
        options: &Options,
    ) -> Result<Similar> {
        options.run(|| {
            check_top(top)?;
            let Settings { sources: reading, identify, .. } = options.settings()?;
            let profile = match (games, player) {
                (Some(games), _) => self.stored.profiler(player).main_player(
                    &games.resolve(&reading)?,
                    &reading,
                    "--player",
                )?,
                (None, Some(name)) => self.stored.profile(name)?,
                (None, None) => misuse!("give some games, or the name of an enrolled player"),
            };
            // One more than is wanted, since the nearest may be the player themself.
            let answers =
                self.stored.identify(slice::from_ref(&profile), top.saturating_add(1), &identify)?;
            let mut matches = Vec::new();
            for style::Match { player, score, games, .. } in
                answers.into_iter().flat_map(|answer| answer.matches)
            {
                if PlayerId::new(&player) != PlayerId::new(&profile.name) {
                    matches.push(Neighbour { player, score, games });
                }
            }
            matches.truncate(top);
            Ok(Similar { games: profile.games(), player: profile.name, matches })
        })
    }
}

pub(super) fn check_top(top: usize) -> anyhow::Result<()> {
    if top == 0 {
        misuse!("top must be at least 1");
    }
    Ok(())
}
