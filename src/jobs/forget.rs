//! Removing people from a gallery, a dataset and a run's reports.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use chessprint_analysis::{
    moves::MimickedPlayer,
    names::{Suggestions, asked_player},
    report::{EvaluationInfo, Report, style::StyleReport},
    style::Gallery,
};
use chessprint_config::{Settings, misuse};
use chessprint_dataset::{Dataset, Forgotten, MANIFEST, Removal};
use chessprint_games::PlayerId;
use chessprint_ingest::{NamePolicy, remove_stages};
use chessprint_nn::Backend;
use chessprint_store::{
    Lease, Location, MetricsLog, Run, WriteScope, WriterLock, file,
    folder::{self, Kind},
};
use chessprint_telemetry::counted;
use serde::Serialize;

use super::{enroll::GalleryFolder, evaluate::WORK_FOLDER, temporary_dataset};
use crate::{Options, Result, Task};

/// What [`forget`] is asked. At least one place is needed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ForgetRequest {
    /// In any spelling. With `select.pseudonymise`, their pseudonyms are forgotten too.
    pub names: Vec<String>,
    /// A folder that [`enroll`](crate::enroll) wrote.
    pub gallery: Option<PathBuf>,
    /// A folder or S3 URL that [`ingest`](crate::ingest) wrote.
    pub data: Option<PathBuf>,
    /// A folder or S3 URL that [`train`](crate::train) wrote.
    pub model: Option<PathBuf>,
}

impl ForgetRequest {
    /// For some people of a gallery.
    pub fn new(names: &[impl AsRef<str>], gallery: impl Into<PathBuf>) -> Self {
        let names = names.iter().map(|name| name.as_ref().into()).collect();
        Self { names, gallery: Some(gallery.into()), data: None, model: None }
    }
}

/// What [`forget`] did in one place.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forgetting {
    /// `gallery`, `data` or `run`.
    pub kind: &'static str,
    /// Its path or S3 URL.
    pub folder: String,
    /// Those who were there, as it spelled them.
    pub players: Vec<String>,
    /// What was removed, in words. Empty if nothing was.
    pub removed: Vec<String>,
    /// What cannot be, in words.
    pub remaining: Vec<String>,
}

/// Removes people from each place, and keeps them out of it from then on. If it is stopped, the same call finishes it.
pub fn forget(request: &ForgetRequest, options: &Options) -> Result<Vec<Forgetting>> {
    options.run(|| {
        let policy = NamePolicy::new(&options.settings()?.select)?;
        let people = people_named(&request.names, &policy)?;
        // Every place is found and locked before any is changed.
        let gallery = request.gallery.as_deref().map(|path| lock_gallery(path, options)).transpose()?;
        let data = request.data.as_deref().map(lock_dataset).transpose()?;
        let run = request.model.as_deref().map(open_run).transpose()?;

        let mut in_gallery_before = Vec::new();
        if let Some((gallery, _)) = &gallery {
            in_gallery_before = gallery.everyone()?;
            check_names(&request.names, &policy, &in_gallery_before, gallery.folder())?;
        }
        if let Some((folder, _lock)) = &data {
            Removal::finish_interrupted(folder)?;
            check_names(&request.names, &policy, &names_in_dataset(folder)?, folder)?;
        }

        let mut done = Vec::new();
        if let Some((gallery, locked)) = &gallery {
            done.push(in_gallery(gallery, locked, in_gallery_before, &people)?);
        }
        if let Some((folder, _lock)) = &data {
            done.push(in_dataset(folder, &people)?);
        }
        if let Some(run) = &run {
            done.push(in_run(run, &people)?);
        }
        if done.is_empty() {
            misuse!("give a gallery, a dataset or a run to forget them in");
        }
        Ok(done)
    })
}

/// Each name's id, and under pseudonyms that of its pseudonym too.
fn people_named(names: &[String], policy: &NamePolicy) -> anyhow::Result<Vec<PlayerId>> {
    if names.is_empty() {
        misuse!("name at least one person to forget");
    }
    let mut people = Vec::new();
    for name in names {
        people.extend([asked_player(name)?, asked_player(&policy.stored_name(name))?]);
    }
    Ok(people)
}

