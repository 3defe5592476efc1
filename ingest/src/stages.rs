//! The four stages of one ingest, and where each is saved.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fmt::Debug,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Result, bail};
use chessprint_config::{Select, Sources, Usage, misuse};
use chessprint_dataset::{DamagedSource, DatasetWriter, Forgotten, RequestTurns, Source};
use chessprint_store::{Partition, WriteScope, WriterLock, file, folder::Kind};
use chessprint_telemetry::{Monitor, counted};
use rayon::prelude::*;

use crate::{
    census::{self, Census},
    dataset_sources,
    draft::Draft,
    extraction::Extractor,
    funnel::{Funnel, RemovalReason},
    merge::{self, IngestSummary},
    name_policy::NamePolicy,
    selection::Selection,
    stage_file::DamagedStage,
    stage_store::StageStore,
    version_1::Version1Dataset,
};

/// Part of each stage file's name. Raise it when the layout of a stage file changes.
const STAGE_VERSION: u32 = 2;

/// Builds one dataset.
///
/// A stage's file is named by a hash of all that it depends on, so a stage that finds its file intact is done.
/// Parts of the first three stages may write the folder side by side. A merge, or a whole ingest, has it alone.
pub struct Ingest<'a> {
    sources: &'a [Source],
    source_settings: &'a Sources,
    select: &'a Select,
    names: NamePolicy,
    store: StageStore,
    required_fingerprint: Option<String>,
    /// Whether to wait for a missing stage file, which another process is making, rather than fail.
    waits: bool,
}

/// The sources that a stage has still to read, and the file to write for each.
#[derive(Default)]
struct Pending {
    sources: Vec<Source>,
    paths: Vec<PathBuf>,
}

impl<'a> Ingest<'a> {
    /// Claims `folder` for the dataset.
    pub fn new(
        sources: &'a [Source],
        source_settings: &'a Sources,
        select: &'a Select,
        folder: &Path,
    ) -> Result<Self> {
        let mut names = NamePolicy::new(select)?;
        let store = StageStore::claim(folder)?;
        names.forgotten = Forgotten::read(&store.destination)?;
        dataset_sources::check(sources, select, &store.destination)?;
        Ok(Self { sources, source_settings, select, names, store, required_fingerprint: None, waits: false })
    }

    /// Resolves sources for one of the processes that share `folder`, which take turns at asking a public server.
    pub fn resolve_in_turn(
        arguments: &[impl AsRef<OsStr>],
        settings: &Sources,
        folder: &Path,
    ) -> Result<Vec<Source>> {
        let Some(turns) = RequestTurns::to_resolve(arguments, settings)? else {
            return Source::resolve(arguments, settings);
        };
        let mut store = StageStore::claim(folder)?;
        store.share();
        let _turn = turns.wait(&store.destination, Kind::Data)?;
        Source::resolve(arguments, settings)
    }

    /// For when other processes may be running stages in the same folder. With `waits`, a stage waits for the
    /// files that it needs from them, and for its turn to write.
    pub fn shared(mut self, waits: bool) -> Self {
        self.waits = waits;
        self.store.share();
        self
    }

    /// Refuses to publish any dataset but the one with this fingerprint, which a run still needs.
    pub fn requiring(self, fingerprint: Option<String>) -> Self {
        Self { required_fingerprint: fingerprint, ..self }
    }

    /// Runs all four stages.
    pub fn run(&self) -> Result<IngestSummary> {
        let lock = self.lock_whole()?;
        self.run_first_three_stages()?;
        Monitor::current().check()?;
        self.merge_extractions(&lock)
    }

    /// Takes the censuses that are missing or damaged in a partition of the sources, and returns how many those were.
    pub fn census(&self, partition: Partition) -> Result<usize> {
        let _lock = self.lock_part("census", partition)?;
        let pending = self.pending(partition, &self.census_paths())?;
        let _turn = self.wait_for_turn(&pending)?;
        self.take_censuses(&pending)
    }

