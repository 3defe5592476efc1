//! Adding a dataset's games to a gallery, with the result that enrolling all the games together would have had.

use anyhow::{Context, Result};
use chessprint_config::misuse;
use chessprint_dataset::Forgotten;
use chessprint_games::PlayerId;
use chessprint_telemetry::{Progress, Unit};
use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    Enrolment, Gallery,
    blocks::{BLOCK_PLAYERS, Blocks, Member, SumsFile, TASK_PLAYERS},
    enrolment::GalleryFiles,
    history::{Addition, History},
    manifest::Manifest,
};

/// What a merge did, in players.
#[derive(Default)]
pub struct MergeCounts {
    /// Those who had no vector, and now have one.
    pub new: usize,
    /// Those in both the dataset and the gallery...
    pub known: usize,
    /// ...and those of them who had games that it lacked.
    pub updated: usize,
    /// Everyone who is in the gallery now.
    pub in_gallery: usize,
}

/// A merge that is under way.
struct Merge<'a> {
    enrolment: &'a Enrolment<'a>,
    blocks: &'a Blocks<'a>,
    /// The rows of the dataset's players who have not yet been met in a block.
    unmet: HashMap<Option<PlayerId>, usize>,
    counts: MergeCounts,
    progress: Progress,
}

impl Gallery {
    /// Fails unless it has every player's sums.
    pub fn check_mergeable(&self) -> Result<()> {
        let blocks = Blocks::list(&self.store)?;
        if self.manifest.rules.is_none() || !self.manifest.files.iter().all(|block| blocks.has_sums(block)) {
            misuse!(
                "{} lacks the sums that merging needs, as galleries of format version 1 do, so it must be enrolled once \
                 more: give `enroll --replace` all its games and its --model",
                self.folder()
            );
        }
        Ok(())
    }
}

impl Enrolment<'_> {
    /// Adds the dataset's games to `gallery`, which is in the folder. Until that is published, it stays as it was.
    #[tracing::instrument(name = "merge", level = "debug", skip_all)]
    pub fn merge(&self, gallery: &Gallery) -> Result<MergeCounts> {
        gallery.check_mergeable()?;
        let store = self.store();
        let forgotten = Forgotten::read(&store.folder)?;
        let mut unmet = HashMap::default();
        for player in self.dataset.present_players() {
            unmet.insert(PlayerId::new(self.dataset.player(player)?.name), player);
        }
        let progress = Progress::new("merge", Unit::Items("players"), 0, unmet.len() as u64);
        let blocks = Blocks::list(&store)?;
        let mut merge =
            Merge { enrolment: self, blocks: &blocks, unmet, counts: MergeCounts::default(), progress };

        let mut files = GalleryFiles::of(&gallery.manifest);
        for block in files.original.iter_mut().chain(&mut files.added) {
            if let Some(updated) = merge.update(block)? {
                *block = updated;
            }
        }
        files.added.extend(merge.add_unmet(&forgotten)?);

        let counts = MergeCounts { in_gallery: gallery.players() + merge.counts.new, ..merge.counts };
        self.lock.check()?;
        if files.all() == gallery.manifest.files {
            gallery.manifest.remove_other_files(&store.folder)?;
        } else {
            Manifest { has_merged: true, ..files.in_place_of(&gallery.manifest, counts.in_gallery) }
                .publish(&store, self.file)?;
        }
        Ok(counts)
    }
}

impl Merge<'_> {
    /// The block that takes this one's place. `None` if none of its players has a new game.
    fn update(&mut self, block: &str) -> Result<Option<String>> {
        let store = self.enrolment.store();
        let sums = self.blocks.sums(block)?.with_context(|| format!("{block} has lost its sums"))?;
        // Each is a row of the sums, and the same player's row in the dataset.
        let mut met = Vec::new();
        for (row, name) in sums.names.iter().flatten().enumerate() {
            met.extend(self.unmet.remove(&PlayerId::new(name)).map(|player| (row, player)));
        }
        if met.is_empty() {
            return Ok(None);
        }
        let tasks = met.par_chunks(TASK_PLAYERS).map(|met| self.updated_members(&sums, met));
        let tasks =
            tasks.collect::<Result<Vec<_>>>().with_context(|| format!("cannot merge into {block}"))?;
        let mut updated: HashMap<usize, Member> = tasks.into_iter().flatten().collect();

        let profiles = store.open(block)?;
        let profile_rows: HashMap<&str, usize> = profiles.names.iter().flatten().zip(0..).collect();
        self.counts.known +=
            met.iter().filter(|&&(row, _)| profile_rows.contains_key(sums.names.value(row))).count();
        if updated.is_empty() {
            return Ok(None);
        }
        let mut members = Vec::new();
        for (row, name) in sums.names.iter().flatten().enumerate() {
            let profile_row = profile_rows.get(name);
            let Some(member) = updated.remove(&row) else {
                let profile = profile_row.map(|&row| profiles.profile(row));
                members.push(Member {
                    name: name.into(),
                    history: sums.histories.value(row).into(),
                    profile,
                });
                continue;
            };
            match profile_row {
                Some(_) => self.counts.updated += 1,
                None => self.counts.new += usize::from(member.profile.is_some()),
            }
            members.push(member);
        }
        self.blocks.write(None, members).map(Some)
    }

    /// Those of some players who gain a game, each after their row in the sums.
    fn updated_members(&self, sums: &SumsFile, met: &[(usize, usize)]) -> Result<Vec<(usize, Member)>> {
        let Enrolment { dataset, file, .. } = self.enrolment;
        let embedder = self.enrolment.embedder();
        let mut histories = Vec::new();
        for &(row, _) in met {
            let history = History::decode(sums.histories.value(row), file.model.summed_width());
            histories.push(history.context("its sums do not fit the model")?);
        }
        let mut additions: Vec<_> = met
            .iter()
            .zip(&mut histories)
            .map(|(&(_, player), history)| Addition { player, history })
            .collect();
        let gains = History::add_games(&mut additions, dataset, embedder)?;

        let mut members = Vec::new();
        for ((&(row, _), history), gain) in met.iter().zip(&histories).zip(gains) {
            if gain > 0 {
                let name = sums.names.value(row);
                members.push((
                    row,
                    Member {
                        name: name.into(),
                        history: history.encode()?,
                        profile: history.profile(name, embedder),
                    },
                ));
            }
        }
        self.progress.advance(met.len() as u64)?;
        Ok(members)
    }

    /// Blocks for the players whom the gallery has never had.
    fn add_unmet(&mut self, forgotten: &Forgotten) -> Result<Vec<String>> {
        let mut players: Vec<_> = self.unmet.values().copied().collect();
        players.sort_unstable();
        let mut blocks = Vec::new();
        for players in players.chunks(BLOCK_PLAYERS) {
            let members = self.enrolment.members(players, forgotten, &self.progress)?;
            self.counts.new += members.iter().filter(|member| member.profile.is_some()).count();
            if !members.is_empty() {
                blocks.push(self.blocks.write(None, members)?);
            }
        }
        Ok(blocks)
    }
}
