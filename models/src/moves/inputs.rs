//! From positions to what is uploaded for one pass.

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use chessprint_config::{MoveConfig, MovesNetwork};
use chessprint_games::{PackedMove, Turn, planes::Plane, policy};
use chessprint_nn::{Backend, InputRows, Lookup, LookupTerms, SQUARES, Segments};
use rayon::prelude::*;
use shakmaty::{Move, MoveList, Position, Square};

use super::{
    features::{self, CONTEXT_CROSSES, MOVE_CROSSES, RATING_INPUTS},
    maia3::TokenInputs,
    planes,
    think_time::{self, TimeNumbers},
};
use crate::tower::{CHANNEL_ALIGNMENT, NormStatistics, TowerInput, stage_planes};

/// A player's unit embedding is scaled by this, so that its values are not tiny beside the other inputs.
const EMBEDDING_SCALE: f32 = 4.0;
/// The fewest positions that are worth a thread.
const POSITIONS_PER_TASK: usize = 64;
/// The target of a position in which no legal move was played. It is past every class, and so gives no loss.
const NO_TARGET: u32 = u32::MAX;
const ASSUMED_RATING: u16 = 1500;

/// For what has no way to say that a rating is unknown.
pub fn known_or_assumed(rating: u16) -> u16 {
    if rating == 0 { ASSUMED_RATING } else { rating }
}

/// All that a prediction may know.
#[derive(Clone, Copy)]
pub struct MoveInput<'a> {
    /// Both sides' plies, ending with the one to predict, whose `played` and time spent are not looked at.
    pub plies: &'a [Turn],
    /// The mover's and the opponent's; 0 where unknown.
    pub ratings: [u16; 2],
    /// The network's part of the mover's embedding, at unit length.
    pub vector: Option<&'a [f32]>,
}

impl MoveInput<'_> {
    /// The ply to predict.
    pub fn turn(&self) -> Turn {
        self.plies.last().copied().unwrap_or_else(Turn::zeroed)
    }

    /// The mover's, or one that is assumed.
    pub(super) fn rating(&self) -> u16 {
        let [own, _] = self.ratings;
        known_or_assumed(own)
    }
}

/// Some positions on the device.
pub struct Inputs {
    pub boards: TowerInput,
    pub squares_by_position: Segments,
    /// (positions, [`player_width`]): the ratings, and then the player's embedding.
    pub player: InputRows,
    /// Each position's rows in the table of context features.
    pub context_features: Lookup,
    /// Each position's legal moves, as the mover sees them. These stay on the host.
    pub legal_moves: Vec<MoveList>,
    pub moves_by_position: Segments,
    /// Finds each legal move among the outputs of a convolutional or dense policy head.
    pub policy_indices: Lookup,
    /// Finds each legal move's origin and target, where each square has a row for both.
    pub from_to_indices: Lookup,
    /// Each legal move's rows in the table of move features.
    pub move_features: Lookup,
    /// The same on the host: (legal moves, [`MOVE_CROSSES`]).
    pub move_rows: Vec<u32>,
    /// For each position, if the network has a head for think time.
    pub time_numbers: Vec<TimeNumbers>,
    tokens: Option<TokenInputs>,
    pub is_training: bool,
}

/// One position on the host.
struct EncodedPosition {
    legal_moves: MoveList,
    planes: Vec<Plane>,
    context_rows: [u32; CONTEXT_CROSSES],
    /// (legal moves, [`MOVE_CROSSES`]), or empty if the network does not read them.
    move_rows: Vec<u32>,
}

/// How many numbers describe a player.
pub fn player_width(config: &MoveConfig) -> usize {
    RATING_INPUTS + config.embedding
}

impl EncodedPosition {
    fn new(input: &MoveInput<'_>, config: &MoveConfig, with_move_features: bool) -> Self {
        let turn = input.turn();
        let position = turn.to_chess();
        // Bytes that are no position have no moves, and so no loss.
        let legal_moves = position.as_ref().map(Position::legal_moves).unwrap_or_default();
        let position = position.unwrap_or_default();
        let move_rows =
            if with_move_features { features::move_rows(&turn, &position, &legal_moves) } else { Vec::new() };
        Self {
            planes: planes::encode(config.moves.network, input.plies, &turn, &position, &legal_moves),
            context_rows: features::context_rows(input.plies, &turn, input.ratings, config.clocks),
            move_rows,
            legal_moves,
        }
    }
}

