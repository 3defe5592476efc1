//! The frozen vectors that a move model is trained with.

use anyhow::Result;
use chessprint_config::Train;
use chessprint_dataset::Dataset;
use chessprint_models::{StyleModel, moves::PlayerVectors};
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rand::seq::index;
use rayon::prelude::*;

use super::cast::network_part;
use crate::profile::{Lens, Record};

/// Of a player's games, enough that each vector has about the thesis's 100.
const GAMES: usize = 133;

/// Each player's vectors, from games that are not reserved.
#[tracing::instrument(name = "prepare", level = "debug", skip_all)]
pub fn player_vectors(model: &StyleModel, dataset: &Dataset, train: &Train) -> Result<PlayerVectors> {
    let (lens, width) = (Lens::skipping(model, 0), model.embedding());
    let progress = Progress::new("prepare", Unit::Items("players"), 0, dataset.counts().len() as u64);
    let of_player = |(player, &games): (usize, &u32)| {
        let games = train.unreserved(games) as usize;
        let chosen = index::sample(
            &mut Seed(train.split_seed).of("vectors").at(player as u64).rng(),
            games,
            games.min(GAMES),
        );
        let ordinals: Vec<_> = chosen.into_iter().map(|ordinal| ordinal as u32).collect();
        let folds =
            ordinals.iter().map(|&ordinal| Ok(dataset.seat(player, ordinal)?.game % PlayerVectors::FOLDS));
        let folds = folds.collect::<Result<Vec<_>>>()?;
        let records = lens.records(dataset, &[(player, ordinals)])?.swap_remove(0);
        let without = |fold| {
            let others =
                records.iter().zip(&folds).filter(|&(_, &own)| own != fold).map(|(record, _)| record);
            network_part(&lens.profile("", Record::of(others)), width)
        };
        progress.advance(1)?;
        Ok((0..PlayerVectors::FOLDS).flat_map(without).collect())
    };
    let players = dataset.counts().par_iter().enumerate().map(of_player).collect::<Result<Vec<Vec<_>>>>()?;
    Ok(PlayerVectors { values: players.concat(), width })
}
