//! The squeeze-excitation tower, which reads each move's planes. Values are (moves x 64, channels).

use anyhow::Result;
use chessprint_games::planes::Plane;
use chessprint_nn::{
    Backend, BitPlane, BitPlanes, Parameters, Tape, Value,
    layers::{BatchNorm, Convolution, Linear, NormGroups, SqueezeExcite},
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
    pub planes: BitPlanes,
    pub groups: NormGroups,
}

/// A convolution and its batch norm.
pub struct ConvolutionBlock {
    convolution: Convolution,
    norm: BatchNorm,
}

struct ResidualBlock {
    first: ConvolutionBlock,
    second: Convolution,
    squeeze_excite: SqueezeExcite,
    condition: Option<Linear>,
}

/// Uploads `per_board` planes for each board, which expand to so many `channels`.
pub fn stage_planes(
    planes: impl Iterator<Item = Plane>,
    per_board: usize,
    channels: usize,
    backend: Backend,
) -> Result<BitPlanes> {
    let planes = planes.map(|Plane { squares, value }| BitPlane { squares, value });
    BitPlanes::new(planes, per_board, channels, backend)
}

impl Boards {
    /// `shards` has each one's number of boards. With `own_statistics` each is a batch-norm group.
    pub fn new(planes: BitPlanes, shards: Vec<u32>, own_statistics: bool, backend: Backend) -> Result<Self> {
        let groups = if own_statistics {
            NormGroups::per_shard(shards, backend)?
        } else {
            NormGroups::running(shards.iter().sum(), backend)?
        };
        Ok(Self { planes, groups })
    }
}

impl ConvolutionBlock {
    pub fn new(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            convolution: Convolution::new(parameters, &format!("{name}.conv"), inputs, outputs)?,
            norm: BatchNorm::new(parameters, &format!("{name}.norm"), outputs)?,
        })
    }

    pub fn forward(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.norm.forward(&self.convolution.forward(x)?, groups)
    }

    fn forward_relu(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.norm.forward_relu(&self.convolution.forward(x)?, groups)
    }
}

impl ResidualBlock {
    fn new(parameters: &mut Parameters, name: &str, sizes: Sizes) -> Result<Self> {
        let filters = sizes.filters;
        let squeezed = (filters / sizes.squeeze_ratio).max(1);
        let first = ConvolutionBlock::new(parameters, &format!("{name}.first"), filters, filters)?;
        let second = ConvolutionBlock::new(parameters, &format!("{name}.second"), filters, filters)?;
        let squeeze_excite = SqueezeExcite::new(parameters, name, second.norm, filters, squeezed)?;
        let condition = match sizes.context {
            Some(width) => Some(Linear::zeros(parameters, &format!("{name}.condition"), width, 2 * filters)?),
            None => None,
        };
        Ok(Self { first, second: second.convolution, squeeze_excite, condition })
    }

    fn forward(&self, x: &Value, context: Option<&Value>, groups: &NormGroups) -> Result<Value> {
        let inner = self.second.forward(&self.first.forward_relu(x, groups)?)?;
        let condition = match (&self.condition, context) {
            (Some(layer), Some(context)) => Some(layer.forward(context)?), // (moves, 2 x filters)
            _ => None,
        };
        self.squeeze_excite.forward(&inner, x, condition.as_ref(), groups)
    }
}

impl Tower {
    pub fn new(parameters: &mut Parameters, sizes: Sizes) -> Result<Self> {
        let stem = ConvolutionBlock::new(parameters, "tower.stem", sizes.planes, sizes.filters)?;
        let mut blocks = Vec::new();
        for index in 0..sizes.blocks {
            blocks.push(ResidualBlock::new(parameters, &format!("tower.blocks.{index}"), sizes)?);
        }
        let head = ConvolutionBlock::new(parameters, "tower.head", sizes.filters, sizes.head_filters)?;
        Ok(Self { stem, blocks, head })
    }

    pub fn forward(
        &self,
        tape: &Tape,
        Boards { planes, groups }: &Boards,
        context: Option<&Value>,
    ) -> Result<Value> {
        let mut x = self.stem.forward_relu(&tape.planes(planes)?, groups)?;
        for block in &self.blocks {
            x = block.forward(&x, context, groups)?;
        }
        self.head.forward_relu(&x, groups)
    }
}
