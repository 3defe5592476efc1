//! The thesis's style network (its section 3.2.1). A residual tower and an MLP encode each move; a
//! transformer reads the moves with their numbers; and its mean output is projected to the game's vector.

mod encoder;

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::{self as config, StyleConfig};
use chessprint_games::{Windows, planes};
use chessprint_nn::{
    Activation, Backend, BitPlanes, IndexBuffer, Parameters, PositionalEncoding, Segments, Tape, Value,
    layers::{LayerNorm, Linear, ResidualStream},
};
use chessprint_store::{Array, Seed};

use self::encoder::EncoderLayer;
use crate::{
    network::{Cost, Forward, Network},
    tower::{Boards, Sizes, Tower, stage_planes},
};

pub struct Thesis {
    tower: Tower,
    move_hidden: Linear,
    move_output: Linear,
    to_width: Linear,
    layers: Vec<EncoderLayer>,
    norm: LayerNorm,
    projection: Linear,
    planes: usize,
    settings: config::Thesis,
    backend: Backend,
}

impl Thesis {
    pub fn new(parameters: &mut Parameters, settings: &config::Thesis, style: &StyleConfig) -> Result<Self> {
        let config::Thesis { blocks, filters, squeeze_ratio, move_width, width, .. } = *settings;
        let planes = if style.clocks { planes::WITH_CLOCKS } else { planes::BOARD };
        Ok(Self {
            tower: Tower::new(
                parameters,
                Sizes { planes, blocks, filters, squeeze_ratio, head_filters: filters, context: None },
            )?,
            move_hidden: Linear::new(parameters, "move_hidden", 64 * filters, move_width, Activation::Relu)?,
            move_output: Linear::new(
                parameters,
                "move_output",
                move_width,
                move_width,
                Activation::Identity,
            )?,
            to_width: Linear::new(parameters, "to_width", move_width, width, Activation::Identity)?,
            layers: (0..settings.layers)
                .map(|index| EncoderLayer::new(parameters, index, settings))
                .collect::<Result<_>>()?,
            norm: LayerNorm::new(parameters, "norm", width)?,
            projection: Linear::new(parameters, "projection", width, style.embedding, Activation::Tanh)?,
            planes,
            settings: settings.clone(),
            backend: parameters.backend(),
        })
    }

    fn planes(&self, shards: &[Windows], channels: usize, backend: Backend) -> Result<BitPlanes> {
        let turns = shards.iter().flat_map(Windows::turns);
        let planes = turns.flat_map(|turn| planes::encode(turn).into_iter().take(self.planes));
        stage_planes(planes, self.planes, channels, backend)
    }

    fn boards(&self, shards: &[Windows], is_training: bool) -> Result<Boards> {
        let planes = self.planes(shards, self.planes.next_multiple_of(8), self.backend)?;
        let moves = shards.iter().map(|windows| windows.turns().len() as u32);
        Boards::new(planes, moves.collect(), is_training, self.backend)
    }

    fn embed(
        &self,
        tape: &Tape,
        boards: &Boards,
        move_numbers: &PositionalEncoding,
        windows: &Segments,
    ) -> Result<Value> {
        let boards = self.tower.forward(tape, boards, None)?; // (moves x 64, filters)
        let moves = self.move_output.forward(&self.move_hidden.forward(&boards)?)?; // (moves, move_width)

        let mut stream = ResidualStream::new(tape.positional_encoding(move_numbers)?); // (moves, width)
        stream.add(self.to_width.project(&moves)?)?;
        for layer in &self.layers {
            layer.forward(&mut stream, windows)?;
        }

        let games = stream.finish()?.mean_pool(windows)?; // (games, width)
        self.projection.forward(&self.norm.forward(&games)?) // (games, embedding)
    }
}

impl Network for Thesis {
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let boards = self.boards(shards, noise.is_some())?;
        let numbers = shards.iter().flat_map(Windows::turns).map(|turn| turn.number.into()).collect();
        let numbers = PositionalEncoding {
            positions: IndexBuffer::new(numbers, self.backend)?,
            width: self.settings.width,
        };
        let windows = Segments::new(shards.iter().flat_map(Windows::lengths).copied(), self.backend)?;
        Ok(Box::new(move |tape| self.embed(tape, &boards, &numbers, &windows)))
    }

    fn stage_tower(self: Arc<Self>, shards: &[Windows]) -> Result<Option<Forward>> {
        let boards = self.boards(shards, true)?;
        Ok(Some(Box::new(move |tape| self.tower.forward(tape, &boards, None))))
    }

    fn inputs(&self, windows: &Windows) -> Result<Array> {
        let planes = self.planes(std::slice::from_ref(windows), self.planes, Backend::Cpu)?;
        let values = Tape::forward_only(Backend::Cpu).planes(&planes)?.to_vec()?;
        Ok(Array { shape: vec![planes.boards(), 8, 8, self.planes], values })
    }

    fn cost(&self) -> Cost {
        let config::Thesis { blocks, filters, move_width, width, layers, heads, head_size, mlp, .. } =
            self.settings;
        let (convolutions, inner) = (2 * blocks + 2, heads * head_size);
        let tower = 64 * 9 * filters * (self.planes + (convolutions - 1) * filters);
        let rest = move_width * (64 * filters + move_width + width) + layers * width * (4 * inner + 2 * mlp);
        let kept = 64 * (self.planes + filters * (2 * convolutions + blocks))
            + layers * (6 * width + 4 * inner + 2 * mlp + 64 * heads);
        Cost { tower_products: tower, products: tower + rest, activations: kept }
    }
}
