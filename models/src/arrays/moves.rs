//! Positions in which a move is to be predicted.

use bytemuck::Zeroable;
use chessprint_config::MoveConfig;
use chessprint_games::{Header, Turn, policy};
use rayon::prelude::*;
use serde::Deserialize;
use shakmaty::{Chess, MoveList, Position};

use super::{HostArray, NO_CLASS, POSITIONS_PER_TASK, dense_planes, game_rows, legal_masks, played_moves};
use crate::moves::{
    MoveInput,
    features::{self, CONTEXT_CROSSES, MOVE_CROSSES},
    planes,
};

/// What can be asked of them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/python.md explains each")]
pub enum Field {
    Planes,
    Features,
    MoveFeatures,
    Legal,
    Ratings,
    Games,
    Players,
    Outcomes,
    Targets,
}

/// Some positions.
pub struct Examples<'a> {
    /// What may be known in each.
    pub inputs: &'a [MoveInput<'a>],
    /// Of each one's game, if the fields that come from a dataset are asked for.
    pub headers: &'a [Header],
    /// For each, its mover's row in the dataset.
    pub players: &'a [u32],
    /// Of the network that is to read them.
    pub config: &'a MoveConfig,
}

impl Examples<'_> {
    /// One field of them all.
    pub fn array(&self, field: Field) -> HostArray {
        let turns: Vec<_> = self.inputs.iter().map(last_turn).collect();
        let network = self.config.moves.network;
        match field {
            Field::Planes => {
                let encoded = self.concat(|input, position, legal_moves| {
                    planes::encode(network, input.plies, &last_turn(input), position, legal_moves)
                });
                dense_planes(&encoded, planes::plane_count(network))
            }
            Field::Features => {
                let rows = self.inputs.iter().zip(&turns).flat_map(|(input, turn)| {
                    features::context_rows(input.plies, turn, input.ratings, self.config.clocks)
                });
                HostArray::integers(rows, &[CONTEXT_CROSSES])
            }
            Field::MoveFeatures => {
                let rows = self.concat(|input, position, legal_moves| {
                    features::move_rows(&last_turn(input), position, legal_moves)
                });
                HostArray::integers(rows, &[MOVE_CROSSES])
            }
            Field::Legal => legal_masks(&turns),
            Field::Ratings => HostArray::integers(self.inputs.iter().flat_map(|input| input.ratings), &[2]),
            Field::Games => game_rows(self.headers),
            Field::Players => HostArray::integers(self.players.iter().copied(), &[]),
            Field::Outcomes => {
                let classes =
                    self.headers.iter().zip(&turns).map(|(header, turn)| header.class_for(turn.side()));
                HostArray::integers(classes.map(|class| class.map_or(NO_CLASS, i64::from)), &[])
            }
            Field::Targets => played_moves(&turns),
        }
    }

    /// (positions, embedding): each mover's vector, or zeros. `None` if the network takes none.
    pub fn player_vectors(&self) -> Option<HostArray> {
        let width = self.config.embedding;
        let mut values = Vec::new();
        for (row, input) in self.inputs.iter().enumerate() {
            values.extend(input.vector.unwrap_or_default());
            values.resize((row + 1) * width, 0.0);
        }
        (width > 0).then(|| HostArray::floats(values, &[width]))
    }

    /// What `encode` makes of each position, back to back. Its legal moves are in the order of a flat policy.
    fn concat<T: Send>(&self, encode: impl Fn(&MoveInput<'_>, &Chess, &MoveList) -> Vec<T> + Sync) -> Vec<T> {
        let encoded = self.inputs.par_iter().with_min_len(POSITIONS_PER_TASK).flat_map_iter(|input| {
            let position = last_turn(input).to_chess();
            let mut legal_moves = position.as_ref().map(Position::legal_moves).unwrap_or_default();
            legal_moves.sort_unstable_by_key(|&legal| policy::index(legal));
            encode(input, &position.unwrap_or_default(), &legal_moves)
        });
        encoded.collect()
    }
}

/// A player who made no move in a game gives no plies, and so an empty board with no legal move.
fn last_turn(input: &MoveInput<'_>) -> Turn {
    input.plies.last().copied().unwrap_or_else(Turn::zeroed)
}
