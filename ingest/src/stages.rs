//! The four stages of one ingest, and where each is saved.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chessprint_config::{Select, Sources, misuse};
use chessprint_dataset::{DatasetWriter, Source};
use chessprint_store::{Partition, file};

use crate::{
    Funnel, IngestSummary,
    census::{self, Census},
    extraction::Extractor,
    merge::Merge,
    roster::Roster,
    selection::Selection,
    shelf::Shelf,
};

/// Part of each saved stage's name. It rises when the layout of a stage file changes.
const STAGE_VERSION: u32 = 1;

/// The making of one dataset.
///
/// A saved stage is named by a hash of all that it depends on, so a stage that finds its file is done.
pub struct Ingest<'a> {
    sources: &'a [Source],
    reading: &'a Sources,
    select: &'a Select,
    roster: Roster,
    shelf: Shelf,
    required_fingerprint: Option<String>,
    waits: bool,
}

impl<'a> Ingest<'a> {
    /// Claims `folder` for the dataset.
    pub fn new(
        sources: &'a [Source],
        reading: &'a Sources,
        select: &'a Select,
        folder: &Path,
    ) -> Result<Self> {
        let roster = Roster::new(select)?;
        Ok(Self {
            sources,
            reading,
            select,
            roster,
            shelf: Shelf::claim(folder)?,
            required_fingerprint: None,
            waits: false,
        })
    }

    /// For a stage that other processes may be running in the same folder. It may wait for their stages.
    pub fn shared(mut self, waits: bool) -> Self {
        self.waits = waits;
        self.shelf.claim.iter_mut().for_each(|claim| claim.share());
        self
    }

    /// Refuses to publish any dataset but the one with this fingerprint, which a run still needs.
    pub fn requiring(self, fingerprint: Option<String>) -> Self {
        Self { required_fingerprint: fingerprint, ..self }
    }

    /// All four stages.
    pub fn run(&self) -> Result<IngestSummary> {
        self.census(Partition::ALL)?;
        self.select()?;
        self.extract(Partition::ALL)?;
        chessprint_telemetry::Monitor::current().check()?;
        self.merge()
    }

    /// Takes the censuses that are missing in a share of the sources, and returns how many those were.
    pub fn census(&self, share: Partition) -> Result<usize> {
        let (sources, paths) = self.undone(share, self.census_paths())?;
        census::take(&sources, &paths, self.reading, &self.roster)?;
        self.shelf.store(&paths)?;
        Ok(sources.len())
    }

    /// Selects players from every census. `None` if the criteria need no census.
    pub fn select(&self) -> Result<Option<Funnel>> {
        if self.select.needs_census() {
            let censuses = self.finished("census", self.census_paths())?.into_iter().map(Census::open);
            Selection::make(
                &censuses.collect::<Result<Vec<_>>>()?,
                self.select,
                &self.roster,
                &self.selection_path(),
            )?;
            self.shelf.store(&[self.selection_path()])?;
        }
        Ok(self.selection()?.map(|selection| selection.funnel))
    }

    /// Makes the extractions that are missing in a share of the sources, and returns how many those were.
    pub fn extract(&self, share: Partition) -> Result<usize> {
        let selection = self.selection()?;
        let (sources, paths) = self.undone(share, self.extraction_paths(selection.as_ref()))?;
        Extractor {
            reading: self.reading,
            select: self.select,
            roster: &self.roster,
            selection: selection.as_ref(),
        }
        .run(&sources, &paths)?;
        self.shelf.store(&paths)?;
        Ok(sources.len())
    }

