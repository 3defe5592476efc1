//! From a dataset to a gallery, a file of profiles at a time. Finished files are kept, so the work can be shared and
//! resumed.

use std::{ops::Range, path::Path};

use anyhow::{Result, bail};
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_store::{Location, Partition, WriterLock, file};
use chessprint_telemetry::{Progress, Unit, counted};
use foldhash::HashSet;
use rayon::prelude::*;

use super::{
    added_players,
    embedder::{Embedder, PlayerGames},
    gallery::{Gallery, Manifest, PROFILE_FILE_PREFIX},
    model_file::StyleModelFile,
    profile::Profile,
    profile_file::ProfileStore,
};

/// Players in one file.
const FILE_PLAYERS: usize = 2048;
/// Players whose games one thread embeds together.
const TASK_PLAYERS: usize = 16;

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
    /// Players with fewer games are left out.
    pub min_games: u32,
    /// Only each player's latest so many games count.
    pub latest: u32,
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

pub(super) type PlayerIds = HashSet<Option<PlayerId>>;

/// The names of a gallery's files of profiles.
#[derive(Default)]
struct GalleryFiles {
    /// Of the enrolment that made it.
    original: Vec<String>,
    /// Of the players who were added since.
    added: Vec<String>,
}

impl GalleryFiles {
    fn of(manifest: &Manifest) -> Self {
        let added = manifest.added_files();
        let original = manifest.files.iter().filter(|name| !added.contains(name)).cloned().collect();
        Self { original, added }
    }

    fn all(&self) -> Vec<String> {
        [&self.original[..], &self.added[..]].concat()
    }
}

