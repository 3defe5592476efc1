//! From positions to what is uploaded for one pass.

use anyhow::Result;
use chessprint_config::{MoveConfig, MovesNetwork};
use chessprint_games::{PackedMove, Turn, planes::Plane, policy};
use chessprint_nn::{Backend, InputRows, Lookup, LookupTerms, SQUARES, Segments};
use rayon::prelude::*;
use shakmaty::{Move, MoveList, Position};

use super::features::{self, GLANCE, OCCASION, RATINGS};
use crate::tower::{Boards, stage_planes};

/// A player's unit vector is given at this length, so that its numbers are not lost among the other inputs.
const VECTOR_LENGTH: f32 = 4.0;

/// All that a prediction may know.
#[derive(Clone, Copy)]
pub struct MoveInput<'a> {
    /// Both sides' plies, ending with the one to predict, whose `played` is not looked at.
    pub plies: &'a [Turn],
    /// The mover's and the opponent's; 0 where unknown.
    pub ratings: [u16; 2],
    /// The network's part of the mover's vector, at unit length.
    pub vector: Option<&'a [f32]>,
}

/// Some positions on the device.
pub struct Inputs {
    pub boards: Boards,
    /// Each board's squares.
    pub by_board: Segments,
    /// The ratings, and then the player's vector.
    pub player: InputRows,
    pub occasion: Lookup,
    /// Each position's legal moves, as the mover sees them.
    pub legal: Vec<MoveList>,
    pub options: Segments,
    /// Finds each legal move among the outputs of the network's own policy.
    pub places: Lookup,
    /// Finds its two squares.
    pub ends: Lookup,
    pub glances: Lookup,
}

/// One position on the host.
struct Encoded {
    legal: MoveList,
    planes: Vec<Plane>,
    occasion: [u32; OCCASION],
    glances: Vec<u32>,
}

/// How many numbers describe a player.
pub fn player_width(model: &MoveConfig) -> usize {
    RATINGS + model.embedding
}

fn encode(MoveInput { plies, ratings, .. }: &MoveInput<'_>, model: &MoveConfig, glances: bool) -> Encoded {
    let turn = plies.last().copied().unwrap_or_else(bytemuck::Zeroable::zeroed);
    // Bytes that are no position have no moves, and so no loss.
    let position = turn.to_chess();
    let (legal, position) =
        (position.as_ref().map(Position::legal_moves).unwrap_or_default(), position.unwrap_or_default());
    Encoded {
        planes: features::planes(model.moves.network, plies, &turn, &position, &legal),
        occasion: features::occasion(plies, &turn, *ratings, model.clocks),
        glances: if glances { features::glances(&turn, &position, &legal) } else { Vec::new() },
        legal,
    }
}

impl Inputs {
    /// With `glances`, also the facts about each legal move.
    pub fn new(
        shards: &[Vec<MoveInput<'_>>],
        model: &MoveConfig,
        is_training: bool,
        glances: bool,
        backend: Backend,
    ) -> Result<Self> {
        let (sights, settings) = (shards.concat(), &model.moves);
        let encoded: Vec<_> =
            sights.par_iter().with_min_len(64).map(|sight| encode(sight, model, glances)).collect();
        let (count, width) = (features::plane_count(settings.network), player_width(model));
        let planes = encoded.iter().flat_map(|one| &one.planes).copied();
        let planes = stage_planes(planes, count, count.next_multiple_of(8), backend)?;
        let player = sights.iter().flat_map(|sight| {
            let vector = sight.vector.into_iter().flatten().map(|value| VECTOR_LENGTH * value);
            features::ratings(sight.ratings)
                .into_iter()
                .chain(vector)
                .chain(std::iter::repeat(0.0))
                .take(width)
        });
        let moves = || {
            encoded
                .iter()
                .enumerate()
                .flat_map(|(board, one)| one.legal.iter().map(move |&played| (board, played)))
        };
        let square = |board: usize, square| 64 * board + usize::from(square);
        let place = |(board, played): (usize, Move)| match settings.network {
            MovesNetwork::Thesis => board * policy::MOVES + policy::index(played),
            MovesNetwork::Compact | MovesNetwork::Lc0 => {
                square(board, policy::origin(played)) * policy::PLANES + policy::plane(played)
            }
        };
        let ends = moves().flat_map(|(board, played)| {
            [2 * square(board, policy::origin(played)), 2 * square(board, played.to()) + 1]
        });
        let lookup =
            |indices, per_row, width| LookupTerms::new(indices, per_row, width).stage(is_training, backend);
        // A base keeps the statistics that it was trained with.
        let own_statistics = is_training && settings.network != MovesNetwork::Lc0;
        Ok(Self {
            boards: Boards::new(
                planes,
                shards.iter().map(|shard| shard.len() as u32).collect(),
                own_statistics,
                backend,
            )?,
            by_board: Segments::new(vec![SQUARES as u32; sights.len()], backend)?,
            player: InputRows::new(player.collect(), width, backend)?,
            occasion: lookup(
                encoded.iter().flat_map(|one| one.occasion).collect(),
                OCCASION,
                settings.context,
            )?,
            options: Segments::new(encoded.iter().map(|one| one.legal.len() as u32), backend)?,
            places: lookup(moves().map(|played| place(played) as u32).collect(), 1, 1)?,
            ends: lookup(ends.map(|end| end as u32).collect(), 2, settings.move_width)?,
            glances: lookup(
                encoded.iter().flat_map(|one| &one.glances).copied().collect(),
                GLANCE,
                settings.move_width,
            )?,
            legal: encoded.into_iter().map(|one| one.legal).collect(),
        })
    }

    /// For each position, which of its legal moves was played. Past them if none was.
    pub fn targets(&self, shards: &[Vec<MoveInput<'_>>]) -> Vec<u32> {
        let target = |(sight, legal): (&MoveInput<'_>, &MoveList)| {
            let played = sight.plies.last()?.played;
            legal.iter().position(|&legal| PackedMove::new(legal) == played).map(|at| at as u32)
        };
        shards.iter().flatten().zip(&self.legal).map(|pair| target(pair).unwrap_or(u32::MAX)).collect()
    }
}