    /// Selects players from every census, and takes again those that are damaged. `None` if the criteria need no census.
    pub fn select(&self) -> Result<Option<Funnel>> {
        self.wait_for(&self.census_paths())?;
        let _lock = self.lock_part("select", Partition::ALL)?;
        match self.select_players() {
            Err(error) if error.is::<DamagedStage>() => {
                self.take_censuses(&self.pending(Partition::ALL, &self.census_paths())?)?;
                self.select_players()
            }
            outcome => outcome,
        }
    }

    /// Makes the extractions that are missing or damaged in a partition of the sources, and returns how many those were.
    pub fn extract(&self, partition: Partition) -> Result<usize> {
        let selection = self.intact_selection()?;
        let _lock = self.lock_part("extract", partition)?;
        let pending = self.pending(partition, &self.extraction_paths(selection.as_ref()))?;
        let _turn = self.wait_for_turn(&pending)?;
        self.make_extractions(&pending, selection.as_ref())
    }

    /// Merges every extraction into the dataset, and does again any stage that is damaged. If it is cancelled, the
    /// folder's dataset stays as it was.
    pub fn merge(&self) -> Result<IngestSummary> {
        if self.waits {
            self.wait_for(&self.extraction_paths(self.intact_selection()?.as_ref()))?;
        }
        let lock = self.lock_whole()?;
        match self.merge_extractions(&lock) {
            Err(error) if error.is::<DamagedStage>() => {
                self.run_first_three_stages()?;
                self.merge_extractions(&lock)
            }
            outcome => outcome,
        }
    }

    fn lock_whole(&self) -> Result<WriterLock> {
        let lock = self.lock(WriteScope::Whole)?;
        self.store.remove_unfinished()?;
        Ok(lock)
    }

    /// Keeps out a merge, and a second process that was given this very command.
    fn lock_part(&self, stage: &str, partition: Partition) -> Result<WriterLock> {
        let selection = self.selection_path();
        let job = selection.file_name().unwrap_or_default().to_string_lossy();
        self.lock(WriteScope::Part(&format!("{stage} {partition:?} {job}")))
    }

    fn lock(&self, scope: WriteScope<'_>) -> Result<WriterLock> {
        let take = if self.waits { WriterLock::wait_and_take } else { WriterLock::take };
        take(&self.store.destination, Kind::Data, scope)
    }

    /// Returns at once unless this ingest waits. No lock may be held meanwhile, or the files might never come.
    fn wait_for(&self, stages: &[PathBuf]) -> Result<()> {
        if self.waits {
            for stage in stages {
                self.store.wait_for(stage)?;
            }
        }
        Ok(())
    }

    /// Waits for the selection if this ingest waits, and selects again if it is damaged. No lock may be held.
    fn intact_selection(&self) -> Result<Option<Selection>> {
        if self.select.needs_census() {
            self.wait_for(&[self.selection_path()])?;
        }
        match self.load_selection() {
            Err(error) if error.is::<DamagedStage>() => {
                self.select()?;
                self.load_selection()
            }
            outcome => outcome,
        }
    }

    /// `None` if any number of parts may read these sources at once.
    fn wait_for_turn(&self, pending: &Pending) -> Result<Option<WriterLock>> {
        let turns = RequestTurns::to_read(&pending.sources, self.source_settings);
        turns.map(|turns| turns.wait(&self.store.destination, Kind::Data)).transpose()
    }

    fn run_first_three_stages(&self) -> Result<()> {
        self.take_censuses(&self.pending(Partition::ALL, &self.census_paths())?)?;
        self.select_players()?;
        let selection = self.load_selection()?;
        let pending = self.pending(Partition::ALL, &self.extraction_paths(selection.as_ref()))?;
        self.make_extractions(&pending, selection.as_ref())?;
        Ok(())
    }

