//! The squeeze-excitation tower, which reads each move's planes. Values are (moves x 64, channels).

use anyhow::Result;
use chessprint_store::settings;

use crate::{
    Parameters, Tape, Value,
    layers::{ConvolutionBlock, Linear, Statistics},
    ops::{Activation, Excite, MeanPool, Planes},
};

pub struct Tower {
    stem: ConvolutionBlock,
    blocks: Vec<ResidualBlock>,
    head: ConvolutionBlock,
}

/// What the tower is given.
pub struct Boards {
    pub planes: Planes,
    /// Averages each board's squares.
    pub by_board: MeanPool,
    pub statistics: Statistics,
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

    pub fn forward(
        &self,
        tape: &mut Tape,
        Boards { planes, by_board, statistics }: &Boards,
    ) -> Result<Value> {
        let planes = tape.apply(planes.clone(), [])?;
        let mut x = self.stem.forward(tape, &planes, statistics)?;
        for block in &self.blocks {
            let inner = block.first.forward(tape, &x, statistics)?;
            let inner = block.second.forward(tape, &inner, statistics)?;
            let means = tape.apply(by_board.clone(), [&inner])?; // (moves, filters)
            let squeezed = block.squeeze.forward(tape, &means)?;
            let controls = block.expand.forward(tape, &squeezed)?; // (moves, 2 x filters)
            x = tape.apply(Excite, [&inner, &controls, &x])?;
        }
        self.head.forward(tape, &x, statistics)
    }
}
