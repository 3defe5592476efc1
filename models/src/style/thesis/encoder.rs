//! The pre-norm transformer layer, in which a game's moves attend to each other. Values are (moves, width).

use anyhow::Result;
use chessprint_config as config;
use chessprint_nn::{
    Activation, Parameters, Segments,
    layers::{LayerNorm, Linear, ResidualStream},
};

pub struct EncoderLayer {
    attention_norm: LayerNorm,
    qkv: Linear,
    attention_output: Linear,
    mlp_norm: LayerNorm,
    mlp_up: Linear,
    mlp_down: Linear,
    heads: usize,
}

impl EncoderLayer {
    pub fn new(parameters: &mut Parameters, index: usize, config: &config::Thesis) -> Result<Self> {
        let config::Thesis { width, heads, head_size, mlp, .. } = *config;
        let inner = heads * head_size;
        let name = |part| format!("layers.{index}.{part}");
        Ok(Self {
            attention_norm: LayerNorm::new(parameters, &name("attention_norm"), width)?,
            qkv: Linear::new(parameters, &name("qkv"), width, 3 * inner, Activation::Identity)?,
            attention_output: Linear::new(parameters, &name("mix"), inner, width, Activation::Identity)?,
            mlp_norm: LayerNorm::new(parameters, &name("mlp_norm"), width)?,
            mlp_up: Linear::new(parameters, &name("widen"), width, mlp, Activation::Gelu)?,
            mlp_down: Linear::new(parameters, &name("narrow"), mlp, width, Activation::Identity)?,
            heads,
        })
    }

    /// Attention stays within each of the `games`.
    pub fn forward(&self, stream: &mut ResidualStream, games: &Segments) -> Result<()> {
        let x = stream.normalised(&self.attention_norm)?;
        let attended = self.qkv.project(&x)?.attention(games, self.heads)?; // (moves, heads x head_size)
        stream.add(self.attention_output.project(&attended)?)?;

        let x = stream.normalised(&self.mlp_norm)?;
        stream.add(self.mlp_down.project(&self.mlp_up.forward(&x)?)?)
    }
}