    fn take_censuses(&self, pending: &Pending) -> Result<usize> {
        census::run(&pending.sources, &pending.paths, self.source_settings, &self.names)?;
        self.store.upload(&pending.paths)?;
        Ok(pending.sources.len())
    }

    fn select_players(&self) -> Result<Option<Funnel>> {
        if self.select.needs_census() {
            let census_paths = self.census_paths();
            self.fetch_results("census", &census_paths)?;
            let censuses = census_paths.into_iter().map(Census::open).collect::<Result<Vec<_>>>()?;
            let path = self.selection_path();
            Selection::create(&censuses, self.select, &self.names, &path)?;
            self.store.upload(&[path])?;
        }
        Ok(self.load_selection()?.map(|selection| selection.funnel))
    }

    fn make_extractions(&self, pending: &Pending, selection: Option<&Selection>) -> Result<usize> {
        let extractor = Extractor {
            source_settings: self.source_settings,
            select: self.select,
            names: &self.names,
            selection,
        };
        if let Err(error) = extractor.run(&pending.sources, &pending.paths) {
            // A census of a table is not verified, and may have counted the damage.
            if let Some(DamagedSource { index, .. }) = error.downcast_ref() {
                self.store.remove(&self.census_path(&pending.sources[*index]))?;
            }
            return Err(error);
        }
        self.store.upload(&pending.paths)?;
        Ok(pending.sources.len())
    }

    fn merge_extractions(&self, lock: &WriterLock) -> Result<IngestSummary> {
        let selection = self.load_selection()?;
        let extractions = self.extraction_paths(selection.as_ref());
        self.fetch_results("extract", &extractions)?;
        lock.check()?;
        let forgotten = Forgotten::read(&self.store.destination)?;
        let draft = Draft::new(&self.store.local_folder);
        let writer = DatasetWriter::create(if forgotten.is_empty() {
            &self.store.local_folder
        } else {
            draft.path()
        })?;
        let summary = merge::run(&extractions, self.select, &self.names, selection.as_ref(), &writer)?;
        if summary.games_kept == 0 {
            bail!(summary.funnel.explain_empty(self.select));
        }
        lock.check()?;
        if !forgotten.is_empty() {
            writer.publish(self.source_names(), self.criteria()?, serde_json::to_value(&summary)?)?;
            return self.publish_without(&forgotten, &draft, summary);
        }
        if let Some(required) = &self.required_fingerprint
            && *required != writer.fingerprint()
        {
            return self.keep_required_dataset(required, summary.games_read);
        }
        self.publish(writer, &summary)?;
        self.remove_outdated_stages(extractions)?;
        Ok(summary)
    }

    /// Publishes the dataset that has been written, less the people who were forgotten in this folder.
    fn publish_without(
        &self,
        forgotten: &Forgotten,
        draft: &Draft,
        mut summary: IngestSummary,
    ) -> Result<IngestSummary> {
        let Some(removal) =
            draft.publish(forgotten, &self.store.destination, self.required_fingerprint.as_deref())?
        else {
            return Err(self.needed_by_run());
        };
        // They hold the names.
        self.store.retain(|_| false)?;
        summary.players_selected -= removal.players.len() as u64;
        summary.funnel.remove(RemovalReason::Name, removal.players.len() as u64);
        summary.games_kept -= removal.games as u64;
        if !removal.players.is_empty() {
            tracing::warn!("{} left out, having been forgotten", counted(removal.players.len(), "player"));
        }
        Ok(summary)
    }

    /// For when the sources now give other games than a run needs. That is refused, unless only the reading has changed.
    fn keep_required_dataset(&self, required: &str, games_read: u64) -> Result<IngestSummary> {
        let folder = &self.store.destination;
        if let Some(old) = Version1Dataset::find(folder)
            && old.fingerprint == required
            && old.sources == self.source_names()
            && old.criteria == self.criteria()?
            && old.counts.games_read == games_read
        {
            tracing::warn!(
                "some of these games are now read differently, and the run keeps those in {folder}"
            );
            return Ok(old.counts);
        }
        Err(self.needed_by_run())
    }

