use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_analysis::style;
use chessprint_telemetry::counted;
use serde::Serialize;
use utoipa::ToSchema;

use super::{owned_sources, reasons::Why};
use crate::{Gallery, Games, Options, Result};

/// What [`identify`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IdentifyRequest {
    /// The games, as for [`ingest`](crate::ingest).
    pub sources: Vec<OsString>,
    /// A folder that [`enroll`](crate::enroll) wrote.
    pub gallery: PathBuf,
    /// Ask only about the player whom the games call this.
    pub player: Option<String>,
    /// How many matches to give for each player.
    pub top: usize,
}

impl IdentifyRequest {
    /// For five matches of every named player.
    pub fn new(sources: &[impl AsRef<OsStr>], gallery: impl Into<PathBuf>) -> Self {
        Self { sources: owned_sources(sources), gallery: gallery.into(), player: None, top: 5 }
    }
}

/// Who one player of the games may be. A match is a lead, and not proof.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Identification {
    /// As the games name them.
    pub player: String,
    /// How many of their games were used.
    pub games: u32,
    /// By falling score.
    pub matches: Vec<Match>,
    /// `None` if "nobody in this gallery" is likelier than any one player.
    pub likeliest: Option<String>,
    /// That it is the likeliest of the enrolled players, who need not be among the matches.
    pub likeliest_probability: Option<f64>,
    /// That the player is not enrolled. `None` if the model has no calibration.
    pub nobody_probability: Option<f64>,
    /// How many of the games are also behind an enrolled vector. Any at all inflate the scores.
    pub enrolled_games: usize,
}

/// An enrolled player who resembles the one in question.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Match {
    /// Their name.
    pub player: String,
    /// The cosine of the two vectors.
    pub score: f32,
    /// That the games are theirs. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// Behind their vector.
    pub games: u32,
    /// What the two have in common.
    pub why: Why,
}

/// Finds the enrolled players closest to each player of some games, in the order of their first games.
pub fn identify(request: &IdentifyRequest, options: &Options) -> Result<Vec<Identification>> {
    let gallery = Gallery::open(&request.gallery, options)?;
    gallery.identify(&Games::from_sources(&request.sources), request.player.as_deref(), request.top, options)
}

pub fn warn_of_weak_answers(identifications: &[Identification]) {
    let inflated = identifications.iter().filter(|one| one.enrolled_games > 0).count();
    if inflated > 0 {
        let players = counted(inflated, "player");
        tracing::warn!("the scores of {players} are too good: some of their games are in the gallery itself");
    }
    if identifications.iter().any(|one| one.nobody_probability.is_none()) {
        warn_of_no_calibration();
    }
}

pub fn warn_of_no_calibration() {
    tracing::warn!("this model gives no probabilities: fewer than ten players were there to calibrate it on");
}

impl Identification {
    pub(crate) fn new(found: style::Identification<'_>) -> anyhow::Result<Self> {
        Ok(Self {
            player: found.player.into(),
            games: found.games,
            matches: found.matches.into_iter().map(Match::new).collect::<anyhow::Result<_>>()?,
            likeliest: found.likeliest,
            likeliest_probability: found.likeliest_probability,
            nobody_probability: found.nobody_probability,
            enrolled_games: found.enrolled_games,
        })
    }
}

impl Match {
    fn new(
        style::Match { player, score, probability, games, reasons }: style::Match,
    ) -> anyhow::Result<Self> {
        Ok(Self { player, score, probability, games, why: Why::new(reasons)? })
    }
}
