//! Which players and games a run was trained on, so that no figure passes them off as held out.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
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
    let place = info.data.display();
    let dataset = Dataset::open(&info.data)
        .with_context(|| format!("the run's own dataset is no longer at {place}"))?;
    ensure!(
        dataset.has_had(&info.fingerprint),
        "the run's own dataset is no longer at {place}: another is there"
    );
    Ok(dataset)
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
        if tested.has_had(&info.fingerprint) {
            return Self { info, tested, training: Training::IsTested };
        }
        let training = match training_dataset(info) {
            Ok(dataset) => Training::Other(Box::new(dataset)),
            Err(error) => {
                tracing::warn!(
                    "{error:#}; so held-out players cannot be told from the rest, and any of these games may have been trained on"
                );
                Training::Gone
            }
        };
        Self { info, tested, training }
    }

    /// The group of each tested player. They count as trained on if their name was, or any of their games under any name.
    pub fn groups(&self) -> Result<Vec<Group>> {
        let players = self.tested.games_per_player().len();
        let Some(training) = self.training() else { return Ok(vec![Group::All; players]) };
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

    /// The seats that a move model must not be tested on. In another dataset, those are both seats of a trained game.
    pub fn seats_trained_on(&self, train: &Train) -> Result<Option<GameMarks<'a>>> {
        let Some(training) = self.training() else { return Ok(None) };
        let mut trained_sides = vec![Sides::default(); training.games() as usize];
        for (player, &games) in training.games_per_player().iter().enumerate() {
            if !self.is_trained(player as u32) {
                continue;
            }
            for ordinal in 0..train.unreserved(games) {
                let seat = training.seat(player, ordinal)?;
                let sides =
                    trained_sides.get_mut(seat.game as usize).context("a seat of the dataset has no game")?;
                sides[seat.side as usize] = true;
                if matches!(self.training, Training::Other(_)) {
                    sides.fill(true);
                }
            }
        }
        GameMarks::new(training, self.tested, |header| trained_sides[header.game as usize]).map(Some)
    }

    fn training(&self) -> Option<&Dataset> {
        match &self.training {
            Training::IsTested => Some(self.tested),
            Training::Other(dataset) => Some(dataset),
            Training::Gone => None,
        }
    }

    fn groups_by_name(&self, training: &Dataset) -> Result<Vec<Group>> {
        let mut trained = HashSet::new();
        for player in training.present_players() {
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
        let is_trained: Vec<_> =
            (0..training.games_per_player().len() as u32).map(|player| self.is_trained(player)).collect();
        let trained_sides =
            |header: &Header| header.players.map(|player| is_trained.get(player as usize) == Some(&true));
        let marks = GameMarks::new(training, self.tested, trained_sides)?;
        collect_from_games(self.tested, |row, found| {
            let players = row.header().players.map(|player| player as usize);
            for side in Side::BOTH {
                let player = players[side as usize];
                if groups.get(player) == Some(&Group::Unseen) && marks.marked_sides_of(row)[side as usize] {
                    found.push(player);
                }
            }
        })
    }

    /// `player` is a row of the run's own dataset.
    fn is_trained(&self, player: u32) -> bool {
        self.info.held_out.binary_search(&player).is_err()
    }
}
