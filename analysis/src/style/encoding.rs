//! A style network's inputs, for another implementation of it.

use anyhow::{Result, anyhow};
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Span, Windows};
use chessprint_models::StyleModel;
use chessprint_store::{Array, TensorFile};

use crate::names::NameSearch;

/// The inputs for some games.
pub struct EncodedGames {
    /// How many games they are.
    pub games: u32,
    /// A safetensors file.
    pub bytes: Vec<u8>,
}

/// Encodes a player's `latest` games.
pub fn of_player(model: &StyleModel, dataset: &Dataset, name: &str, latest: u32) -> Result<EncodedGames> {
    let player = find_player(dataset, name)?;
    let games = dataset.games_per_player()[player];
    let mut windows = Windows::default();
    for ordinal in games.saturating_sub(latest)..games {
        let (game, side) = dataset.game(player, ordinal)?;
        windows.push(&game.as_game(), side, Span::default())?;
    }

    let mut clock_details = Vec::new();
    for turns in windows.iter() {
        let detail = if model.reads_clocks() { ClockDetail::of(turns) } else { ClockDetail::Absent };
        clock_details.push(f32::from(detail as u8));
    }
    let arrays = model.inputs(&windows)?.into_iter().chain([("clocks", Array::vector(clock_details))]);
    let arrays = arrays.map(|(name, array)| (name.into(), array)).collect();
    let bytes = TensorFile { info: model.config().clone(), arrays }.encode()?;
    Ok(EncodedGames { games: games.min(latest), bytes })
}

fn find_player(dataset: &Dataset, name: &str) -> Result<usize> {
    let mut search = NameSearch::new(name)?;
    for player in 0..dataset.games_per_player().len() {
        search.consider(dataset.player(player)?.name, || player);
        if search.is_done() {
            break;
        }
    }
    search.finish().map_err(|suggestions| {
        let advice = suggestions.question().unwrap_or("`players` lists who is".into());
        anyhow!("{name:?} is not in {}: {advice}", dataset.folder())
    })
}
