//! The pre-norm transformer layer, which relates a game's moves. Values are (moves, width).

use anyhow::Result;
use chessprint_store::settings;

use crate::{
    Parameters, Tape, Value,
    layers::{LayerNorm, Linear},
    ops::{Activation, Add, Attention, Gelu},
};

pub struct EncoderLayer {
    attention_norm: LayerNorm,
    qkv: Linear,
    mix: Linear,
    mlp_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

impl EncoderLayer {
    pub fn new(parameters: &mut Parameters, index: usize, settings: &settings::Thesis) -> Result<Self> {
        let (width, inner, mlp) = (settings.width, settings.heads * settings.head_size, settings.mlp);
        let name = |part| format!("layers.{index}.{part}");
        Ok(Self {
            attention_norm: LayerNorm::new(parameters, &name("attention_norm"), width)?,
            qkv: Linear::new(parameters, &name("qkv"), width, 3 * inner, Activation::None)?,
            mix: Linear::new(parameters, &name("mix"), inner, width, Activation::None)?,
            mlp_norm: LayerNorm::new(parameters, &name("mlp_norm"), width)?,
            widen: Linear::new(parameters, &name("widen"), width, mlp, Activation::None)?,
            narrow: Linear::new(parameters, &name("narrow"), mlp, width, Activation::None)?,
        })
    }

    pub fn forward(&self, tape: &mut Tape, x: &Value, attention: &Attention) -> Result<Value> {
        let branch = self.attention_norm.forward(tape, x)?;
        let branch = self.qkv.forward(tape, &branch)?;
        let branch = tape.apply(attention.clone(), [&branch])?;
        let branch = self.mix.forward(tape, &branch)?;
        let x = tape.apply(Add, [x, &branch])?;

        let branch = self.mlp_norm.forward(tape, &x)?;
        let branch = self.widen.forward(tape, &branch)?;
        let branch = tape.apply(Gelu, [&branch])?;
        let branch = self.narrow.forward(tape, &branch)?;
        Ok(tape.apply(Add, [&x, &branch])?)
    }
}
