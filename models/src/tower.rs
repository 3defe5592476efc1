//! The squeeze-excitation tower, which reads each move's planes. Values are (moves x 64, channels).

use anyhow::Result;

use crate::{
    Backend, Parameters, Tape, Value,
    layers::{ConvolutionBlock, Linear, Statistics},
    ops::{Activation, Add, Excite, MeanPool, Planes, Runs},
};

pub struct Tower {
    stem: ConvolutionBlock,
    blocks: Vec<ResidualBlock>,
    head: ConvolutionBlock,
}

/// A tower's sizes.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub planes: usize,
    pub blocks: usize,
    pub filters: usize,
    pub squeeze_ratio: usize,
    pub head_filters: usize,
    /// The width of a context that adds to every block's gates and shifts, if there is one.
    pub context: Option<usize>,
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
    condition: Option<Linear>,
}

impl Boards {
    /// `shards` has each one's number of boards. With `own_statistics` each is a batch-norm group.
    pub fn new(planes: Planes, shards: Vec<u32>, own_statistics: bool, backend: Backend) -> Result<Self> {
        let total = shards.iter().sum();
        let groups = Runs::new(if own_statistics { shards } else { vec![total] }, backend)?;
        Ok(Self {
            planes,
            by_board: MeanPool(Runs::new((0..total).map(|_| 64), backend)?),
            statistics: Statistics { groups, is_training: own_statistics },
        })
    }
}

impl Tower {
    pub fn new(parameters: &mut Parameters, sizes: Sizes) -> Result<Self> {
        let Sizes { planes, blocks, filters, squeeze_ratio, head_filters, context } = sizes;
        let squeezed = (filters / squeeze_ratio).max(1);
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
                condition: context
                    .map(|width| Linear::silent(parameters, &name("condition"), width, 2 * filters))
                    .transpose()?,
            })
        };
        let blocks = (0..blocks).map(block).collect::<Result<_>>()?;
        Ok(Self {
            stem,
            blocks,
            head: ConvolutionBlock::new(parameters, "tower.head", filters, head_filters, Activation::Relu)?,
        })
    }

    pub fn forward(
        &self,
        tape: &mut Tape,
        Boards { planes, by_board, statistics }: &Boards,
        context: Option<&Value>,
    ) -> Result<Value> {
        let planes = tape.apply(planes.clone(), [])?;
        let mut x = self.stem.forward(tape, &planes, statistics)?;
        for block in &self.blocks {
            let inner = block.first.forward(tape, &x, statistics)?;
            let inner = block.second.forward(tape, &inner, statistics)?;
            let means = tape.apply(by_board.clone(), [&inner])?; // (moves, filters)
            let squeezed = block.squeeze.forward(tape, &means)?;
            let mut controls = block.expand.forward(tape, &squeezed)?; // (moves, 2 x filters)
            if let Some((condition, context)) = block.condition.as_ref().zip(context) {
                let own = condition.forward(tape, context)?;
                controls = tape.apply(Add, [&controls, &own])?;
            }
            x = tape.apply(Excite, [&inner, &controls, &x])?;
        }
        self.head.forward(tape, &x, statistics)
    }
}
