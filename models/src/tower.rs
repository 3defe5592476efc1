//! The residual tower with squeeze-excitation, which reads each board's planes. Values are (boards x 64, channels).

use anyhow::Result;
use chessprint_games::planes::Plane;
use chessprint_nn::{
    Backend, BitPlane, BitPlanes, Parameters, Tape, Value,
    layers::{BatchNorm, Convolution, Linear, NormGroups, SqueezeExcite},
};

/// The stem's input is padded with zero planes to a multiple of this many channels.
pub const CHANNEL_ALIGNMENT: usize = 8;

/// A stem convolution, residual blocks, and a head convolution.
pub struct Tower {
    stem: ConvolutionBlock,
    blocks: Vec<ResidualBlock>,
    head: ConvolutionBlock,
}

#[derive(Clone, Copy)]
pub struct TowerShape {
    /// Input planes for each board.
    pub planes: usize,
    pub blocks: usize,
    pub filters: usize,
    /// `filters` divided by the width of squeeze-excitation's hidden layer.
    pub squeeze_ratio: usize,
    /// The output's channels.
    pub head_filters: usize,
    /// The width of a context vector that adds to every block's gates and shifts, if there is one.
    pub context: Option<usize>,
    /// Of an adapter on the head and on each block's first convolution; 0 for none.
    pub adapter_rank: usize,
}

/// Some boards on the device.
pub struct TowerInput {
    pub planes: BitPlanes,
    pub norm_groups: NormGroups,
}

/// Which statistics batch norm uses.
#[derive(Clone, Copy)]
pub enum NormStatistics {
    /// Each shard's own, as in training.
    PerShard,
    /// The stored running averages.
    Running,
}

/// A convolution and its batch norm.
pub struct ConvolutionBlock {
    convolution: Convolution,
    adapter: Option<Adapter>,
    norm: BatchNorm,
}

/// A low-rank change to a convolution's filters, as in LoRA. It starts at zero.
struct Adapter {
    down: Convolution,
    up: Linear,
}

struct ResidualBlock {
    first: ConvolutionBlock,
    /// Its batch norm is fused into `squeeze_excite`.
    second: Convolution,
    squeeze_excite: SqueezeExcite,
    /// From the context vector to what is added to the gates and shifts.
    condition: Option<Linear>,
}

/// Uploads `per_board` planes for each board. The device expands them to so many `channels`.
pub fn stage_planes(
    planes: impl Iterator<Item = Plane>,
    per_board: usize,
    channels: usize,
    backend: Backend,
) -> Result<BitPlanes> {
    let planes = planes.map(|Plane { squares, value }| BitPlane { squares, value });
    BitPlanes::new(planes, per_board, channels, backend)
}

impl TowerInput {
    pub fn new(
        planes: BitPlanes,
        boards_per_shard: Vec<u32>,
        statistics: NormStatistics,
        backend: Backend,
    ) -> Result<Self> {
        let norm_groups = match statistics {
            NormStatistics::PerShard => NormGroups::per_shard(boards_per_shard, backend)?,
            NormStatistics::Running => NormGroups::running(boards_per_shard.iter().sum(), backend)?,
        };
        Ok(Self { planes, norm_groups })
    }
}

impl ConvolutionBlock {
    pub fn new(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            convolution: Convolution::new(parameters, &format!("{name}.conv"), inputs, outputs)?,
            adapter: None,
            norm: BatchNorm::new(parameters, &format!("{name}.norm"), outputs)?,
        })
    }

    /// With the adapter that `shape` asks for, if any.
    fn adapted(parameters: &mut Parameters, name: &str, shape: TowerShape, outputs: usize) -> Result<Self> {
        let mut block = Self::new(parameters, name, shape.filters, outputs)?;
        let rank = shape.adapter_rank;
        if rank > 0 {
            block.adapter = Some(Adapter {
                down: Convolution::new(parameters, &format!("{name}.adapter.down"), shape.filters, rank)?,
                up: Linear::zeros(parameters, &format!("{name}.adapter.up"), rank, outputs)?,
            });
        }
        Ok(block)
    }

    pub fn forward(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.norm.forward(&self.convolve(x)?, groups)
    }

    fn forward_relu(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.norm.forward_relu(&self.convolve(x)?, groups)
    }

    fn convolve(&self, x: &Value) -> Result<Value> {
        let output = self.convolution.forward(x)?;
        match &self.adapter {
            Some(Adapter { down, up }) => up.project(&down.forward(x)?)?.plus(&output),
            None => Ok(output),
        }
    }
}

impl ResidualBlock {
    fn new(parameters: &mut Parameters, name: &str, shape: TowerShape) -> Result<Self> {
        let filters = shape.filters;
        let squeezed = (filters / shape.squeeze_ratio).max(1);
        let first = ConvolutionBlock::adapted(parameters, &format!("{name}.first"), shape, filters)?;
        let second = ConvolutionBlock::new(parameters, &format!("{name}.second"), filters, filters)?;
        let squeeze_excite = SqueezeExcite::new(parameters, name, second.norm, filters, squeezed)?;
        let condition = match shape.context {
            Some(width) => Some(Linear::zeros(parameters, &format!("{name}.condition"), width, 2 * filters)?),
            None => None,
        };
        Ok(Self { first, second: second.convolution, squeeze_excite, condition })
    }

    fn forward(&self, x: &Value, context: Option<&Value>, groups: &NormGroups) -> Result<Value> {
        let inner = self.second.forward(&self.first.forward_relu(x, groups)?)?;
        let condition = match (&self.condition, context) {
            (Some(layer), Some(context)) => Some(layer.forward(context)?), // (boards, 2 x filters)
            _ => None,
        };
        self.squeeze_excite.forward(&inner, x, condition.as_ref(), groups)
    }
}

impl Tower {
    pub fn new(parameters: &mut Parameters, shape: TowerShape) -> Result<Self> {
        let stem = ConvolutionBlock::new(parameters, "tower.stem", shape.planes, shape.filters)?;
        let mut blocks = Vec::new();
        for index in 0..shape.blocks {
            blocks.push(ResidualBlock::new(parameters, &format!("tower.blocks.{index}"), shape)?);
        }
        let head = ConvolutionBlock::adapted(parameters, "tower.head", shape, shape.head_filters)?;
        Ok(Self { stem, blocks, head })
    }

    /// (boards x 64, head_filters). `context` is (boards, context).
    pub fn forward(&self, tape: &Tape, input: &TowerInput, context: Option<&Value>) -> Result<Value> {
        self.head(&self.body(tape, input, context)?, input)
    }

    /// From the output of [`body`](Self::body) to that of [`forward`](Self::forward).
    pub fn head(&self, body: &Value, input: &TowerInput) -> Result<Value> {
        self.head.forward_relu(body, &input.norm_groups)
    }

    /// The last block's output: (boards x 64, filters).
    pub fn body(&self, tape: &Tape, input: &TowerInput, context: Option<&Value>) -> Result<Value> {
        let groups = &input.norm_groups;
        let mut x = self.stem.forward_relu(&tape.planes(&input.planes)?, groups)?;
        for block in &self.blocks {
            x = block.forward(&x, context, groups)?;
        }
        Ok(x)
    }
}
