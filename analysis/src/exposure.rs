//! Which players and games a run was trained on, so that no figure passes them off as held out.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use chessprint_config::Train;
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_store::RunInfo;

use crate::report::Group;

/// The dataset that a run was trained on.
pub fn training_dataset(info: &RunInfo, open: fn(&Path) -> Result<Dataset>) -> Result<Dataset> {
    let found = open(&info.data).ok().filter(|dataset| dataset.fingerprint() == info.fingerprint);
    found.with_context(|| format!("the run's own dataset is no longer at {}", info.data.display()))
}

/// For each player of `dataset`, whether they were trained on. In another dataset than the run's that goes by name.
pub fn groups(info: &RunInfo, dataset: &Dataset) -> Result<Vec<Group>> {
    let players = dataset.games_per_player().len();
    if dataset.fingerprint() == info.fingerprint {
        return Ok((0..players).map(|player| group(is_trained(info, player))).collect());
    }
    let trained = match training_dataset(info, Dataset::open_players) {
        Ok(training) => trained_names(info, &training)?,
        Err(error) => {
            tracing::warn!("{error}, so held-out players cannot be told from the rest");
            return Ok(vec![Group::All; players]);
        }
    };

    let mut groups = Vec::new();
    for player in 0..players {
        groups.push(group(trained.contains(&PlayerId::new(dataset.player(player)?.name))));
    }
    if !groups.contains(&Group::Seen) {
        tracing::warn!(
            "no name here was trained on: these players are new, unless pseudonyms hide that they are not"
        );
        groups.fill(Group::All);
    }
    Ok(groups)
}

/// The keys of the games that a move model was trained on, if `dataset` is not its own and so may hold them anywhere.
/// If its own is gone there is no telling, and [`groups`] warns.
pub fn games_trained_on(info: &RunInfo, dataset: &Dataset, train: &Train) -> Result<HashSet<u64>> {
    let mut keys = HashSet::new();
    if dataset.fingerprint() == info.fingerprint {
        return Ok(keys);
    }
    let Ok(training) = training_dataset(info, Dataset::open) else { return Ok(keys) };
    for (player, &games) in training.games_per_player().iter().enumerate() {
        if !is_trained(info, player) {
            continue;
        }
        for ordinal in 0..train.unreserved(games) {
            let (key, _) = training.key_and_start(training.seat(player, ordinal)?.game)?;
            keys.insert(key);
        }
    }
    Ok(keys)
}

fn trained_names(info: &RunInfo, training: &Dataset) -> Result<HashSet<Option<PlayerId>>> {
    let mut names = HashSet::new();
    for player in 0..training.games_per_player().len() {
        if is_trained(info, player) {
            names.insert(PlayerId::new(training.player(player)?.name));
        }
    }
    Ok(names)
}

/// `player` is a row of the run's own dataset.
fn is_trained(info: &RunInfo, player: usize) -> bool {
    info.held_out.binary_search(&(player as u32)).is_err()
}

fn group(is_trained: bool) -> Group {
    if is_trained { Group::Seen } else { Group::Unseen }
}
