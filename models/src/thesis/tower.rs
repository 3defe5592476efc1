//! The squeeze-excitation tower, which reads each move's planes. Values are (moves x 64, channels).

use anyhow::Result;
use chessprint_store::settings;

use crate::{
    Parameters, Tape, Value,
    layers::{ConvolutionBlock, Linear},
    ops::{Activation, Excite, MeanPool},
};

pub struct Tower {
    stem: ConvolutionBlock,
    blocks: Vec<ResidualBlock>,
    head: ConvolutionBlock,
}

struct ResidualBlock {
    first: ConvolutionBlock,
    second: ConvolutionBlock,
    squeeze: Linear,
    expand: Linear,
}

impl Tower {
    pub fn new(parameters: &mut Parameters, planes: usize, settings: &settings::Thesis) -> Result<Self> {
        let (filters, squeezed) = (settings.filters, settings.squeezed());
        let stem = ConvolutionBlock::new(parameters, "tower.stem", planes, filters, Activation::Relu)?;
        let block = |index| {
            let name = |part| format!("tower.blocks.{index}.{part}");
            Ok(ResidualBlock {
                first: ConvolutionBlock::new(parameters, &name("first"), filters, filters, Activation::Relu)?,
                second: ConvolutionBlock::new(
                    parameters,
                    &name("second"),
                    filters,
                    filters,
                    Activation::None,
                )?,
                squeeze: Linear::new(parameters, &name("squeeze"), filters, squeezed, Activation::Relu)?,
                expand: Linear::new(parameters, &name("expand"), squeezed, 2 * filters, Activation::None)?,
            })
        };
        let blocks = (0..settings.blocks).map(block).collect::<Result<_>>()?;
        Ok(Self {
            stem,
            blocks,
            head: ConvolutionBlock::new(parameters, "tower.head", filters, filters, Activation::Relu)?,
        })
    }

    pub fn forward(&self, tape: &mut Tape, planes: &Value, is_training: bool) -> Result<Value> {
        let boards = planes.detached().dim(0)? / 64;
        let by_board = MeanPool::of_runs((0..boards).map(|_| 64));
        let mut x = self.stem.forward(tape, planes, is_training)?;
        for block in &self.blocks {
            let inner = block.first.forward(tape, &x, is_training)?;
            let inner = block.second.forward(tape, &inner, is_training)?;
            let means = tape.apply(by_board.clone(), [&inner])?; // (moves, filters)
            let squeezed = block.squeeze.forward(tape, &means)?;
            let controls = block.expand.forward(tape, &squeezed)?; // (moves, 2 x filters)
            x = tape.apply(Excite, [&inner, &controls, &x])?;
        }
        self.head.forward(tape, &x, is_training)
    }
}
