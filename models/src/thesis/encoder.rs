//! The pre-norm transformer layer, which relates a game's moves. Values are (moves, width).

use anyhow::Result;
use chessprint_config as config;
use chessprint_nn::{
    Activation, Parameters, Segments,
    layers::{LayerNorm, Linear, ResidualStream},
};

pub struct EncoderLayer {
    attention_norm: LayerNorm,
    qkv: Linear,
    mix: Linear,
    mlp_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    heads: usize,
}

impl EncoderLayer {
    pub fn new(parameters: &mut Parameters, index: usize, settings: &config::Thesis) -> Result<Self> {
        let config::Thesis { width, heads, head_size, mlp, .. } = *settings;
        let inner = heads * head_size;
        let name = |part| format!("layers.{index}.{part}");
        Ok(Self {
            attention_norm: LayerNorm::new(parameters, &name("attention_norm"), width)?,
            qkv: Linear::new(parameters, &name("qkv"), width, 3 * inner, Activation::Identity)?,
            mix: Linear::new(parameters, &name("mix"), inner, width, Activation::Identity)?,
            mlp_norm: LayerNorm::new(parameters, &name("mlp_norm"), width)?,
            widen: Linear::new(parameters, &name("widen"), width, mlp, Activation::Gelu)?,
            narrow: Linear::new(parameters, &name("narrow"), mlp, width, Activation::Identity)?,
            heads,
        })
    }

    pub fn forward(&self, stream: &mut ResidualStream, windows: &Segments) -> Result<()> {
        let x = stream.normalised(&self.attention_norm)?;
        let attended = self.qkv.project(&x)?.attention(windows, self.heads)?;
        stream.add(self.mix.project(&attended)?)?;

        let x = stream.normalised(&self.mlp_norm)?;
        stream.add(self.narrow.project(&self.widen.forward(&x)?)?)
    }
}
