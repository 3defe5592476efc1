//! From a dataset to a gallery, a file of profiles at a time. Finished files are kept, so the work can be shared and
//! resumed.

use std::{ops::Range, path::Path};

use anyhow::{Result, bail};
use chessprint_dataset::{Dataset, Forgotten};
use chessprint_games::PlayerId;
use chessprint_store::{Location, Partition, WriterLock, file};
use chessprint_telemetry::{Progress, Unit, counted};
use rayon::prelude::*;

use super::{
    Gallery, added_players,
    blocks::{BLOCK_PLAYERS, Blocks, Member, PlayerIds, TASK_PLAYERS},
    history::{Addition, History, Rules},
    manifest::{Manifest, PROFILE_FILE_PREFIX},
};
use crate::style::{embedder::Embedder, model_file::StyleModelFile, profile_file::ProfileStore};

/// Who is enrolled, and how.
pub struct Enrolment<'a> {
    /// The model that gives the vectors.
    pub file: &'a StyleModelFile,
    /// The dataset whose players are enrolled.
    pub dataset: &'a Dataset,
    /// The gallery's folder, which the caller has claimed.
    pub folder: &'a Path,
    /// On that folder: on the whole of it, if the enrolment is to be finished.
    pub lock: &'a WriterLock,
    /// Each player's first this many moves are ignored.
    pub skip_moves: u32,
    /// Which games make a vector.
    pub rules: Rules,
    /// What names the model and the games, in a text that is the same whenever a command is repeated.
    pub request: &'a str,
}

