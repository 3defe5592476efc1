use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use chessprint_analysis::style::{Enrolment, ExistingGallery, Gallery, StyleModelFile};
use chessprint_config::{Layers, Settings, misuse};
use chessprint_dataset::{Dataset, RequestTurns, Source};
use chessprint_models::Opening;
use chessprint_store::{
    Location, Partition, Run, WriteScope, WriterLock,
    folder::{self, Claim, Kind},
};
use serde::Serialize;

use super::{ingest, owned_sources, temporary_dataset};
use crate::{Options, Result};

/// What [`enroll`] is asked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EnrollRequest {
    /// The games, as for [`ingest`](crate::ingest)...
    pub sources: Vec<OsString>,
    /// ...or in their place a dataset.
    pub data: Option<PathBuf>,
    /// A finished style run. With `add`, it may be left to the gallery.
    pub model: Option<PathBuf>,
    /// The gallery's folder. Without `add`, a gallery that is already there is replaced. If this request repeats the
    /// one that made it, the players who were added since stay.
    pub out: PathBuf,
    /// Keep the gallery's model and players, and add those whom it lacks.
    pub add: bool,
    /// With `add`: anyone who is already enrolled gets a vector of the new games alone. Without it: a repeated
    /// request drops the players who were added.
    pub replace: bool,
    /// Enrol only these players of the sources; none for everyone.
    pub players: Vec<String>,
    /// Enrol only players with at least this many games.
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
            Some(gallery) if request.replace => ExistingGallery::Updated(gallery),
            Some(gallery) => ExistingGallery::Kept(gallery),
            None if request.replace => ExistingGallery::Dropped,
            None => ExistingGallery::Rebuilt,
        };
        job.with_enrolment(|enrolment, skipped| {
            let enrolled = enrolment.finish(existing)?;
            Ok(Enrolled {
                players_seen: enrolment.dataset.games_per_player().len(),
                skipped,
                players_enrolled: enrolled.players,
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
            players_seen: enrolment.dataset.games_per_player().len(),
            skipped,
            files: enrolment.prepare(part)?.len(),
            gallery: enrolment.folder.into(),
        })
    })
}

struct EnrollJob<'a> {
    request: &'a EnrollRequest,
    /// `None` for the call that finishes the gallery.
    part: Option<Partition>,
    settings: Settings,
    /// The model that the request names.
    given: Option<StyleModelFile>,
    /// The gallery that is added to.
    existing: Option<Gallery>,
    folder: GalleryFolder,
}

/// A gallery's folder, which this process may write.
pub struct GalleryFolder {
    pub path: PathBuf,
    // Fields are dropped in order, and the claim removes the folder only if no lock file is left in it.
    pub lock: WriterLock,
    _claim: Claim,
}

impl GalleryFolder {
    /// Claims and locks the whole folder, or one part's files in it.
    pub fn open(path: &Path, part: Option<Partition>) -> anyhow::Result<Self> {
        let mut claim = folder::claim(path, Kind::Gallery)?;
        if part.is_some() {
            claim.share();
        }
        let part_name = part.map(|part| part.index().to_string());
        let scope = part_name.as_deref().map_or(WriteScope::Whole, WriteScope::Part);
        let lock = WriterLock::take(&Location::on_disk(path), Kind::Gallery, scope)?;
        Ok(Self { path: path.into(), lock, _claim: claim })
    }
}

