//! A style network's inputs, for another implementation of it.

use anyhow::{Result, bail};
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, PlayerId, Span, Windows};
use chessprint_models::StyleModel;
use chessprint_store::{Array, TensorFile};

use crate::names::Suggestions;

/// A player's latest games as a safetensors file, and how many they are.
pub fn of_player(model: &StyleModel, dataset: &Dataset, name: &str, latest: u32) -> Result<(u32, Vec<u8>)> {
    let (player, mut windows) = (find(dataset, name)?, Windows::default());
    let games = dataset.counts()[player];
    for ordinal in games.saturating_sub(latest)..games {
        let (game, side) = dataset.game(player, ordinal)?;
        windows.push(&game, side, Span::default())?;
    }
    let detail = |turns| if model.reads_clocks() { ClockDetail::of(turns) } else { ClockDetail::Absent };
    let clocks = Array::vector(windows.iter().map(|turns| f32::from(detail(turns) as u8)).collect());
    let arrays = model.inputs(&windows)?.into_iter().chain([("clocks", clocks)]);
    let arrays = arrays.map(|(name, array)| (name.into(), array)).collect();
    Ok((games.min(latest), TensorFile { info: model.config().clone(), arrays }.encode()?))
}

fn find(dataset: &Dataset, name: &str) -> Result<usize> {
    let (id, mut near) = (PlayerId::new(name), Suggestions::to(name));
    for player in 0..dataset.counts().len() {
        let other = dataset.player(player)?.name;
        if PlayerId::new(other) == id {
            return Ok(player);
        }
        near.consider(other);
    }
    bail!(
        "{name:?} is not in {}: {}",
        dataset.folder(),
        near.question().unwrap_or("`players` lists who is".into())
    )
}
