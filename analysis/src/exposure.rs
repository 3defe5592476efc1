//! Which players and games a run was trained on, so that no figure passes them off as held out.

use std::collections::HashSet;

use anyhow::{Context, Result};
use chessprint_config::Train;
use chessprint_dataset::Dataset;
use chessprint_games::{Header, PlayerId, Side};
use chessprint_store::RunInfo;

pub use crate::game_marks::GameMarks;
use crate::{
    game_marks::{Sides, collect_from_games},
    report::Group,
};

/// The dataset that a run was trained on.
pub fn training_dataset(info: &RunInfo) -> Result<Dataset> {
    let found = Dataset::open(&info.data).ok().filter(|dataset| dataset.fingerprint() == info.fingerprint);
    found.with_context(|| format!("the run's own dataset is no longer at {}", info.data.display()))
}

/// What a run that holds out players has seen of a dataset.
pub struct Exposure<'a> {
    info: &'a RunInfo,
    tested: &'a Dataset,
    training: Training,
}

/// The run's own dataset.
enum Training {
    IsTested,
    Other(Box<Dataset>),
    Gone,
}

impl<'a> Exposure<'a> {
    /// Warns if `tested` is not the run's own dataset, and that is gone.
    pub fn new(info: &'a RunInfo, tested: &'a Dataset) -> Self {
        if tested.fingerprint() == info.fingerprint {
            return Self { info, tested, training: Training::IsTested };
        }
        let training = match training_dataset(info) {
            Ok(dataset) => Training::Other(Box::new(dataset)),
            Err(error) => {
                tracing::warn!(
                    "{error}, so held-out players cannot be told from the rest, and any of these games may have been trained on"
                );
                Training::Gone
            }
        };
        Self { info, tested, training }
    }

    /// The group of each tested player. They count as trained on if their name was, or any of their games under any name.
    pub fn groups(&self) -> Result<Vec<Group>> {
        let players = self.tested.games_per_player().len();
        let training = match &self.training {
            Training::IsTested => self.tested,
            Training::Other(dataset) => dataset,
            Training::Gone => return Ok(vec![Group::All; players]),
        };
        let mut groups = self.groups_by_name(training)?;
        if groups.contains(&Group::Unseen) {
            for player in self.players_with_trained_games(training, &groups)? {
                groups[player] = Group::Seen;
            }
        }
        if matches!(self.training, Training::Other(_)) && !groups.contains(&Group::Seen) {
            tracing::warn!(
                "no name or game here was trained on: these players are new, unless pseudonyms hide that they are not"
            );
            groups.fill(Group::All);
        }
        Ok(groups)
    }

    /// The games that a move model was trained on, if another dataset than its own is tested, and so may hold them anywhere.
    pub fn games_trained_on(&self, train: &Train) -> Result<Option<GameMarks<'a>>> {
        let Training::Other(training) = &self.training else { return Ok(None) };
        let mut is_trained_on = vec![false; training.games() as usize];
        for (player, &games) in training.games_per_player().iter().enumerate() {
            if !self.is_trained(player as u32) {
                continue;
            }
            for ordinal in 0..train.unreserved(games) {
                let game = training.seat(player, ordinal)?.game;
                *is_trained_on.get_mut(game as usize).context("a seat of the dataset has no game")? = true;
            }
        }
        GameMarks::new(training, self.tested, |game| Ok([is_trained_on[game as usize]; 2])).map(Some)
    }

    fn groups_by_name(&self, training: &Dataset) -> Result<Vec<Group>> {
        let mut trained = HashSet::new();
        for player in 0..training.games_per_player().len() {
            if self.is_trained(player as u32) {
                trained.insert(PlayerId::new(training.player(player)?.name));
            }
        }
        let mut groups = Vec::new();
        for player in 0..self.tested.games_per_player().len() {
            let is_trained = trained.contains(&PlayerId::new(self.tested.player(player)?.name));
            groups.push(if is_trained { Group::Seen } else { Group::Unseen });
        }
        Ok(groups)
    }

    /// Those whom `groups` calls held out, and who sat in a seat that a trained player had. A player may come many times.
    fn players_with_trained_games(&self, training: &Dataset, groups: &[Group]) -> Result<Vec<usize>> {
        let trained_sides = |game| -> Result<Sides> {
            Ok(training.header(game)?.players.map(|player| player != Header::NONE && self.is_trained(player)))
        };
        let marks = GameMarks::new(training, self.tested, trained_sides)?;
        collect_from_games(self.tested, |game, found| {
            let players = self.tested.header(game)?.players.map(|player| player as usize);
            for side in Side::BOTH {
                let player = players[side as usize];
                if groups.get(player) == Some(&Group::Unseen) && marks.marked_sides(game)?[side as usize] {
                    found.push(player);
                }
            }
            Ok(())
        })
    }

    /// `player` is a row of the run's own dataset.
    fn is_trained(&self, player: u32) -> bool {
        self.info.held_out.binary_search(&player).is_err()
    }
}
