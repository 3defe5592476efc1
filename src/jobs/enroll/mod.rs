//! Building a gallery, and adding to one.

mod job;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_analysis::style::ExistingGallery;
use chessprint_config::misuse;
use chessprint_store::Partition;
use serde::Serialize;

use self::job::EnrollJob;
pub use self::job::GalleryFolder;
use super::owned_sources;
use crate::{Options, Result};

/// What [`enroll`] is asked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EnrollRequest {
    /// The games, as for [`ingest`](crate::ingest)...
    pub sources: Vec<OsString>,
    /// ...or in their place a dataset.
    pub data: Option<PathBuf>,
    /// A finished style run. With `add` or `merge`, it may be left to the gallery.
    pub model: Option<PathBuf>,
    /// The gallery's folder. Without `add` or `merge`, a gallery that is already there is replaced. If this request repeats the
    /// one that made it, the players who were added since stay.
    pub out: PathBuf,
    /// Keep the gallery's model and players, and add those whom it lacks.
    pub add: bool,
    /// Keep the gallery's model and players, add those whom it lacks, and add the new games of those whom it has.
    pub merge: bool,
    /// With `add`: anyone who is already enrolled gets a vector of the new games alone. Without it: a repeated
    /// request drops the players who were added.
    pub replace: bool,
    /// Enrol only these players of the sources; none for everyone.
    pub players: Vec<String>,
    /// Enrol only players with at least this many games. 0 is as 1, or with `merge` as in the gallery.
    pub min_games: u32,
    /// Use only each player's latest so many games.
    pub latest: Option<u32>,
    /// Ignore each player's first so many moves, here and in [`identify`](crate::identify). With `add`, it may be left
    /// to the gallery.
    pub skip_moves: Option<u32>,
}

impl EnrollRequest {
    /// For a new gallery of everyone in some sources.
    pub fn from_sources(
        sources: &[impl AsRef<OsStr>],
        model: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self {
            sources: owned_sources(sources),
            model: Some(model.into()),
            out: out.into(),
            ..Self::default()
        }
    }

    /// For a new gallery of everyone in a dataset.
    pub fn from_dataset(
        data: impl Into<PathBuf>,
        model: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self { data: Some(data.into()), model: Some(model.into()), out: out.into(), ..Self::default() }
    }

    fn check(&self) -> anyhow::Result<()> {
        if self.sources.is_empty() == self.data.is_none() {
            misuse!("give either sources or a dataset to enrol");
        }
        if self.data.is_some() && !self.players.is_empty() {
            misuse!("players can be chosen from sources, and not from a dataset");
        }
        if self.latest == Some(0) {
            misuse!("latest must be at least 1");
        }
        if self.merge && (self.add || self.replace) {
            misuse!("merge cannot be combined with add or replace");
        }
        Ok(())
    }
}

/// What [`enroll`] did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Enrolled {
    /// In the sources or the dataset.
    pub players_seen: usize,
    /// How many games were skipped for each [reason](crate::Skipped::reason).
    pub skipped: BTreeMap<String, u64>,
    /// Those who got a new vector.
    pub players_enrolled: usize,
    /// Those who were in the gallery already.
    pub players_known: usize,
    /// Those of them who got a new vector.
    pub players_updated: usize,
    /// Everyone who is in it now.
    pub players_in_gallery: usize,
    /// Where the gallery is.
    #[serde(skip)]
    pub gallery: PathBuf,
}

/// What one part of a shared enrolment did.
#[derive(Serialize)]
pub struct EnrolledPart {
    players_seen: usize,
    skipped: BTreeMap<String, u64>,
    /// Of vectors.
    pub files: usize,
    #[serde(skip)]
    pub gallery: PathBuf,
}

/// Builds a gallery: a vector for each named player. Vectors that an earlier call saved are not made again.
pub fn enroll(request: &EnrollRequest, options: &Options) -> Result<Enrolled> {
    options.run(|| {
        let job = EnrollJob::open(request, None, options)?;
        let existing = match &job.existing {
            Some(gallery) if request.merge => return job.merge_into(gallery),
            Some(gallery) if request.replace => ExistingGallery::Updated(gallery),
            Some(gallery) => ExistingGallery::Kept(gallery),
            None if request.replace => ExistingGallery::Dropped,
            None => ExistingGallery::Rebuilt,
        };
        job.with_enrolment(|enrolment, skipped| {
            let enrolled = enrolment.finish(existing)?;
            Ok(Enrolled {
                players_seen: enrolment.dataset.present_players().count(),
                skipped,
                players_enrolled: enrolled.players,
                players_updated: if matches!(existing, ExistingGallery::Kept(_)) {
                    0
                } else {
                    enrolled.known
                },
                players_known: enrolled.known,
                players_in_gallery: enrolled.in_gallery,
                gallery: enrolment.folder.into(),
            })
        })
    })
}

/// Saves the vectors of one part of the players, for a later [`enroll`] to finish.
pub fn enroll_part(
    request: &EnrollRequest,
    part: Partition,
    options: &Options,
) -> anyhow::Result<EnrolledPart> {
    EnrollJob::open(request, Some(part), options)?.with_enrolment(|enrolment, skipped| {
        Ok(EnrolledPart {
            players_seen: enrolment.dataset.present_players().count(),
            skipped,
            files: enrolment.prepare(part)?.len(),
            gallery: enrolment.folder.into(),
        })
    })
}