    fn needed_by_run(&self) -> anyhow::Error {
        let folder = &self.store.destination;
        Usage(format!(
            "these games are not those in {folder}, and the run beside it was trained on other games: choose another --out"
        ))
        .into()
    }

    /// Replaces the destination's dataset with the one that has been written.
    fn publish(&self, writer: DatasetWriter, summary: &IngestSummary) -> Result<()> {
        writer.publish(self.source_names(), self.criteria()?, serde_json::to_value(summary)?)?;
        self.store.upload_dataset()
    }

    fn source_names(&self) -> Vec<String> {
        if self.names.uses_pseudonyms() {
            // A source may be named after its player.
            vec!["(hidden)".to_owned(); self.sources.len()]
        } else {
            self.sources.iter().map(|source| source.name().to_owned()).collect()
        }
    }

    fn criteria(&self) -> Result<String> {
        Ok(toml::to_string(&self.select.for_storing())?)
    }

    /// The saved selection. `None` if the criteria need no census.
    fn load_selection(&self) -> Result<Option<Selection>> {
        if !self.select.needs_census() {
            return Ok(None);
        }
        let path = self.selection_path();
        if !self.store.contains(&path)? {
            misuse!(
                "no players have been selected from these sources with these settings: run --stage select first"
            );
        }
        self.store.download(slice::from_ref(&path))?;
        let selection = Selection::load(&path)?;
        if selection.funnel.remaining() == 0 {
            bail!(selection.funnel.explain_empty(self.select));
        }
        Ok(Some(selection))
    }

    /// The sources in `partition` whose stage file is missing or damaged. `paths` are in the order of the sources.
    fn pending(&self, partition: Partition, paths: &[PathBuf]) -> Result<Pending> {
        let own: Vec<_> = partition.of(self.sources.iter().zip(paths)).collect();
        let are_done: Vec<bool> =
            own.par_iter().map(|(_, path)| self.store.contains_intact(path)).collect::<Result<_>>()?;
        let mut pending = Pending::default();
        for ((source, path), is_done) in own.into_iter().zip(are_done) {
            if !is_done {
                pending.sources.push(source.clone());
                pending.paths.push(path.clone());
            }
        }
        Ok(pending)
    }

    /// Brings an earlier stage's file for every source into the working folder, or says which is missing.
    fn fetch_results(&self, stage: &str, paths: &[PathBuf]) -> Result<()> {
        for (source, path) in self.sources.iter().zip(paths) {
            if !self.store.contains(path)? {
                misuse!(
                    "the {stage} stage has not finished {} with these settings: run --stage {stage} first",
                    source.name()
                );
            }
        }
        self.store.download(paths)
    }

    /// Removes the stage files of other sources or settings. Censuses stay, since they serve any criteria; but not
    /// beside a pseudonymised dataset, whose real names they could reveal.
    fn remove_outdated_stages(&self, extractions: Vec<PathBuf>) -> Result<()> {
        let mut current: HashSet<PathBuf> = extractions.into_iter().collect();
        current.insert(self.selection_path());
        current.extend(self.census_paths());
        let keeps_censuses = !self.names.uses_pseudonyms();
        self.store.retain(|path| {
            let is_census = path.extension().is_some_and(|stage| stage == "census");
            current.contains(path) || (keeps_censuses && is_census)
        })
    }

    /// The name is a hash of `Debug` text, so reordering the inputs would orphan every saved stage.
    fn stage_path(&self, stage: &str, inputs: impl Debug) -> PathBuf {
        let settings = self.source_settings;
        let common_inputs =
            (settings.max_games, settings.allow_partial, &settings.encoding, self.names.secret_version());
        let hash = file::checksum(format!("{STAGE_VERSION} {common_inputs:?} {inputs:?}").as_bytes());
        self.store.local_path(&format!("{hash}.{stage}"))
    }