impl Enrolment<'_> {
    /// Writes those files of one part of the players that are missing, and returns the names of all that part's files.
    #[tracing::instrument(name = "enrol", level = "debug", skip_all)]
    pub fn prepare(&self, part: Partition) -> Result<Vec<String>> {
        let store = self.store();
        let present = store.folder.list()?;
        let key = self.cache_key();
        let players = self.dataset.games_per_player().len();
        let all_blocks =
            (0..players).step_by(FILE_PLAYERS).map(|first| first..players.min(first + FILE_PLAYERS));
        let blocks: Vec<_> = part.of(all_blocks).collect();
        let total: usize = blocks.iter().map(Range::len).sum();
        let progress = Progress::new("enrol", Unit::Items("players"), 0, total as u64);

        let mut names = Vec::new();
        for block in blocks {
            let stem = format!("{PROFILE_FILE_PREFIX}{key}-{:05}", block.start / FILE_PLAYERS);
            if let Some(name) = store.find(&stem, &present) {
                progress.advance(block.len() as u64)?;
                names.push(name);
            } else {
                names.push(store.write(&stem, &self.block_profiles(block, &progress)?)?);
            }
        }
        Ok(names)
    }

    /// Prepares whatever is missing, and publishes the gallery.
    pub fn finish(&self, existing: ExistingGallery<'_>) -> Result<EnrolmentCounts> {
        let store = self.store();
        let new_files = self.prepare(Partition::ALL)?;
        let new_ids = player_ids(&store, &new_files)?;
        if new_ids.is_empty() {
            for name in &new_files {
                store.folder.join(name).remove()?;
            }
            bail!(
                "none of {} has {} of more than {}: lower --min-games or --skip-moves",
                counted(self.dataset.games_per_player().len(), "player"),
                counted(self.min_games.max(1), "game"),
                counted(self.skip_moves, "move")
            );
        }
        let old = match existing {
            ExistingGallery::Dropped => GalleryFiles::default(),
            ExistingGallery::Rebuilt => {
                let rebuilt = GalleryFiles { original: new_files.clone(), added: Vec::new() };
                let added =
                    added_players::files_to_keep(&store, &self.manifest(rebuilt, new_ids.len()), &new_ids)?;
                GalleryFiles { original: Vec::new(), added }
            }
            ExistingGallery::Kept(gallery) | ExistingGallery::Updated(gallery) => {
                GalleryFiles::of(&gallery.manifest)
            }
        };
        let old_ids = player_ids(&store, &old.all())?;

        let known = old_ids.intersection(&new_ids).count();
        let in_gallery = old_ids.len() + new_ids.len() - known;
        let mut players = new_ids.len();
        let files = match existing {
            ExistingGallery::Dropped | ExistingGallery::Rebuilt => {
                GalleryFiles { original: new_files, added: without_players(&store, &old.added, &new_ids)? }
            }
            ExistingGallery::Kept(_) => {
                players -= known;
                let added = [old.added, without_players(&store, &new_files, &old_ids)?].concat();
                GalleryFiles { original: old.original, added }
            }
            ExistingGallery::Updated(_) => GalleryFiles {
                original: without_players(&store, &old.original, &new_ids)?,
                added: [without_players(&store, &old.added, &new_ids)?, new_files].concat(),
            },
        };
        self.lock.check()?;
        let mut manifest = self.manifest(files, in_gallery);
        if let ExistingGallery::Kept(gallery) | ExistingGallery::Updated(gallery) = existing {
            manifest.made_from = gallery.manifest.enrolment_key().map(String::from);
            manifest.made_by.clone_from(&gallery.manifest.made_by);
        }
        manifest.publish(&store.folder, self.file)?;
        Ok(EnrolmentCounts { players, known, in_gallery })
    }

    fn manifest(&self, files: GalleryFiles, players: usize) -> Manifest {
        let request = (self.request, self.skip_moves, self.min_games, self.latest);
        Manifest {
            model: self.file.checksum.clone(),
            skip_moves: self.skip_moves,
            players,
            files: files.all(),
            added_sheets: Some(files.added),
            made_from: Some(self.cache_key()),
            made_by: Some(file::checksum(format!("{request:?}").as_bytes())),
        }
    }

    fn store(&self) -> ProfileStore {
        ProfileStore { folder: Location::on_disk(self.folder), width: self.file.model.width() }
    }

    /// A hash of everything that the profiles depend on. It is part of each file's name.
    fn cache_key(&self) -> String {
        let inputs =
            (&self.file.checksum, self.dataset.fingerprint(), self.skip_moves, self.min_games, self.latest);
        file::checksum(format!("{inputs:?}").as_bytes())
    }

    fn block_profiles(&self, block: Range<usize>, progress: &Progress) -> Result<Vec<Profile>> {
        let players = Vec::from_iter(block);
        let tasks = players.par_chunks(TASK_PLAYERS).map(|players| {
            let profiles = self.profiles(players)?;
            progress.advance(players.len() as u64)?;
            Ok(profiles)
        });
        Ok(tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Those with too few games are left out.
    fn profiles(&self, players: &[usize]) -> Result<Vec<Profile>> {
        let mut chosen = Vec::new();
        for &player in players {
            let ordinals = self.usable_games(player)?;
            if !ordinals.is_empty() {
                chosen.push(PlayerGames { player, ordinals });
            }
        }
        let embedder = Embedder::skipping(&self.file.model, self.skip_moves);
        let mut profiles = Vec::new();
        for (PlayerGames { player, .. }, games) in
            chosen.iter().zip(embedder.embed_players(self.dataset, &chosen)?)
        {
            let profile = embedder.profile(self.dataset.player(*player)?.name, &games);
            // Only an evaluation has a use for the paths.
            profiles.push(Profile { opening_paths: Vec::new(), ..profile });
        }
        Ok(profiles)
    }

    /// The ordinals of the games that make a player's vector, among those with a move that is not ignored. Empty if
    /// they have too few.
    fn usable_games(&self, player: usize) -> Result<Vec<u32>> {
        let mut ordinals = Vec::new();
        let enough = self.latest.max(self.min_games) as usize;
        for ordinal in (0..self.dataset.games_per_player()[player]).rev() {
            if ordinals.len() == enough {
                break;
            }
            let (game, side) = self.dataset.game(player, ordinal)?;
            if game.as_game().moves_by(side) > self.skip_moves as usize {
                ordinals.push(ordinal);
            }
        }
        if ordinals.len() < self.min_games as usize {
            return Ok(Vec::new());
        }
        ordinals.truncate(self.latest as usize);
        ordinals.reverse();
        Ok(ordinals)
    }
}

fn player_ids(store: &ProfileStore, files: &[String]) -> Result<PlayerIds> {
    let mut ids = PlayerIds::default();
    for name in files {
        ids.extend(store.open(name)?.names.iter().flatten().map(PlayerId::new));
    }
    Ok(ids)
}

/// Files with the same players, less those in `removed`. Only a file that loses someone is written anew.
fn without_players(store: &ProfileStore, files: &[String], removed: &PlayerIds) -> Result<Vec<String>> {
    let mut remaining = Vec::new();
    for name in files {
        let file = store.open(name)?;
        let kept: Vec<_> = file.rows().filter(|&row| !removed.contains(&file.player_id(row))).collect();
        if kept.is_empty() {
            continue;
        }
        if kept.len() == file.rows().len() {
            remaining.push(name.clone());
        } else {
            let profiles: Vec<_> = kept.into_iter().map(|row| file.profile(row)).collect();
            remaining.push(store.write(&format!("{PROFILE_FILE_PREFIX}kept"), &profiles)?);
        }
    }
    Ok(remaining)
}
