//! Which players and games a run was trained on, so that no figure passes them off as new.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use chessprint_config::Train;
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_store::RunInfo;

use crate::evaluation::Group;

/// The dataset that a run was trained on.
pub fn own_dataset(info: &RunInfo, open: fn(&Path) -> Result<Dataset>) -> Result<Dataset> {
    let found = open(&info.data).ok().filter(|dataset| dataset.fingerprint() == info.fingerprint);
    found.with_context(|| format!("the run's own dataset is no longer at {}", info.data.display()))
}

/// Whether each player was trained on. In another dataset that goes by their names.
pub fn groups(info: &RunInfo, dataset: &Dataset) -> Result<Vec<Group>> {
    let (players, group) =
        (0..dataset.counts().len(), |is_seen| if is_seen { Group::Seen } else { Group::Unseen });
    if dataset.fingerprint() == info.fingerprint {
        return Ok(players.map(|player| group(is_trained(info, player))).collect());
    }
    let warn =
        |error: &anyhow::Error| tracing::warn!("{error}, so held-out players cannot be told from the rest");
    let Ok(own) = own_dataset(info, Dataset::open_players).inspect_err(warn) else {
        return Ok(vec![Group::All; players.len()]);
    };
    let id = |dataset: &Dataset, player| dataset.player(player).map(|player| PlayerId::new(player.name));
    let trained =
        (0..own.counts().len()).filter(|&player| is_trained(info, player)).map(|player| id(&own, player));
    let trained = trained.collect::<Result<HashSet<_>>>()?;
    let groups = players.map(|player| Ok(group(trained.contains(&id(dataset, player)?))));
    let groups = groups.collect::<Result<Vec<_>>>()?;
    if groups.contains(&Group::Seen) {
        return Ok(groups);
    }
    tracing::warn!(
        "no name here was trained on: these players are new, unless pseudonyms hide that they are not"
    );
    Ok(vec![Group::All; groups.len()])
}

/// The keys of the games that a move model was trained on, if `dataset` is not its own and so may hold them anywhere.
/// If its own is gone there is no telling, and [`groups`] warns.
pub fn games_trained_on(info: &RunInfo, dataset: &Dataset, train: &Train) -> Result<HashSet<u64>> {
    let mut keys = HashSet::new();
    if dataset.fingerprint() != info.fingerprint
        && let Ok(own) = own_dataset(info, Dataset::open)
    {
        for (player, &games) in
            own.counts().iter().enumerate().filter(|&(player, _)| is_trained(info, player))
        {
            for ordinal in 0..train.unreserved(games) {
                keys.insert(own.stamp(own.seat(player, ordinal)?.game)?.0);
            }
        }
    }
    Ok(keys)
}

fn is_trained(info: &RunInfo, player: usize) -> bool {
    info.held_out.binary_search(&(player as u32)).is_err()
}
