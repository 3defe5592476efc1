//! One enrolment: its model, its locked folder, and the dataset that its sources become.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use chessprint_analysis::style::{Enrolment, Gallery, Rules, StyleModelFile};
use chessprint_config::{Layers, Settings, misuse};
use chessprint_dataset::{Dataset, Forgotten, RequestTurns, Source};
use chessprint_games::PlayerId;
use chessprint_ingest::NamePolicy;
use chessprint_models::Opening;
use chessprint_store::{
    Location, Partition, Run, WriteScope, WriterLock,
    folder::{self, Claim, Kind},
};
use chessprint_telemetry::counted;

use crate::{
    EnrollRequest, Enrolled, Options,
    jobs::{ingest, temporary_dataset},
};

pub struct EnrollJob<'a> {
    request: &'a EnrollRequest,
    /// `None` for the call that finishes the gallery.
    part: Option<Partition>,
    settings: Settings,
    /// The model that the request names.
    given: Option<StyleModelFile>,
    /// The gallery that is added to.
    pub existing: Option<Gallery>,
    folder: GalleryFolder,
    forgotten: Forgotten,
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
    pub fn open(
        request: &'a EnrollRequest,
        part: Option<Partition>,
        options: &Options,
    ) -> anyhow::Result<Self> {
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
        if request.data.is_some() && settings.sources.changes_reading() {
            tracing::warn!(
                "--max-games, --encoding, --allow-partial and --cache do nothing with --data: they are for sources"
            );
        }
        let keeps_gallery = request.add || request.merge;
        let found = match (keeps_gallery, request.replace) {
            (true, _) => Gallery::find(&request.out)?,
            (false, true) => folder::of_kind(&Location::on_disk(&request.out), Kind::Gallery)?,
            (false, false) => Location::on_disk(&request.out),
        };
        let folder = GalleryFolder::open(found.path().unwrap_or(&request.out), part)?;
        let forgotten = Forgotten::read(&Location::on_disk(&folder.path))?;
        // Only under the lock is the gallery sure to be the one that will be replaced.
        let mut existing = if keeps_gallery { Some(Gallery::open(&folder.path, context)?) } else { None };
        // The list may have been copied here, or written by a `forget` that was then killed.
        if let Some(gallery) = existing.as_ref().filter(|_| part.is_none() && !forgotten.is_empty())
            && gallery.everyone()?.iter().any(|name| forgotten.contains(name))
        {
            gallery.forget(&forgotten, &folder.lock)?;
            existing = Some(Gallery::open(&folder.path, context)?);
        }
        Ok(Self { request, part, settings, given, existing, folder, forgotten })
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

    /// Which games make a vector. A merge follows the gallery's rules.
    fn rules(&self) -> anyhow::Result<Rules> {
        let EnrollRequest { min_games, latest, merge, .. } = *self.request;
        let asked = Rules { min_games: min_games.max(1), latest };
        let Some(gallery) = self.existing.as_ref().filter(|_| merge) else { return Ok(asked) };
        gallery.check_mergeable()?;
        if self.asks_for_other_rules(gallery) {
            misuse!(
                "{} was made with another --latest or --min-games, and a merge keeps to those: leave them out",
                gallery.folder()
            );
        }
        Ok(gallery.rules().unwrap_or(asked))
    }

    fn asks_for_other_rules(&self, gallery: &Gallery) -> bool {
        let EnrollRequest { min_games, latest, .. } = *self.request;
        gallery.rules().is_some_and(|rules| {
            (min_games > 0 && min_games != rules.min_games) || (latest.is_some() && latest != rules.latest)
        })
    }

    pub fn merge_into(&self, gallery: &Gallery) -> anyhow::Result<Enrolled> {
        self.with_enrolment(|enrolment, skipped| {
            let merged = enrolment.merge(gallery)?;
            Ok(Enrolled {
                players_seen: enrolment.dataset.present_players().count(),
                skipped,
                players_enrolled: merged.new + merged.updated,
                players_known: merged.known,
                players_updated: merged.updated,
                players_in_gallery: merged.in_gallery,
                gallery: enrolment.folder.into(),
            })
        })
    }

    /// The flags about names apply only to the new games, and this says so where that may surprise.
    fn check_names(&self, gallery: &Gallery, dataset: &Dataset) -> anyhow::Result<()> {
        let enrolled = Gallery::list(gallery.folder())?;
        let folder = gallery.folder();
        let has_pseudonyms = enrolled.iter().all(|player| PlayerId::is_pseudonym(&player.name));
        if !enrolled.is_empty() && has_pseudonyms != dataset.has_pseudonyms()? {
            let fault = if has_pseudonyms {
                format!("{folder} has pseudonyms and these games have names: give the same --pseudonymise")
            } else {
                format!("{folder} has names and these games have pseudonyms: its players keep their names")
            };
            if self.request.merge {
                misuse!("{fault}");
            }
            tracing::warn!("{fault}");
        }
        let policy = NamePolicy::new(&self.settings.select)?;
        let excluded = enrolled.iter().filter(|player| policy.excludes_stored(&player.name)).count();
        if excluded > 0 {
            let players = counted(excluded, "player");
            tracing::warn!(
                "--exclude removes nobody, and {folder} keeps {players} of its list: `chessprint forget` removes them"
            );
        }
        Ok(())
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

    /// Makes a dataset of the sources, and returns how many games were skipped.
    fn ingest(&self, out: &Path) -> anyhow::Result<BTreeMap<String, u64>> {
        let Self { request, settings, .. } = self;
        // Only the ingest sees the real names behind pseudonyms.
        if !self.forgotten.is_empty() && !settings.select.pseudonymise.is_empty() {
            self.forgotten.write(&Location::on_disk(out))?;
        }
        // Each part reads every source.
        let mut _turn = None;
        if self.part.is_some()
            && let Some(turns) = RequestTurns::to_resolve(&request.sources, &settings.sources)?
        {
            _turn = Some(turns.wait(&Location::on_disk(&self.folder.path), Kind::Gallery)?);
        }
        let sources = Source::resolve(&request.sources, &settings.sources)?;
        Ok(ingest::by_reason_name(&ingest::run_all_stages(&sources, settings, out, None)?.skipped))
    }

    fn warn_of_forgotten(&self, dataset: &Dataset) -> anyhow::Result<()> {
        let mut players = 0;
        for player in dataset.present_players() {
            players += usize::from(self.forgotten.contains(dataset.player(player)?.name));
        }
        if players > 0 {
            tracing::warn!(
                "{} of these games will stay out, having been forgotten here",
                counted(players, "player")
            );
        }
        Ok(())
    }

    /// Reads the players, and calls `work` with the games that were skipped.
    pub fn with_enrolment<T>(
        &self,
        work: impl FnOnce(&Enrolment<'_>, BTreeMap<String, u64>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let request = self.request;
        let (file, skip_moves) = self.model()?;
        let rules = self.rules()?;
        let folder = self.folder.path.as_path();

        // Sources become a temporary dataset, which drops duplicates and bounds the memory.
        let temporary = temporary_dataset::prepare(folder, self.part.unwrap_or(Partition::ALL))?;
        let mut skipped = BTreeMap::new();
        if request.data.is_none() {
            let ingested = self.ingest(&temporary);
            // What is saved for the next try would hold their names.
            if ingested.is_err() && !self.forgotten.is_empty() {
                temporary_dataset::remove(&temporary)?;
            }
            skipped = ingested?;
        }
        let dataset = Dataset::open(request.data.as_deref().unwrap_or(&temporary))?;
        self.warn_of_forgotten(&dataset)?;
        let enrolment = Enrolment {
            file,
            dataset: &dataset,
            folder,
            lock: &self.folder.lock,
            skip_moves,
            rules,
            request: &self.request_text(),
        };
        let checked = self.existing.as_ref().map_or(Ok(()), |gallery| self.check_names(gallery, &dataset));
        let outcome = checked.and_then(|()| work(&enrolment, skipped));
        if let Some(gallery) = &self.existing
            && outcome.is_ok()
            && self.asks_for_other_rules(gallery)
        {
            tracing::warn!(
                "{} was made with another --latest or --min-games, and these players keep theirs in merges",
                gallery.folder()
            );
        }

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
