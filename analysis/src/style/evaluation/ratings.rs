//! What the network's part of the pool's vectors shows: a map of the players, and how much of their rating.

use anyhow::Result;
use chessprint_models::probes::{Probe, main_axes};

use super::experiment::Experiment;
use crate::report::style::{MapPoint, ProbeRow};

/// An experiment's players, with their reference vectors and ratings.
pub struct RatedPlayers {
    players: Vec<RatedPlayer>,
}

struct RatedPlayer {
    name: String,
    /// The network's part.
    vector: Vec<f32>,
    rating: Option<f32>,
}

impl RatedPlayers {
    pub fn read(experiment: &Experiment<'_>) -> Result<Self> {
        let mut players = Vec::new();
        for block in experiment.saved_blocks()? {
            let references = experiment.store.open(&block.references)?;
            for (row, &player) in references.rows().zip(&experiment.players[block.subjects]) {
                players.push(RatedPlayer {
                    rating: mean_rating(experiment, player)?,
                    name: experiment.dataset.player(player)?.name.into(),
                    vector: references.vector(row)[..experiment.measured.network_width()].into(),
                });
            }
        }
        Ok(Self { players })
    }

    /// `None` if too few players have ratings.
    pub fn probe_row(&self) -> Result<Option<ProbeRow>> {
        let examples: Vec<_> =
            self.players.iter().filter_map(|player| Some((&player.vector[..], player.rating?))).collect();
        let Some(probe) = Probe::new(&examples) else { return Ok(None) };
        Ok(Some(ProbeRow {
            players: examples.len(),
            mean_error: probe.mean_error(),
            linear_error: probe.linear_error()?,
            mlp_error: probe.mlp_error()?,
        }))
    }

    pub fn into_map(self) -> Vec<MapPoint> {
        let vectors: Vec<_> = self.players.iter().map(|player| &player.vector[..]).collect();
        let projected = main_axes(&vectors);
        let mut points = Vec::new();
        for (player, coordinates) in self.players.into_iter().zip(projected) {
            points.push(MapPoint { player: player.name, coordinates, rating: player.rating });
        }
        points
    }
}

/// Over those of the player's games in the experiment that give one.
fn mean_rating(experiment: &Experiment<'_>, player: usize) -> Result<Option<f32>> {
    let mut ratings = Vec::new();
    for ordinal in experiment.games(player) {
        if let Some(rating) = experiment.dataset.rating(player, ordinal)? {
            ratings.push(f32::from(rating));
        }
    }
    if ratings.is_empty() {
        return Ok(None);
    }
    Ok(Some(ratings.iter().sum::<f32>() / ratings.len() as f32))
}
