//! Each position of some games from the start on, back to back.

use chessprint_config::MovesNetwork;
use chessprint_games::{Header, Side, Turn, Windows};
use rayon::prelude::*;
use serde::Deserialize;
use shakmaty::Chess;

use super::{HostArray, NO_CLASS, dense_planes, game_rows, legal_masks, played_moves};
use crate::{
    moves::planes,
    outcome::features::{DENSE_FEATURES, GameEncoder},
};

/// The network whose planes are one position and nothing else.
const PLAIN_PLANES: MovesNetwork = MovesNetwork::Thesis;
/// In place of a player whom the dataset has not selected.
const NO_PLAYER: i64 = -1;

/// What can be asked of them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/python.md explains each")]
pub enum Field {
    Planes,
    Features,
    Legal,
    Moves,
    Lengths,
    Ratings,
    Games,
    Players,
    Targets,
}

/// Some games.
pub struct Examples<'a> {
    /// Of plies, with their headers.
    pub windows: &'a Windows,
    /// Whether the network is told of clocks.
    pub reads_clocks: bool,
}

impl Examples<'_> {
    /// One field of them all.
    pub fn array(&self, field: Field) -> HostArray {
        let turns = self.windows.turns();
        let headers = self.windows.headers();
        match field {
            Field::Planes => {
                // Only tactical planes would look at the position and its moves.
                let unused = Chess::default();
                let encode = |turn: &Turn| planes::encode(PLAIN_PLANES, &[*turn], turn, &unused, &[]);
                let encoded: Vec<_> = turns.par_iter().flat_map_iter(encode).collect();
                dense_planes(&encoded, planes::plane_count(PLAIN_PLANES))
            }
            Field::Features => {
                let games: Vec<_> = self.windows.iter().zip(headers).collect();
                let values =
                    games.into_par_iter().flat_map_iter(|(plies, header)| self.features(plies, header));
                HostArray::floats(values.collect(), &[2, DENSE_FEATURES])
            }
            Field::Legal => legal_masks(turns),
            Field::Moves => played_moves(turns),
            Field::Lengths => HostArray::integers(self.windows.lengths().iter().copied(), &[]),
            Field::Ratings => HostArray::integers(headers.iter().flat_map(|header| header.ratings), &[2]),
            Field::Games => game_rows(headers),
            Field::Players => {
                let rows = headers.iter().flat_map(|header| header.players);
                HostArray::integers(
                    rows.map(|row| if row == Header::NONE { NO_PLAYER } else { row.into() }),
                    &[2],
                )
            }
            Field::Targets => {
                let classes = headers.iter().map(|header| header.class_for(Side::White));
                HostArray::integers(classes.map(|class| class.map_or(NO_CLASS, i64::from)), &[])
            }
        }
    }

    /// (plies, 2, [`DENSE_FEATURES`]): the mover's perspective, and then the opponent's.
    fn features(&self, plies: &[Turn], header: &Header) -> Vec<f32> {
        let encoder = GameEncoder::new(plies);
        let mut values = Vec::new();
        for (ply, turn) in plies.iter().enumerate() {
            for perspective in encoder.perspectives(ply, header.ratings_for(turn.side()), self.reads_clocks) {
                values.extend_from_slice(perspective.dense.as_slice());
            }
        }
        values
    }
}