/// A name that is mistyped would otherwise seem to have been forgotten.
fn check_names(
    names: &[String],
    policy: &NamePolicy,
    present: &[String],
    folder: &Location,
) -> anyhow::Result<()> {
    let ids: HashSet<_> = present.iter().map(|name| PlayerId::new(name)).collect();
    for name in names {
        if ids.contains(&PlayerId::new(name)) || ids.contains(&PlayerId::new(&policy.stored_name(name))) {
            continue;
        }
        let has_pseudonyms = present.first().is_some_and(|known| PlayerId::is_pseudonym(known));
        if has_pseudonyms && !PlayerId::is_pseudonym(&policy.stored_name(name)) {
            misuse!("{folder} has pseudonyms: give the --pseudonymise that made them");
        }
        let mut suggestions = Suggestions::to(name);
        for known in present {
            suggestions.consider(known);
        }
        let advice = suggestions.question().map(|question| format!(": {question}")).unwrap_or_default();
        tracing::warn!("{name:?} is not in {folder}, and will be kept out of it{advice}");
    }
    Ok(())
}

fn lock_gallery(path: &Path, options: &Options) -> anyhow::Result<(Gallery, GalleryFolder)> {
    let locked = GalleryFolder::open(Gallery::find(path)?.path().unwrap_or(path), None)?;
    Ok((Gallery::open(&locked.path, options.context_on(Backend::Cpu))?, locked))
}

fn in_gallery(
    gallery: &Gallery,
    locked: &GalleryFolder,
    mut players: Vec<String>,
    people: &[PlayerId],
) -> anyhow::Result<Forgetting> {
    let forgotten = Forgotten::add(gallery.folder(), people)?;
    temporary_dataset::remove_all(&locked.path)?;
    gallery.forget(&forgotten, &locked.lock)?;
    players.retain(|name| forgotten.contains(name));
    let mut done = Forgetting { players, ..Forgetting::nothing_in(Kind::Gallery, gallery.folder()) };
    if !done.players.is_empty() {
        done.removed.push(format!("the vectors, sums and openings of {}", done.players.join(", ")));
    }
    done.remaining = vec![
        "the weights of its model, if those learnt from them: only training again removes that".into(),
        "their first moves in their opponents' openings, which do not name them".into(),
    ];
    Ok(done)
}

fn lock_dataset(path: &Path) -> anyhow::Result<(Location, WriterLock)> {
    let location = Location::parse(path)?;
    let mut folder = folder::of_kind(&location, Kind::Data)?;
    if !Removal::is_interrupted(&folder)? {
        folder = folder::find(&location, Kind::Data, MANIFEST)?;
    }
    let lock = WriterLock::take(&folder, Kind::Data, WriteScope::Whole)?;
    Ok((folder, lock))
}

fn names_in_dataset(folder: &Location) -> anyhow::Result<Vec<String>> {
    let dataset = Dataset::open_players(&folder.absolute()?)?;
    dataset.present_players().map(|row| Ok(dataset.player(row)?.name.into())).collect()
}

fn in_dataset(folder: &Location, people: &[PlayerId]) -> anyhow::Result<Forgetting> {
    let forgotten = Forgotten::add(folder, people)?;
    remove_stages(folder)?;
    let Removal { players, games, games_kept, has_renamed_sources } = Removal::apply(folder, &forgotten)?;
    let mut done = Forgetting::nothing_in(Kind::Data, folder);
    if !players.is_empty() {
        done.removed.push(format!(
            "{}, and {} that nobody else there played",
            players.join(", "),
            counted(games, "game")
        ));
    }
    if has_renamed_sources {
        done.removed.push("their names from the names of its sources".into());
    }
    if games_kept > 0 {
        done.remaining
            .push(format!("{} of their opponents, which no longer name them", counted(games_kept, "game")));
    }
    done.remaining.push("the sources that it was made from".into());
    Ok(Forgetting { players, ..done })
}

fn open_run(path: &Path) -> anyhow::Result<Run> {
    let run = Run::open(path)?;
    if Lease::is_being_renewed(run.folder())? {
        anyhow::bail!("{} is being trained: stop that first, and resume it afterwards", run.folder());
    }
    Ok(run)
}

