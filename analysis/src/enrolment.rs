//! From a dataset to a gallery, a sheet at a time. Finished sheets are kept, so the work can be shared and resumed.

use std::{ops::Range, path::Path};

use anyhow::{Result, bail};
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_store::{Place, Share, file};
use chessprint_telemetry::{Progress, Unit, counted};
use foldhash::HashSet;
use rayon::prelude::*;

use crate::{
    Gallery, ModelFile, Profile,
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
    pub file: &'a ModelFile,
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

/// What an enrolment did.
pub struct Enrolled {
    /// From the dataset.
    pub players: usize,
    /// Those of them who were in the gallery before, and now have a new vector.
    pub replaced: usize,
    /// With those who were kept.
    pub in_gallery: usize,
}

impl Enrolment<'_> {
    /// Writes the sheets of a share that are missing, and returns the names of all that share's.
    #[tracing::instrument(name = "enrol", level = "debug", skip_all)]
    pub fn prepare(&self, share: Share) -> Result<Vec<String>> {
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
                    progress.advance(block.len() as u64);
                    Ok(name)
                }
                None => binder.write(&stem, &self.profiles(block, &progress)?),
            }
        };
        blocks.into_iter().map(sheet).collect()
    }

    /// Prepares whatever is missing, and publishes the gallery. Of `earlier`, which must be in the same folder, it
    /// keeps the players who are not enrolled anew.
    pub fn finish(&self, earlier: Option<&Gallery>) -> Result<Enrolled> {
        let (binder, new_sheets) = (self.binder(), self.prepare(Share::ALL)?);
        let mut names = HashSet::default();
        for name in &new_sheets {
            names.extend(binder.open(name)?.names.iter().flatten().map(PlayerId::new));
        }
        if names.is_empty() {
            new_sheets.iter().try_for_each(|name| binder.folder.join(name).remove())?;
            bail!(
                "none of {} has {} of more than {}: lower --min-games or --skip-moves",
                counted(self.dataset.counts().len(), "player"),
                counted(self.min_games.max(1), "game"),
                counted(self.skip_moves, "move")
            );
        }
        let (mut sheets, mut kept, mut replaced) = (Vec::new(), 0, 0);
        for name in earlier.iter().flat_map(|gallery| &gallery.manifest.sheets) {
            let sheet = binder.open(name)?;
            let rows: Vec<_> =
                sheet.rows().filter(|&row| !names.contains(&PlayerId::new(sheet.names.value(row)))).collect();
            (kept, replaced) = (kept + rows.len(), replaced + sheet.rows().len() - rows.len());
            match rows.len() {
                0 => {}
                all if all == sheet.rows().len() => sheets.push(name.clone()),
                _ => {
                    let profiles: Vec<_> = rows.into_iter().map(|row| sheet.profile(row)).collect();
                    sheets.push(binder.write(&format!("{SHEET}kept"), &profiles)?);
                }
            }
        }
        sheets.extend(new_sheets);
        let players = kept + names.len();
        Manifest { model: self.file.checksum.clone(), skip_moves: self.skip_moves, players, sheets }
            .publish(&binder.folder, self.file)?;
        Ok(Enrolled { players: names.len(), replaced, in_gallery: players })
    }

    fn binder(&self) -> Binder {
        Binder { folder: Place::on_disk(self.folder), width: self.file.model.width() }
    }

    fn profiles(&self, players: Range<usize>, progress: &Progress) -> Result<Vec<Profile>> {
        let lens = Lens::skipping(&self.file.model, self.skip_moves);
        let pick = |player: usize| {
            let games = self.dataset.counts()[player];
            (player, (games.saturating_sub(self.latest)..games).filter(|_| games >= self.min_games).collect())
        };
        let task = |picks: &[(usize, Vec<u32>)]| {
            let mut profiles = Vec::new();
            for ((player, _), games) in picks.iter().zip(lens.records(self.dataset, picks)?) {
                let profile = lens.profile(self.dataset.player(*player)?.name, Record::of(&games));
                // Only an evaluation has a use for the openings.
                profiles.push(Profile { openings: Vec::new(), ..profile });
            }
            progress.advance(picks.len() as u64);
            Ok(profiles)
        };
        let picks: Vec<_> = players.map(pick).collect();
        let profiles = picks.par_chunks(TASK_PLAYERS).map(task).collect::<Result<Vec<_>>>()?;
        let fewest = self.min_games.min(self.latest).max(1);
        Ok(profiles.into_iter().flatten().filter(|profile| profile.games() >= fewest).collect())
    }
}