    /// One for each source, or none if the criteria need no census.
    fn census_paths(&self) -> Vec<PathBuf> {
        if !self.select.needs_census() {
            return Vec::new();
        }
        self.sources.iter().map(|source| self.census_path(source)).collect()
    }

    fn census_path(&self, source: &Source) -> PathBuf {
        self.stage_path("census", source.version())
    }

    fn selection_path(&self) -> PathBuf {
        let versions: Vec<_> = self.sources.iter().map(Source::version).collect();
        self.stage_path("selection", (versions, self.select, self.names.lists_version()))
    }

    /// One for each source.
    fn extraction_paths(&self, selection: Option<&Selection>) -> Vec<PathBuf> {
        let selection_version = selection.map(|selection| &selection.version);
        let criteria = (self.select, self.names.lists_version(), selection_version);
        self.sources
            .iter()
            .map(|source| self.stage_path("extraction", (source.version(), criteria)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use chessprint_config::Settings;
    use chessprint_dataset::MANIFEST;
    use chessprint_telemetry::{CancelToken, Cancelled, ProgressReport};

    use super::*;

    const TWO_GAMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored/1/games.pgn");

    fn ingest(folder: &Path) -> Result<IngestSummary> {
        let settings = Settings::from_toml("select.rule = 'all'")?;
        let sources = Source::resolve(&[TWO_GAMES], &settings.sources)?;
        Ingest::new(&sources, &settings.sources, &settings.select, folder)?.run()
    }

    #[test]
    fn a_run_keeps_a_version_1_dataset_whose_games_are_now_read_differently() {
        let settings = Settings::from_toml("select.rule = 'all'").unwrap();
        let sources = Source::resolve(&[TWO_GAMES], &settings.sources).unwrap();
        for (games_read, is_kept) in [(2, true), (3, false)] {
            let folder = tempfile::tempdir().unwrap();
            ingest(folder.path()).unwrap();
            let path = folder.path().join(MANIFEST);
            let mut manifest: serde_json::Value =
                serde_json::from_slice(&file::read(&path).unwrap()).unwrap();
            manifest.as_object_mut().unwrap().retain(|key, _| key != "json_checksum" && key != "written_by");
            manifest["format_version"] = 1.into();
            manifest["fingerprint"] = "old".into();
            manifest["counts"]["games_read"] = games_read.into();
            std::fs::write(&path, manifest.to_string()).unwrap();

            let again = Ingest::new(&sources, &settings.sources, &settings.select, folder.path()).unwrap();
            assert_eq!(again.requiring(Some("old".into())).run().is_ok(), is_kept);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), manifest.to_string());
        }
    }

    /// Cancels the job once more than `percent` of the merge is done.
    fn cancelling_merge_after(percent: u64) -> Monitor {
        let cancel = CancelToken::new();
        let token = cancel.clone();
        let on_progress = move |report: ProgressReport| {
            if report.stage == "merge" && 100 * report.done > percent * report.total.unwrap() {
                token.cancel();
            }
        };
        Monitor { on_progress: Some(Arc::new(on_progress)), cancel }
    }

    #[test]
    fn a_cancelled_merge_leaves_no_dataset_and_can_be_run_again() {
        // The first half finds the games, and the second copies them through the writer threads.
        for percent in [0, 50] {
            let folder = tempfile::tempdir().unwrap();
            let error = cancelling_merge_after(percent).scope(|| ingest(folder.path())).unwrap_err();
            assert!(error.is::<Cancelled>(), "{error:#}");
            assert!(!folder.path().join(MANIFEST).exists());
            assert!(!folder.path().join(file::UNFINISHED).exists());
            assert_eq!(ingest(folder.path()).unwrap().games_kept, 2);
        }
    }
}