fn in_run(run: &Run, people: &[PlayerId]) -> anyhow::Result<Forgetting> {
    let folder = run.folder();
    let forgotten = Forgotten::add(folder, people)?;
    let info = run.info()?;
    let mut done = Forgetting::nothing_in(Kind::Run, folder);
    for name in folder.list()?.iter().filter(|name| name.starts_with(Run::REPORT)) {
        if name.ends_with(file::UNFINISHED) {
            folder.join(name).remove()?;
        } else if let Some(stem) = name.strip_suffix(".json") {
            done.forget_in_report(run, stem, info.task, &forgotten)?;
        }
    }
    done.players.sort_unstable();
    done.players.dedup();

    let mut settings = run.settings()?;
    if hide_in_settings(&forgotten, &mut settings) {
        run.record(&info, &settings)?;
        done.removed.push("their names from its settings".into());
    }
    // These hold players' vectors, and are made again when they are needed.
    for saved in [run.prepared(), folder.join(WORK_FOLDER)] {
        if saved.remove_all()? {
            done.removed.push(format!("what was saved in {saved}"));
        }
    }

    done.remaining.push(
        "its weights and checkpoints, if those learnt from them: only training again removes that".into(),
    );
    if MimickedPlayer::read(run)?.is_some_and(|player| player.is_forgotten(&forgotten)) {
        done.forget_mimicked(run, &forgotten)?;
    }
    Ok(done)
}

/// Returns whether they named anyone who is forgotten.
pub fn hide_in_settings(forgotten: &Forgotten, settings: &mut Settings) -> bool {
    forgotten.hide_in(&mut settings.select.players) | forgotten.hide_in(&mut settings.sources.default)
}

impl Forgetting {
    fn nothing_in(kind: Kind, folder: &Location) -> Self {
        Self {
            kind: kind.name(),
            folder: folder.to_string(),
            players: Vec::new(),
            removed: Vec::new(),
            remaining: Vec::new(),
        }
    }

    fn forget_mimicked(&mut self, run: &Run, forgotten: &Forgotten) -> anyhow::Result<()> {
        for name in run.folder().list()? {
            if name.starts_with(Run::REPORT) && name.ends_with(".html") {
                let page = run.folder().join(&name);
                page.remove()?;
                self.removed.push(format!("{page}, which was about them"));
            }
        }
        if let Ok(whole_fit) = Run::open(&MimickedPlayer::whole_fit(run).absolute()?) {
            let mut settings = whole_fit.settings()?;
            if hide_in_settings(forgotten, &mut settings) {
                whole_fit.record(&whole_fit.info()?, &settings)?;
            }
        }
        self.remaining.push("the whole of it, since it was made to play like them: remove its folder".into());
        Ok(())
    }

    /// The page changes first, so that a report whose JSON names nobody needs no more work.
    fn forget_in_report(
        &mut self,
        run: &Run,
        stem: &str,
        task: Task,
        forgotten: &Forgotten,
    ) -> anyhow::Result<()> {
        let json = run.folder().join(&format!("{stem}.json"));
        let page = run.folder().join(&format!("{stem}.html"));
        match task {
            Task::Style => {
                let stored: StyleReport = file::read_json(&json)?;
                let names = stored.map.iter().map(|point| &point.player);
                self.players.extend(names.filter(|name| forgotten.contains(name)).cloned());
                let mut report = Report::Style(stored);
                if report.forget(forgotten) {
                    page.write(report.to_html(&MetricsLog::read(&run.metrics())?).as_bytes())?;
                    json.write(report.to_json()?.as_bytes())?;
                    self.removed.push(format!("their names and points from {page} and its JSON"));
                }
            }
            // Unless `mimic` made it, such a report names only its sources. Its page cannot be made again from its JSON.
            Task::Moves | Task::Outcome => {
                let old = file::read_json::<EvaluationInfo>(&json)?;
                let mut sources = old.sources.clone();
                if forgotten.hide_in(&mut sources) {
                    if page.exists()? {
                        page.write(
                            old.with_sources_in(&String::from_utf8_lossy(&page.read()?), &sources).as_bytes(),
                        )?;
                    }
                    file::replace_in_json(&json, "sources", sources.into())?;
                    self.removed.push(format!("their names from the sources in {page} and its JSON"));
                }
            }
        }
        Ok(())
    }
}