/// What becomes of a gallery that is already in the folder.
#[derive(Clone, Copy)]
pub enum ExistingGallery<'a> {
    /// It is replaced by the new one.
    Dropped,
    /// The same, but if this enrolment repeats the one that made it, the players who were added since stay.
    Rebuilt,
    /// Its players stay as they are, even those who are in the dataset.
    Kept(&'a Gallery),
    /// Its players stay unless they are in the dataset.
    Updated(&'a Gallery),
}

/// What an enrolment did, in players.
pub struct EnrolmentCounts {
    /// Those who got a vector from the dataset.
    pub players: usize,
    /// Those in both the dataset and the existing gallery.
    pub known: usize,
    /// Everyone who is in the gallery now.
    pub in_gallery: usize,
}

/// The names of a gallery's files of profiles.
#[derive(Default)]
pub(super) struct GalleryFiles {
    /// Of the enrolment that made it.
    pub original: Vec<String>,
    /// Of the players who were added since.
    pub added: Vec<String>,
}

impl GalleryFiles {
    pub fn of(manifest: &Manifest) -> Self {
        let added = manifest.added_files();
        let original = manifest.files.iter().filter(|name| !added.contains(name)).cloned().collect();
        Self { original, added }
    }

    pub fn all(&self) -> Vec<String> {
        [&self.original[..], &self.added[..]].concat()
    }

    /// `earlier`, with these files and so many players.
    pub fn in_place_of(self, earlier: &Manifest, players: usize) -> Manifest {
        Manifest {
            players,
            files: self.all(),
            added_sheets: Some(self.added),
            made_from: earlier.enrolment_key().map(String::from),
            ..earlier.clone()
        }
    }
}

impl Enrolment<'_> {
    /// Writes those files of one part of the players that are missing, and returns the names of all that part's files.
    #[tracing::instrument(name = "enrol", level = "debug", skip_all)]
    pub fn prepare(&self, part: Partition) -> Result<Vec<String>> {
        let store = self.store();
        let blocks = Blocks::list(&store)?;
        let forgotten = Forgotten::read(&store.folder)?;
        let key = self.cache_key();
        let players = self.dataset.games_per_player().len();
        let all_ranges =
            (0..players).step_by(BLOCK_PLAYERS).map(|first| first..players.min(first + BLOCK_PLAYERS));
        let ranges: Vec<_> = part.of(all_ranges).collect();
        let total: usize = ranges.iter().map(Range::len).sum();
        let progress = Progress::new("enrol", Unit::Items("players"), 0, total as u64);

        let mut names = Vec::new();
        for range in ranges {
            let stem = format!("{PROFILE_FILE_PREFIX}{key}-{:05}", range.start / BLOCK_PLAYERS);
            if let Some(name) = blocks.find(&stem, &forgotten) {
                progress.advance(range.len() as u64)?;
                names.push(name);
            } else {
                let members = self.members(&Vec::from_iter(range), &forgotten, &progress)?;
                names.push(blocks.write(Some(&stem), members)?);
            }
        }
        Ok(names)
    }

    /// Prepares whatever is missing, and publishes the gallery.
    pub fn finish(&self, existing: ExistingGallery<'_>) -> Result<EnrolmentCounts> {
        let store = self.store();
        let new_files = self.prepare(Partition::ALL)?;
        let blocks = Blocks::list(&store)?;
        let new = blocks.roster(&new_files)?.enrolled;
        if new.is_empty() {
            let published = Manifest::read(&store.folder).map(|manifest| manifest.files).unwrap_or_default();
            let unused: Vec<_> = new_files.into_iter().filter(|name| !published.contains(name)).collect();
            blocks.remove(&unused)?;
            return self.refuse_empty(&Forgotten::read(&store.folder)?);
        }
        let old_files = self.files_to_keep(existing, &new_files, &new)?;
        let old = blocks.roster(&old_files.all())?;

        // Each player ends in one block. A vector wins over too few games, and otherwise `existing` says which does.
        let keeps_known = matches!(existing, ExistingGallery::Kept(_));
        let takes_new =
            |id: &Option<PlayerId>| new.contains(id) && !(keeps_known && old.enrolled.contains(id));
        let leaves_old = |name: &str| takes_new(&PlayerId::new(name));
        let leaves_new = |name: &str| old.everyone.contains(&PlayerId::new(name)) && !leaves_old(name);
        let new_files =
            if old.everyone.is_empty() { new_files } else { blocks.without(&new_files, leaves_new)? };
        let added = blocks.without(&old_files.added, leaves_old)?;

        let known = old.enrolled.intersection(&new).count();
        let in_gallery = old.enrolled.len() + new.len() - known;
        let manifest = match existing {
            ExistingGallery::Dropped | ExistingGallery::Rebuilt => {
                self.manifest(GalleryFiles { original: new_files, added }, in_gallery)
            }
            ExistingGallery::Kept(gallery) | ExistingGallery::Updated(gallery) => {
                let original = blocks.without(&old_files.original, leaves_old)?;
                GalleryFiles { original, added: [added, new_files].concat() }
                    .in_place_of(&gallery.manifest, in_gallery)
            }
        };
        self.lock.check()?;
        manifest.publish(&store, self.file)?;
        Ok(EnrolmentCounts { players: new.iter().filter(|id| takes_new(id)).count(), known, in_gallery })
    }

    /// Those of the gallery that is in the folder, if they are to outlast this enrolment.
    fn files_to_keep(
        &self,
        existing: ExistingGallery<'_>,
        new_files: &[String],
        new: &PlayerIds,
    ) -> Result<GalleryFiles> {
        Ok(match existing {
            ExistingGallery::Dropped => GalleryFiles::default(),
            ExistingGallery::Rebuilt => {
                let rebuilt =
                    self.manifest(GalleryFiles { original: new_files.into(), added: Vec::new() }, new.len());
                GalleryFiles {
                    original: Vec::new(),
                    added: added_players::files_to_keep(&self.store(), &rebuilt, new)?,
                }
            }
            ExistingGallery::Kept(gallery) | ExistingGallery::Updated(gallery) => {
                GalleryFiles::of(&gallery.manifest)
            }
        })
    }

    fn refuse_empty<T>(&self, forgotten: &Forgotten) -> Result<T> {
        let mut players = 0;
        for player in self.dataset.present_players() {
            players += usize::from(!forgotten.contains(self.dataset.player(player)?.name));
        }
        if players == 0 {
            bail!("everyone in these games has been forgotten, so nobody is enrolled");
        }
        bail!(
            "none of {} has {} of more than {}: lower --min-games or --skip-moves",
            counted(players, "player"),
            counted(self.rules.min_games.max(1), "game"),
            counted(self.skip_moves, "move")
        );
    }

    fn manifest(&self, files: GalleryFiles, players: usize) -> Manifest {
        let request = (self.request, self.skip_moves, self.rules.min_games, self.latest());
        Manifest {
            model: self.file.checksum.clone(),
            skip_moves: self.skip_moves,
            players,
            files: files.all(),
            added_sheets: Some(files.added),
            made_from: Some(self.cache_key()),
            made_by: Some(file::checksum(format!("{request:?}").as_bytes())),
            rules: Some(self.rules),
            has_merged: false,
        }
    }

    pub(super) fn store(&self) -> ProfileStore {
        ProfileStore { folder: Location::on_disk(self.folder), width: self.file.model.width() }
    }

    pub(super) fn embedder(&self) -> Embedder<'_> {
        Embedder::skipping(&self.file.model, self.skip_moves)
    }

    fn latest(&self) -> u32 {
        self.rules.latest.unwrap_or(u32::MAX)
    }

    /// A hash of everything that the profiles depend on, but for who is forgotten. It is part of each file's name.
    fn cache_key(&self) -> String {
        let inputs = (
            &self.file.checksum,
            self.dataset.fingerprint(),
            self.skip_moves,
            self.rules.min_games,
            self.latest(),
        );
        file::checksum(format!("{inputs:?}").as_bytes())
    }

    /// Some players of the dataset, from their games there alone. Those who are forgotten or have no move are left out.
    pub(super) fn members(
        &self,
        players: &[usize],
        forgotten: &Forgotten,
        progress: &Progress,
    ) -> Result<Vec<Member>> {
        let tasks = players.par_chunks(TASK_PLAYERS).map(|players| {
            let members = self.members_of_task(players, forgotten)?;
            progress.advance(players.len() as u64)?;
            Ok(members)
        });
        Ok(tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn members_of_task(&self, players: &[usize], forgotten: &Forgotten) -> Result<Vec<Member>> {
        let mut histories: Vec<_> = players.iter().map(|_| History::new(self.rules)).collect();
        let mut additions = Vec::new();
        for (&player, history) in players.iter().zip(&mut histories) {
            if !forgotten.contains(self.dataset.player(player)?.name) {
                additions.push(Addition { player, history });
            }
        }
        History::add_games(&mut additions, self.dataset, self.embedder())?;

        let mut members = Vec::new();
        for Addition { player, history } in
            additions.into_iter().filter(|addition| !addition.history.is_empty())
        {
            let name = self.dataset.player(player)?.name;
            members.push(Member {
                name: name.into(),
                history: history.encode()?,
                profile: history.profile(name, self.embedder()),
            });
        }
        Ok(members)
    }
}
