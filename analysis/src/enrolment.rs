//! From a dataset to a gallery, a sheet at a time. Finished sheets are kept, so the work can be shared and resumed.

use std::{ops::Range, path::Path};

use anyhow::{Result, bail};
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_store::{Location, Partition, file};
use chessprint_telemetry::{Progress, Unit, counted};
use foldhash::HashSet;
use rayon::prelude::*;

use crate::{
    Gallery, Profile, StyleModelFile,
    gallery::{Manifest, SHEET},
    profile::{Lens, Record},
    sheet::Binder,
};

/// Players in one sheet.
const SHEET_PLAYERS: usize = 2048;
/// Players whose games go through the network together.
const TASK_PLAYERS: usize = 16;

/// Who is enrolled, and how.
pub struct Enrolment<'a> {
    /// Gives the vectors.
    pub file: &'a StyleModelFile,
    /// Whose players.
    pub dataset: &'a Dataset,
    /// The gallery's, which the caller has claimed.
    pub folder: &'a Path,
    /// Each player's first this many moves are ignored.
    pub skip_moves: u32,
    /// Players with fewer games are left out.
    pub min_games: u32,
    /// Only each player's latest so many games count.
    pub latest: u32,
}

/// What becomes of a gallery that is already in the folder.
#[derive(Clone, Copy)]
pub enum ExistingGallery<'a> {
    /// It gives way to the new one.
    Dropped,
    /// Its players stay as they are, even those who are in the dataset.
    Kept(&'a Gallery),
    /// Its players stay unless they are in the dataset.
    Updated(&'a Gallery),
}

/// What an enrolment did.
pub struct Enrolled {
    /// Those who got a vector from the dataset.
    pub players: usize,
    /// Those in both the dataset and the earlier gallery.
    pub known: usize,
    /// With those who stayed.
    pub in_gallery: usize,
}

type Names = HashSet<Option<PlayerId>>;

impl Enrolment<'_> {
    /// Writes the sheets of a share that are missing, and returns the names of all that share's.
    #[tracing::instrument(name = "enrol", level = "debug", skip_all)]
    pub fn prepare(&self, share: Partition) -> Result<Vec<String>> {
        let (players, binder) = (self.dataset.counts().len(), self.binder());
        let recipe =
            (&self.file.checksum, self.dataset.fingerprint(), self.skip_moves, self.min_games, self.latest);
        let (key, present) = (file::checksum(format!("{recipe:?}").as_bytes()), binder.folder.list()?);
        let all = (0..players).step_by(SHEET_PLAYERS).map(|first| first..players.min(first + SHEET_PLAYERS));
        let blocks: Vec<_> = share.of(all).collect();
        let progress = Progress::new(
            "enrol",
            Unit::Items("players"),
            0,
            blocks.iter().map(Range::len).sum::<usize>() as u64,
        );
        let sheet = |block: Range<usize>| {
            let stem = format!("{SHEET}{key}-{:05}", block.start / SHEET_PLAYERS);
            match binder.find(&stem, &present) {
                Some(name) => {
                    progress.advance(block.len() as u64)?;
                    Ok(name)
                }
                None => binder.write(&stem, &self.profiles(block, &progress)?),
            }
        };
        blocks.into_iter().map(sheet).collect()
    }

    /// Prepares whatever is missing, and publishes the gallery.
    pub fn finish(&self, earlier: ExistingGallery<'_>) -> Result<Enrolled> {
        let (binder, new_sheets) = (self.binder(), self.prepare(Partition::ALL)?);
        let names = self.names(&new_sheets)?;
        if names.is_empty() {
            new_sheets.iter().try_for_each(|name| binder.folder.join(name).remove())?;
            bail!(
                "none of {} has {} of more than {}: lower --min-games or --skip-moves",
                counted(self.dataset.counts().len(), "player"),
                counted(self.min_games.max(1), "game"),
                counted(self.skip_moves, "move")
            );
        }
        let old_sheets = match earlier {
            ExistingGallery::Dropped => Vec::new(),
            ExistingGallery::Kept(gallery) | ExistingGallery::Updated(gallery) => {
                gallery.manifest.sheets.clone()
            }
        };
        let old_names = self.names(&old_sheets)?;
        let known = old_names.intersection(&names).count();
        let (sheets, players) = match earlier {
            ExistingGallery::Kept(_) => {
                ([old_sheets, self.without(&new_sheets, &old_names)?], names.len() - known)
            }
            _ => ([self.without(&old_sheets, &names)?, new_sheets], names.len()),
        };
        let in_gallery = old_names.len() + names.len() - known;
        let model = self.file.checksum.clone();
        Manifest { model, skip_moves: self.skip_moves, players: in_gallery, sheets: sheets.concat() }
            .publish(&binder.folder, self.file)?;
        Ok(Enrolled { players, known, in_gallery })
    }

    fn names(&self, sheets: &[String]) -> Result<Names> {
        let mut names = Names::default();
        for sheet in sheets {
            names.extend(self.binder().open(sheet)?.names.iter().flatten().map(PlayerId::new));
        }
        Ok(names)
    }

    /// Sheets with the same players but for `names`. Only those that lose someone are written anew.
    fn without(&self, sheets: &[String], names: &Names) -> Result<Vec<String>> {
        let (binder, mut left) = (self.binder(), Vec::new());
        for name in sheets {
            let sheet = binder.open(name)?;
            let stays = |&row: &usize| !names.contains(&PlayerId::new(sheet.names.value(row)));
            match sheet.rows().filter(stays).count() {
                0 => {}
                all if all == sheet.rows().len() => left.push(name.clone()),
                _ => {
                    let profiles: Vec<_> = sheet.rows().filter(stays).map(|row| sheet.profile(row)).collect();
                    left.push(binder.write(&format!("{SHEET}kept"), &profiles)?);
                }
            }
        }
        Ok(left)
    }

    fn binder(&self) -> Binder {
        Binder { folder: Location::on_disk(self.folder), width: self.file.model.width() }
    }

    fn profiles(&self, players: Range<usize>, progress: &Progress) -> Result<Vec<Profile>> {
        let lens = Lens::skipping(&self.file.model, self.skip_moves);
        let task = |players: &[usize]| {
            let picks = players.iter().map(|&player| Ok((player, self.games(player)?)));
            let (mut picks, mut profiles) = (picks.collect::<Result<Vec<_>>>()?, Vec::new());
            picks.retain(|(_, games)| !games.is_empty());
            for ((player, _), games) in picks.iter().zip(lens.records(self.dataset, &picks)?) {
                let profile = lens.profile(self.dataset.player(*player)?.name, Record::of(&games));
                // Only an evaluation has a use for the openings.
                profiles.push(Profile { openings: Vec::new(), ..profile });
            }
            progress.advance(players.len() as u64)?;
            Ok(profiles)
        };
        let profiles =
            Vec::from_iter(players).par_chunks(TASK_PLAYERS).map(task).collect::<Result<Vec<_>>>()?;
        Ok(profiles.into_iter().flatten().collect())
    }

    /// The ordinals of the games that make a player's vector, among those with a move that is not ignored. None if
    /// they have too few.
    fn games(&self, player: usize) -> Result<Vec<u32>> {
        let mut games = Vec::new();
        for ordinal in 0..self.dataset.counts()[player] {
            let (game, side) = self.dataset.game(player, ordinal)?;
            games.extend(Some(ordinal).filter(|_| game.moves_by(side) > self.skip_moves as usize));
        }
        let wanted = if games.len() < self.min_games as usize { 0 } else { self.latest as usize };
        Ok(games.split_off(games.len().saturating_sub(wanted)))
    }
}