impl<'a> EnrollJob<'a> {
    fn open(request: &'a EnrollRequest, part: Option<Partition>, options: &Options) -> anyhow::Result<Self> {
        request.check()?;
        let mut everyone = Layers::default();
        everyone.set("select.rule", "all", "enroll");
        everyone.set("select.bots", "true", "enroll");
        everyone.set("select.self_play", "true", "enroll");
        everyone.set_list("select.players", &request.players, "--player");
        let settings = options.over(everyone).settings()?;
        let changes_names = !settings.select.exclude.is_empty() || !settings.select.pseudonymise.is_empty();
        if request.data.is_some() && changes_names {
            misuse!("select.exclude and select.pseudonymise do not change a dataset: give them to `ingest`");
        }

        let context = options.context(&settings.runtime)?;
        let given = match &request.model {
            Some(run) => Some(StyleModelFile::of(&Run::open(run)?, context)?),
            None => None,
        };
        let found = if request.add { Some(Gallery::find(&request.out)?) } else { None };
        let folder =
            GalleryFolder::open(found.as_ref().and_then(Location::path).unwrap_or(&request.out), part)?;
        // Only under the lock is the gallery sure to be the one that will be replaced.
        let existing = if request.add { Some(Gallery::open(&folder.path, context)?) } else { None };
        Ok(Self { request, part, settings, given, existing, folder })
    }

    /// The model, and the moves that are skipped. A gallery that is added to must have been made with the same.
    fn model(&self) -> anyhow::Result<(&StyleModelFile, u32)> {
        let existing = self.existing.as_ref();
        let Some(file) = self.given.as_ref().or(existing.map(|gallery| &gallery.file)) else {
            misuse!("a new gallery needs --model")
        };
        let skip_moves = self.request.skip_moves.or(existing.map(Gallery::skip_moves)).unwrap_or(0);
        if existing.is_some_and(|gallery| !gallery.is_compatible(file, skip_moves)) {
            misuse!(
                "{} was made with another --model or --skip-moves: leave those out",
                self.request.out.display()
            );
        }
        if skip_moves != 0 && skip_moves != u32::from(Opening::MOVES) {
            tracing::warn!(
                "probabilities are fitted for skipping 0 or {} moves, and are rough otherwise",
                Opening::MOVES
            );
        }
        Ok((file, skip_moves))
    }

    fn request_text(&self) -> String {
        let EnrollRequest { model, data, sources, players, .. } = self.request;
        if self.settings.select.pseudonymise.is_empty() {
            format!("{model:?} {data:?} {sources:?} {players:?}")
        } else {
            // Even a hash of real names would confirm a guess at them.
            format!("{model:?} {} {}", sources.len(), players.len())
        }
    }

    /// Reads the players, and calls `work` with the games that were skipped.
    fn with_enrolment<T>(
        &self,
        work: impl FnOnce(&Enrolment<'_>, BTreeMap<String, u64>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let request = self.request;
        let (file, skip_moves) = self.model()?;
        let folder = self.folder.path.as_path();

        // Sources become a temporary dataset, which drops duplicates and bounds the memory.
        let temporary = temporary_dataset::prepare(folder, self.part.unwrap_or(Partition::ALL))?;
        let mut skipped = BTreeMap::new();
        if request.data.is_none() {
            // Each part reads every source.
            let mut _turn = None;
            if self.part.is_some()
                && let Some(turns) = RequestTurns::to_resolve(&request.sources, &self.settings.sources)?
            {
                _turn = Some(turns.wait(&Location::on_disk(folder), Kind::Gallery)?);
            }
            let sources = Source::resolve(&request.sources, &self.settings.sources)?;
            let summary = ingest::run_all_stages(&sources, &self.settings, &temporary, None)?;
            skipped = ingest::by_reason_name(&summary.skipped);
        }
        let dataset = Dataset::open(request.data.as_deref().unwrap_or(&temporary))?;
        let enrolment = Enrolment {
            file,
            dataset: &dataset,
            folder,
            lock: &self.folder.lock,
            skip_moves,
            min_games: request.min_games,
            latest: request.latest.unwrap_or(u32::MAX),
            request: &self.request_text(),
        };
        let outcome = work(&enrolment, skipped);

        drop(dataset);
        self.folder.lock.check()?;
        match self.part {
            Some(_) => temporary_dataset::remove(&temporary)?,
            // The call that finishes the gallery also removes what stopped parts have left.
            None => temporary_dataset::remove_all(folder)?,
        }
        outcome
    }
}
