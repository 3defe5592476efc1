//! The thesis's style network (its section 3.2.1). A residual tower and an MLP encode each move; a
//! transformer reads the moves with their numbers; and its mean output is projected to the game's vector.

mod encoder;
mod tower;

use anyhow::Result;
use candle_core::{Device, Tensor};
use chessprint_games::{Windows, planes};
use chessprint_store::{Array, Seed, settings};
use rayon::prelude::*;

use self::{encoder::EncoderLayer, tower::Tower};
use crate::{
    Parameters, Tape, Value,
    layers::{LayerNorm, Linear},
    network::{Cost, Network},
    ops::{Activation, Add, Attention, MeanPool, Tanh},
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
    settings: settings::Thesis,
    device: Device,
}

impl Thesis {
    pub fn new(parameters: &mut Parameters, model: &settings::Model) -> Result<Self> {
        let settings @ &settings::Thesis { filters, move_width, width, .. } = &model.thesis;
        let planes = if model.clocks { planes::WITH_CLOCKS } else { planes::BOARD };
        Ok(Self {
            tower: Tower::new(parameters, planes, settings)?,
            move_hidden: Linear::new(parameters, "move_hidden", 64 * filters, move_width, Activation::Relu)?,
            move_output: Linear::new(parameters, "move_output", move_width, move_width, Activation::None)?,
            to_width: Linear::new(parameters, "to_width", move_width, width, Activation::None)?,
            layers: (0..settings.layers)
                .map(|index| EncoderLayer::new(parameters, index, settings))
                .collect::<Result<_>>()?,
            norm: LayerNorm::new(parameters, "norm", width)?,
            projection: Linear::new(parameters, "projection", width, model.embedding, Activation::None)?,
            planes,
            settings: settings.clone(),
            device: parameters.device().clone(),
        })
    }

    /// (moves x 64, channels), where channels past the planes are zero.
    fn planes(&self, windows: &Windows, channels: usize) -> Vec<f32> {
        let mut values = vec![0.0; windows.turns().len() * 64 * channels];
        let boards = values.par_chunks_mut(64 * channels).zip(windows.turns()).with_min_len(64);
        boards.for_each(|(board, turn)| planes::write(turn, self.planes, board));
        values
    }

    fn constant(&self, values: Vec<f32>, width: usize) -> Result<Value> {
        let rows = values.len() / width;
        Ok(Value::constant(Tensor::from_vec(values, (rows, width), &self.device)?))
    }

    fn read_boards(&self, tape: &mut Tape, windows: &Windows, is_training: bool) -> Result<Value> {
        let channels = self.planes.next_multiple_of(8);
        self.tower.forward(tape, &self.constant(self.planes(windows, channels), channels)?, is_training)
    }
}

impl Network for Thesis {
    fn embed(&self, tape: &mut Tape, windows: &Windows, noise: Option<Seed>) -> Result<Value> {
        let boards = self.read_boards(tape, windows, noise.is_some())?; // (moves x 64, filters)
        let moves = self.move_hidden.forward(tape, &boards)?; // (moves, move_width)
        let moves = self.move_output.forward(tape, &moves)?;
        let moves = self.to_width.forward(tape, &moves)?; // (moves, width)

        let positions =
            encoder::positions(windows.turns().iter().map(|turn| turn.number), self.settings.width);
        let mut moves = tape.apply(Add, [&moves, &self.constant(positions, self.settings.width)?])?;
        let attention = Attention { lengths: windows.lengths().into(), heads: self.settings.heads };
        for layer in &self.layers {
            moves = layer.forward(tape, &moves, &attention)?;
        }

        let games = tape.apply(MeanPool::of_runs(windows.lengths().iter().copied()), [&moves])?; // (games, width)
        let games = self.norm.forward(tape, &games)?;
        let games = self.projection.forward(tape, &games)?; // (games, embedding)
        Ok(tape.apply(Tanh, [&games])?)
    }

    fn tower(&self, tape: &mut Tape, windows: &Windows) -> Option<Result<Value>> {
        Some(self.read_boards(tape, windows, true))
    }

    fn inputs(&self, windows: &Windows) -> Array {
        Array {
            shape: vec![windows.turns().len(), 8, 8, self.planes],
            values: self.planes(windows, self.planes),
        }
    }

    fn cost(&self) -> Cost {
        let settings::Thesis { blocks, filters, move_width, width, layers, heads, head_size, mlp, .. } =
            self.settings;
        let (convolutions, inner) = (2 * blocks + 2, heads * head_size);
        let tower = 64 * 9 * filters * (self.planes + (convolutions - 1) * filters);
        let rest = move_width * (64 * filters + move_width + width) + layers * width * (4 * inner + 2 * mlp);
        let kept = 64 * (self.planes + filters * (2 * convolutions + blocks))
            + layers * (6 * width + 4 * inner + 2 * mlp + 64 * heads);
        Cost { tower_products: tower, products: tower + rest, activations: kept }
    }
}
