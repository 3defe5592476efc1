//! What the network's part of the pool's vectors shows: a map of the players, and how much of their rating.

use anyhow::Result;
use chessprint_models::probes::{Probe, main_axes};
use serde::{Deserialize, Serialize};

use super::trial::Trial;

/// The root mean square error, in rating points, of predicting a rating from a vector. Three fifths of the players are
/// fitted on, one fifth chooses the penalty or the epoch, and these are the errors on the last fifth.
#[derive(Serialize, Deserialize)]
pub struct Probes {
    /// All those with a rating.
    pub players: usize,
    /// Of always answering the mean.
    pub mean_error: f64,
    /// Of least squares.
    pub linear_error: f64,
    /// Of a two-layer MLP.
    pub mlp_error: f64,
}

/// One player on the map.
#[derive(Serialize, Deserialize)]
pub struct MapPoint {
    /// Their name.
    pub player: String,
    /// Along the first two principal axes.
    pub place: [f32; 2],
    /// Their mean in the games of the evaluation.
    pub rating: Option<f32>,
}

/// Each player's name, vector and rating.
pub struct Pool(Vec<(String, Vec<f32>, Option<f32>)>);

impl Pool {
    pub fn read(trial: &Trial<'_>) -> Result<Self> {
        let mut players = Vec::new();
        for (block, saved) in trial.all_saved()? {
            let references = trial.binder.open(&saved.references)?;
            for (row, &player) in references.rows().zip(&trial.players[block]) {
                let ratings =
                    trial.games(player).into_iter().map(|ordinal| trial.dataset.rating(player, ordinal));
                let known: Vec<u16> = ratings.filter_map(Result::transpose).collect::<Result<_>>()?;
                let mean = known.iter().copied().map(f32::from).sum::<f32>() / known.len() as f32;
                players.push((
                    trial.dataset.player(player)?.name.into(),
                    references.vectors(row..row + 1)[..trial.model.embedding()].into(),
                    Some(mean).filter(|_| !known.is_empty()),
                ));
            }
        }
        Ok(Self(players))
    }

    pub fn probes(&self) -> Result<Option<Probes>> {
        let rated: Vec<_> =
            self.0.iter().filter_map(|(_, vector, rating)| Some((&vector[..], (*rating)?))).collect();
        let Some(probe) = Probe::new(&rated) else { return Ok(None) };
        Ok(Some(Probes {
            players: rated.len(),
            mean_error: probe.mean_error(),
            linear_error: probe.linear_error()?,
            mlp_error: probe.mlp_error()?,
        }))
    }

    pub fn points(self) -> Vec<MapPoint> {
        let places = main_axes(&self.0.iter().map(|(_, vector, _)| &vector[..]).collect::<Vec<_>>());
        self.0
            .into_iter()
            .zip(places)
            .map(|((player, _, rating), place)| MapPoint { player, place, rating })
            .collect()
    }
}
