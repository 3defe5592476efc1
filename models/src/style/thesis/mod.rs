//! The `thesis` style network, from section 3.2.1 of the thesis that docs/glossary.md cites.
//!
//! A residual tower and an MLP encode each move. A transformer reads the moves with their numbers, and its mean output
//! is projected to the game's embedding.

mod encoder;

use std::{slice, sync::Arc};

use anyhow::Result;
use chessprint_config::{self as config, StyleConfig};
use chessprint_games::{Windows, planes};
use chessprint_nn::{
    Activation, Backend, BitPlanes, IndexBuffer, Parameters, PositionalEncoding, SQUARES, Segments, Tape,
    Value,
    layers::{LayerNorm, Linear, ResidualStream},
};
use chessprint_store::{Array, Seed};

use self::encoder::EncoderLayer;
use super::network::{Cost, Network};
use crate::{
    forward::Forward,
    tower::{CHANNEL_ALIGNMENT, NormStatistics, Tower, TowerInput, TowerShape, stage_planes},
};

/// The 3 x 3 squares that a convolution reads.
const KERNEL_AREA: usize = 9;
/// The attention weights that the cost assumes for each move and head.
const ASSUMED_ATTENTION_WEIGHTS: usize = 64;

pub struct ThesisNetwork {
    tower: Tower,
    move_hidden: Linear,
    move_output: Linear,
    /// From a move's encoding to the transformer's width.
    to_width: Linear,
    layers: Vec<EncoderLayer>,
    norm: LayerNorm,
    projection: Linear,
    planes_per_move: usize,
    config: config::Thesis,
    backend: Backend,
}

/// One pass's inputs, on the device.
struct Inputs {
    boards: TowerInput,
    move_numbers: PositionalEncoding,
    /// The moves of each game.
    games: Segments,
}

impl ThesisNetwork {
    pub fn new(parameters: &mut Parameters, config: &config::Thesis, style: &StyleConfig) -> Result<Self> {
        let config::Thesis { blocks, filters, squeeze_ratio, move_width, width, .. } = *config;
        let planes = if style.clocks { planes::WITH_CLOCKS } else { planes::BOARD };
        let shape = TowerShape {
            planes,
            blocks,
            filters,
            squeeze_ratio,
            head_filters: filters,
            context: None,
            adapter_rank: 0,
        };

        let tower = Tower::new(parameters, shape)?;
        let move_hidden =
            Linear::new(parameters, "move_hidden", SQUARES * filters, move_width, Activation::Relu)?;
        let move_output =
            Linear::new(parameters, "move_output", move_width, move_width, Activation::Identity)?;
        let to_width = Linear::new(parameters, "to_width", move_width, width, Activation::Identity)?;
        let mut layers = Vec::new();
        for index in 0..config.layers {
            layers.push(EncoderLayer::new(parameters, index, config)?);
        }
        Ok(Self {
            tower,
            move_hidden,
            move_output,
            to_width,
            layers,
            norm: LayerNorm::new(parameters, "norm", width)?,
            projection: Linear::new(parameters, "projection", width, style.embedding, Activation::Tanh)?,
            planes_per_move: planes,
            config: config.clone(),
            backend: parameters.backend(),
        })
    }

    /// Uploads every move's planes, to be padded to so many `channels`.
    fn planes(&self, shards: &[Windows], channels: usize, backend: Backend) -> Result<BitPlanes> {
        let turns = shards.iter().flat_map(Windows::turns);
        let planes = turns.flat_map(|turn| planes::encode(turn).into_iter().take(self.planes_per_move));
        stage_planes(planes, self.planes_per_move, channels, backend)
    }

    fn tower_input(&self, shards: &[Windows], statistics: NormStatistics) -> Result<TowerInput> {
        let channels = self.planes_per_move.next_multiple_of(CHANNEL_ALIGNMENT);
        let planes = self.planes(shards, channels, self.backend)?;
        let moves_per_shard = shards.iter().map(|windows| windows.turns().len() as u32).collect();
        TowerInput::new(planes, moves_per_shard, statistics, self.backend)
    }

    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let boards = self.tower.forward(tape, &inputs.boards, None)?; // (moves x 64, filters)
        let moves = self.move_output.forward(&self.move_hidden.forward(&boards)?)?; // (moves, move_width)

        let mut stream = ResidualStream::new(tape.positional_encoding(&inputs.move_numbers)?); // (moves, width)
        stream.add(self.to_width.project(&moves)?)?;
        for layer in &self.layers {
            layer.forward(&mut stream, &inputs.games)?;
        }

        let games = stream.finish()?.mean_pool(&inputs.games)?; // (games, width)
        self.projection.forward(&self.norm.forward(&games)?) // (games, embedding)
    }
}

impl Network for ThesisNetwork {
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let statistics = if noise.is_some() { NormStatistics::PerShard } else { NormStatistics::Running };
        let numbers = shards.iter().flat_map(Windows::turns).map(|turn| turn.number.into()).collect();
        let inputs = Inputs {
            boards: self.tower_input(shards, statistics)?,
            move_numbers: PositionalEncoding {
                positions: IndexBuffer::new(numbers, self.backend)?,
                width: self.config.width,
            },
            games: Segments::new(shards.iter().flat_map(Windows::lengths).copied(), self.backend)?,
        };
        Ok(Box::new(move |tape| self.forward(tape, &inputs)))
    }

    fn stage_tower(self: Arc<Self>, shards: &[Windows]) -> Result<Option<Forward>> {
        let boards = self.tower_input(shards, NormStatistics::PerShard)?;
        Ok(Some(Box::new(move |tape| self.tower.forward(tape, &boards, None))))
    }

    fn inputs(&self, windows: &Windows) -> Result<Array> {
        let planes = self.planes(slice::from_ref(windows), self.planes_per_move, Backend::Cpu)?;
        let values = Tape::forward_only(Backend::Cpu).planes(&planes)?.to_vec()?;
        Ok(Array { shape: vec![planes.boards(), 8, 8, self.planes_per_move], values })
    }

    fn cost(&self) -> Cost {
        let config::Thesis { blocks, filters, move_width, width, layers, heads, head_size, mlp, .. } =
            self.config;
        let planes = self.planes_per_move;
        // Two in each block, the stem and the head.
        let convolutions = 2 * blocks + 2;
        let inner = heads * head_size;

        let tower_products = SQUARES * KERNEL_AREA * filters * (planes + (convolutions - 1) * filters);
        let move_mlp_products = move_width * (SQUARES * filters + move_width + width);
        let transformer_products = layers * width * (4 * inner + 2 * mlp);

        let tower_activations = SQUARES * (planes + filters * (2 * convolutions + blocks));
        let layer_activations = 6 * width + 4 * inner + 2 * mlp + ASSUMED_ATTENTION_WEIGHTS * heads;
        Cost {
            products: tower_products + move_mlp_products + transformer_products,
            tower_products,
            activations: tower_activations + layers * layer_activations,
        }
    }
}