impl Inputs {
    pub fn new(
        shards: &[Vec<MoveInput<'_>>],
        config: &MoveConfig,
        is_training: bool,
        with_move_features: bool,
        backend: Backend,
    ) -> Result<Self> {
        let positions = shards.concat();
        let encoded: Vec<_> = positions
            .par_iter()
            .with_min_len(POSITIONS_PER_TASK)
            .map(|input| EncodedPosition::new(input, config, with_move_features))
            .collect();

        let network = config.moves.network;
        let context_rows = encoded.iter().flat_map(|position| position.context_rows).collect();
        let move_rows: Vec<_> = encoded.iter().flat_map(|position| &position.move_rows).copied().collect();
        let move_counts = encoded.iter().map(|position| position.legal_moves.len() as u32);
        let lookup =
            |indices, per_row, width| LookupTerms::new(indices, per_row, width).stage(is_training, backend);
        let legal_moves: Vec<_> = encoded.iter().map(|position| position.legal_moves.clone()).collect();
        let mut tokens = None;
        if network == MovesNetwork::Maia3 {
            tokens =
                Some(TokenInputs::new(&positions, &legal_moves, &config.moves.maia3, is_training, backend)?);
        }
        let mut time_numbers = Vec::new();
        if config.has_think_time() {
            time_numbers.extend(positions.iter().map(|input| TimeNumbers::new(input.plies, &input.turn())));
        }
        Ok(Self {
            boards: tower_input(shards, &encoded, network, is_training, backend)?,
            squares_by_position: Segments::new(vec![SQUARES as u32; positions.len()], backend)?,
            player: player_rows(&positions, player_width(config), backend)?,
            context_features: lookup(context_rows, CONTEXT_CROSSES, config.moves.context)?,
            moves_by_position: Segments::new(move_counts, backend)?,
            policy_indices: lookup(policy_indices(&encoded, network), 1, 1)?,
            from_to_indices: lookup(origin_and_target_indices(&encoded), 2, config.moves.move_width)?,
            move_features: lookup(move_rows.clone(), MOVE_CROSSES, config.moves.move_width)?,
            move_rows,
            time_numbers,
            tokens,
            is_training,
            legal_moves,
        })
    }

    pub fn tokens(&self) -> Result<&TokenInputs> {
        self.tokens.as_ref().context("the inputs are for another network")
    }

    /// For each position, the index of the move that was played among its legal moves.
    pub fn targets(&self, shards: &[Vec<MoveInput<'_>>], first_ply: usize) -> Vec<u32> {
        let mut targets = Vec::new();
        for (input, legal_moves) in shards.iter().flatten().zip(&self.legal_moves) {
            let target = played_index(input, legal_moves).filter(|_| input.turn().ply() >= first_ply);
            targets.push(target.unwrap_or(NO_TARGET));
        }
        targets
    }
}

/// For each position, the bin of the time that its move took.
pub fn time_targets(shards: &[Vec<MoveInput<'_>>]) -> Vec<u32> {
    shards
        .iter()
        .flatten()
        .map(|input| think_time::bin_of(input.turn().timing.spent).unwrap_or(NO_TARGET))
        .collect()
}

fn played_index(input: &MoveInput<'_>, legal_moves: &[Move]) -> Option<u32> {
    let played = input.plies.last()?.played;
    let index = legal_moves.iter().position(|&legal| PackedMove::new(legal) == played)?;
    Some(index as u32)
}

fn tower_input(
    shards: &[Vec<MoveInput<'_>>],
    encoded: &[EncodedPosition],
    network: MovesNetwork,
    is_training: bool,
    backend: Backend,
) -> Result<TowerInput> {
    let per_board = planes::plane_count(network);
    let planes = encoded.iter().flat_map(|position| &position.planes).copied();
    let planes = stage_planes(planes, per_board, per_board.next_multiple_of(CHANNEL_ALIGNMENT), backend)?;
    let statistics = match network {
        MovesNetwork::Compact | MovesNetwork::Thesis if is_training => NormStatistics::PerShard,
        // Even in fine-tuning, a pretrained lc0 network keeps the statistics that it came with.
        MovesNetwork::Compact | MovesNetwork::Thesis | MovesNetwork::Lc0 | MovesNetwork::Maia3 => {
            NormStatistics::Running
        }
    };
    let boards_per_shard = shards.iter().map(|shard| shard.len() as u32).collect();
    TowerInput::new(planes, boards_per_shard, statistics, backend)
}

/// (positions, width): the ratings, and the player's embedding or zeros.
fn player_rows(positions: &[MoveInput<'_>], width: usize, backend: Backend) -> Result<InputRows> {
    let mut values = Vec::with_capacity(positions.len() * width);
    for input in positions {
        let row_end = values.len() + width;
        values.extend(features::rating_inputs(input.ratings));
        if let Some(embedding) = input.vector {
            values.extend(embedding.iter().map(|value| EMBEDDING_SCALE * value));
        }
        values.resize(row_end, 0.0);
    }
    InputRows::new(values, width, backend)
}

/// A square's row in a value of (positions x 64, channels).
pub fn square_row(board: usize, square: Square) -> usize {
    SQUARES * board + usize::from(square)
}

/// For each legal move, its index in the flattened output of the network's convolutional or dense policy head.
fn policy_indices(encoded: &[EncodedPosition], network: MovesNetwork) -> Vec<u32> {
    let mut indices = Vec::new();
    for (board, position) in encoded.iter().enumerate() {
        for &played in &position.legal_moves {
            let index = match network {
                MovesNetwork::Thesis => board * policy::MOVES + policy::index(played),
                MovesNetwork::Compact | MovesNetwork::Lc0 | MovesNetwork::Maia3 => {
                    square_row(board, policy::origin(played)) * policy::PLANES + policy::plane(played)
                }
            };
            indices.push(index as u32);
        }
    }
    indices
}

/// (legal moves, 2). Each square has two rows: the first as an origin, and the second as a target.
fn origin_and_target_indices(encoded: &[EncodedPosition]) -> Vec<u32> {
    let mut indices = Vec::new();
    for (board, position) in encoded.iter().enumerate() {
        for &played in &position.legal_moves {
            let origin = 2 * square_row(board, policy::origin(played));
            let target = 2 * square_row(board, played.to()) + 1;
            indices.extend([origin as u32, target as u32]);
        }
    }
    indices
}