    /// Merges every extraction into the dataset.
    pub fn merge(&self) -> Result<IngestSummary> {
        let (select, selection) = (self.select, self.selection()?);
        let extractions = self.finished("extract", self.extraction_paths(selection.as_ref()))?;
        let writer = DatasetWriter::create(&self.shelf.folder)?;
        let summary =
            Merge { extractions: &extractions, select, selection: selection.as_ref(), writer: &writer }
                .run()?;
        if summary.games_kept == 0 {
            bail!(summary.funnel.explain_nobody(select));
        }
        if self.required_fingerprint.as_ref().is_some_and(|required| *required != writer.fingerprint()) {
            misuse!(
                "the run beside {} was trained on other games, and needs them still: choose another --out",
                self.shelf.home
            );
        }
        let mut names: Vec<_> = self.sources.iter().map(|source| source.name().to_owned()).collect();
        if self.roster.secret_version().is_some() {
            // A source may be named after its player.
            names.iter_mut().for_each(|name| *name = "(hidden)".into());
        }
        writer.publish(names, toml::to_string(&select.for_storing())?, serde_json::to_value(&summary)?)?;
        self.shelf.store_dataset()?;
        self.remove_outdated(extractions)?;
        Ok(summary)
    }

    fn selection(&self) -> Result<Option<Selection>> {
        if !self.select.needs_census() {
            return Ok(None);
        }
        self.await_stages(&[self.selection_path()])?;
        if !self.shelf.has(&self.selection_path())? {
            misuse!(
                "no players have been selected from these sources with these settings: run --stage select first"
            );
        }
        self.shelf.fetch(&[self.selection_path()])?;
        let selection = Selection::load(&self.selection_path())?;
        if selection.funnel.left() == 0 {
            bail!(selection.funnel.explain_nobody(self.select));
        }
        Ok(Some(selection))
    }

    fn undone(&self, share: Partition, paths: Vec<PathBuf>) -> Result<(Vec<Source>, Vec<PathBuf>)> {
        let in_share = share.of(self.sources.iter().cloned().zip(paths));
        in_share
            .filter_map(|pair| self.shelf.has(&pair.1).map(|is_done| (!is_done).then_some(pair)).transpose())
            .collect()
    }

    fn await_stages(&self, paths: &[PathBuf]) -> Result<()> {
        paths.iter().filter(|_| self.waits).try_for_each(|path| self.shelf.at_home(path).wait())
    }

    fn finished(&self, stage: &str, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        self.await_stages(&paths)?;
        if let Some(source) = self.undone(Partition::ALL, paths.clone())?.0.first() {
            misuse!(
                "the {stage} stage has not finished {} with these settings: run --stage {stage} first",
                source.name()
            );
        }
        self.shelf.fetch(&paths)?;
        Ok(paths)
    }

    /// Censuses stay, since they serve any criteria; but not beside pseudonyms, whose names they could betray.
    fn remove_outdated(&self, mut current: Vec<PathBuf>) -> Result<()> {
        current.push(self.selection_path());
        current.extend(self.census_paths());
        let keeps_censuses = self.roster.secret_version().is_none();
        let stays = |path: &PathBuf| {
            current.contains(path)
                || keeps_censuses && path.extension().is_some_and(|stage| stage == "census")
        };
        self.shelf.remove_stages(stays)
    }

    fn path(&self, stage: &str, depends_on: impl std::fmt::Debug) -> PathBuf {
        let reading = (self.reading.max_games, self.reading.allow_partial, self.roster.secret_version());
        let name = file::checksum(format!("{STAGE_VERSION} {reading:?} {depends_on:?}").as_bytes());
        self.shelf.stage(&format!("{name}.{stage}"))
    }

    fn census_paths(&self) -> Vec<PathBuf> {
        let sources = self.sources.iter().filter(|_| self.select.needs_census());
        sources.map(|source| self.path("census", source.version())).collect()
    }

    fn selection_path(&self) -> PathBuf {
        let versions: Vec<_> = self.sources.iter().map(Source::version).collect();
        self.path("selection", (versions, self.select, self.roster.lists_version()))
    }

    fn extraction_paths(&self, selection: Option<&Selection>) -> Vec<PathBuf> {
        let criteria =
            (self.select, self.roster.lists_version(), selection.map(|selection| &selection.version));
        self.sources.iter().map(|source| self.path("extraction", (source.version(), criteria))).collect()
    }
}
