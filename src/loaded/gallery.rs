use std::{path::Path, slice};

use arrow_array::RecordBatch;
use chessprint_analysis::style::{self, EmbeddingBatcher, Profiler, export};
use chessprint_config::{Settings, misuse};
use chessprint_games::PlayerId;
use chessprint_models::ModelContext;
use serde::Serialize;
use utoipa::ToSchema;

use super::style::verify;
use crate::{
    Games, Identification, Options, Result, Verified, VerifySet, Why, jobs::identify::warn_of_weak_answers,
};

/// A folder that [`enroll`](crate::enroll) wrote.
pub struct Gallery {
    pub(crate) stored: style::Gallery,
    /// A service's requests share their passes. Elsewhere an answer must not depend, even in its rounding, on other calls.
    batcher: Option<EmbeddingBatcher>,
}

/// The enrolled players who play like someone.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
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
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Neighbour {
    /// Their name.
    pub player: String,
    /// The cosine of the two vectors.
    pub score: f32,
    /// Behind their vector.
    pub games: u32,
    /// What the two have in common.
    pub why: Why,
}

impl Gallery {
    /// Reads its model. The first search reads the players' vectors, or of a large gallery their index, and keeps them.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| {
            let context = options.context(&options.settings()?.runtime)?;
            Ok(Self { stored: style::Gallery::open(path.as_ref(), context)?, batcher: None })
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
        options.run(|| self.identify_with(games, player, top, &options.settings()?))
    }

    /// Says whether two sets of games are one player's, with this gallery's model and without the moves that it ignores.
    pub fn verify(&self, sets: &[VerifySet; 2], options: &Options) -> Result<Verified> {
        options.run(|| self.verify_with(sets, &options.settings()?))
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
        options.run(|| self.similar_with(games, player, top, &options.settings()?))
    }
}

/// The same with settings that are already resolved.
impl Gallery {
    /// With all that searching needs in memory.
    pub(crate) fn for_serving(path: &Path, context: ModelContext) -> anyhow::Result<Self> {
        let stored = style::Gallery::open(path, context)?;
        stored.preload()?;
        Ok(Self { stored, batcher: Some(EmbeddingBatcher::default()) })
    }

    fn profiler<'a>(&'a self, player: Option<&'a str>) -> Profiler<'a> {
        Profiler { batcher: self.batcher.as_ref(), ..self.stored.profiler(player) }
    }

    pub(crate) fn identify_with(
        &self,
        games: &Games,
        player: Option<&str>,
        top: usize,
        settings: &Settings,
    ) -> anyhow::Result<Vec<Identification>> {
        check_top(top)?;
        let sources = games.resolve(&settings.sources)?;
        let queries = self.profiler(player).profiles(&sources, &settings.sources)?;
        let found = self.stored.identify(&queries, top, &settings.identify)?;
        let identifications =
            found.into_iter().map(Identification::new).collect::<anyhow::Result<Vec<_>>>()?;
        warn_of_weak_answers(&identifications);
        Ok(identifications)
    }

    pub(crate) fn verify_with(&self, sets: &[VerifySet; 2], settings: &Settings) -> anyhow::Result<Verified> {
        verify(&self.profiler(None), sets, settings)
    }

    pub(crate) fn similar_with(
        &self,
        games: Option<&Games>,
        player: Option<&str>,
        top: usize,
        settings: &Settings,
    ) -> anyhow::Result<Similar> {
        check_top(top)?;
        let reading = &settings.sources;
        let profile = match (games, player) {
            (Some(games), _) => {
                self.profiler(player).main_player(&games.resolve(reading)?, reading, "--player")?
            }
            (None, Some(name)) => self.stored.profile(name)?,
            (None, None) => misuse!("give some games, or the name of an enrolled player"),
        };
        // One more than is wanted, since the nearest may be the player themself.
        let answers =
            self.stored.identify(slice::from_ref(&profile), top.saturating_add(1), &settings.identify)?;
        let mut matches = Vec::new();
        for style::Match { player, score, games, reasons, .. } in
            answers.into_iter().flat_map(|answer| answer.matches)
        {
            if PlayerId::new(&player) != PlayerId::new(&profile.name) {
                matches.push(Neighbour { player, score, games, why: Why::new(reasons)? });
            }
        }
        matches.truncate(top);
        Ok(Similar { games: profile.games(), player: profile.name, matches })
    }
}

pub(super) fn check_top(top: usize) -> anyhow::Result<()> {
    if top == 0 {
        misuse!("top must be at least 1");
    }
    Ok(())
}
