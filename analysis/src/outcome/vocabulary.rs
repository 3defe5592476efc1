//! The names and ratings in the games that an outcome model is trained on.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use chessprint_dataset::{Dataset, GameRow};
use chessprint_models::outcome::{SeenPlayers, Vocabulary};
use rayon::prelude::*;

/// `training` are rows of the dataset's games.
pub fn vocabulary(dataset: &Dataset, training: &[u32]) -> Result<Vocabulary> {
    let mut is_trained_on = vec![false; dataset.games() as usize];
    for &game in training {
        is_trained_on[game as usize] = true;
    }
    let players = dataset.games_per_player().len();
    let seen = Mutex::new(SeenPlayers::among(players));
    (0..dataset.game_files()).into_par_iter().try_for_each(|index| -> Result<()> {
        let file = dataset.game_file(index)?;
        let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
        for header in file.rows().map(GameRow::header).filter(|header| is_trained_on[header.game as usize]) {
            seen.add(&header);
        }
        Ok(())
    })?;
    let mut names = Vec::new();
    for player in 0..players {
        names.push(dataset.player(player)?.name);
    }
    Ok(Vocabulary::new(&names, &seen.into_inner().unwrap_or_else(PoisonError::into_inner)))
}
