//! The four move networks. Each is a trunk, one or two policy heads whose logits add up, a value head, and perhaps a head
//! for think time.
//!
//! | Network | The player conditions | Policy heads |
//! |---|---|---|
//! | `thesis` | The first fully connected layer | Dense |
//! | `compact` | Every block of the tower | From-to |
//! | `lc0` | Every block of the tower | lc0's convolutional head, and from-to |
//! | `maia3` | The transformer's input | Maia-3's dot products, and from-to |

use anyhow::{Result, bail};
use chessprint_config::{self as config, MoveConfig, MovesNetwork};
use chessprint_games::policy;
use chessprint_nn::{Activation, Init, Parameter, Parameters, SQUARES, Tape, Value, layers::Linear};

use super::{
    features::{CONTEXT_TABLE_ROWS, MOVE_TABLE_ROWS},
    inputs::{Inputs, player_width},
    maia3::{DotProductHead, SquareTransformer},
    planes::plane_count,
    think_time::ThinkTimeHead,
    value_head::ValueHead,
};
use crate::tower::{ConvolutionBlock, Tower, TowerShape};

/// Which of a network's layers to build.
#[derive(Clone, Copy)]
pub enum Layers {
    All,
    /// Without the context and the from-to head, which another project's file does not hold.
    Published,
}

pub struct MoveNetwork {
    context: Option<ContextEncoder>,
    trunk: Trunk,
    full_policy: Option<FullPolicyHead>,
    from_to: Option<FromToHead>,
    pub value: ValueHead,
    pub think_time: Option<ThinkTimeHead>,
}

enum Trunk {
    Tower(Box<Tower>),
    Transformer(Box<SquareTransformer>),
}

/// What the heads read. Each is (positions x 64, channels).
pub struct Squares {
    pub last_block: Value,
    /// A tower has one more convolution.
    pub for_policy: Value,
}

/// Makes one vector of the player's embedding, the ratings and the clocks.
struct ContextEncoder {
    player: Linear,
    /// The embedding table of the context features' crosses.
    table: Parameter,
}

/// A policy head with a logit for every move that could be legal in some position.
enum FullPolicyHead {
    /// lc0's, with a plane for each kind of move from a square.
    Convolutional(Box<ConvolutionBlock>),
    Dense(Box<DenseHead>),
    DotProduct(Box<DotProductHead>),
}

/// A policy head that scores each legal move from its two squares and its features.
struct FromToHead {
    squares: Linear,
    /// The embedding table of the move features' crosses.
    table: Parameter,
    logit: Linear,
}

/// Fully connected layers from the flattened board, concatenated with the player's vector, to all 1,858 logits.
struct DenseHead {
    player: Linear,
    layers: Vec<Linear>,
    activation: Activation,
}

impl MoveNetwork {
    pub fn new(parameters: &mut Parameters, config: &MoveConfig, layers: Layers) -> Result<Self> {
        let config::Moves { network, blocks, filters, squeeze_ratio, head_filters, move_width, .. } =
            config.moves;
        let context_width = match (network, layers) {
            (MovesNetwork::Compact | MovesNetwork::Lc0 | MovesNetwork::Maia3, Layers::All) => {
                Some(config.moves.context)
            }
            (MovesNetwork::Thesis, _) | (_, Layers::Published) => None,
        };
        let context = match context_width {
            Some(width) => Some(ContextEncoder::new(parameters, player_width(config), width)?),
            None => None,
        };
        let (trunk, channels) = match network {
            MovesNetwork::Compact | MovesNetwork::Thesis | MovesNetwork::Lc0 => {
                let planes = plane_count(network);
                let shape = TowerShape {
                    planes,
                    blocks,
                    filters,
                    squeeze_ratio,
                    head_filters,
                    context: context_width,
                    adapter_rank: config.moves.adapter_rank,
                };
                (Trunk::Tower(Tower::new(parameters, shape)?.into()), head_filters)
            }
            MovesNetwork::Maia3 => {
                let transformer = SquareTransformer::new(parameters, &config.moves, context_width)?;
                (Trunk::Transformer(transformer.into()), config.moves.maia3.width())
            }
        };
        let full_policy = FullPolicyHead::new(parameters, config)?;
        let from_to =
            context.is_some().then(|| FromToHead::new(parameters, channels, move_width)).transpose()?;
        let value = ValueHead::new(parameters, &config.moves)?;
        let think_time =
            config.has_think_time().then(|| ThinkTimeHead::new(parameters, config, channels)).transpose()?;
        Ok(Self { context, trunk, full_policy, from_to, value, think_time })
    }

    /// Whether its inputs must include the features of each legal move.
    pub fn reads_move_features(&self) -> bool {
        self.from_to.is_some() || self.think_time.is_some()
    }

    pub fn trunk(&self, tape: &Tape, inputs: &Inputs) -> Result<Squares> {
        let context = match &self.context {
            Some(encoder) => Some(encoder.forward(tape, inputs)?),
            None => None,
        };
        Ok(match &self.trunk {
            Trunk::Tower(tower) => {
                let last_block = tower.body(tape, &inputs.boards, context.as_ref())?;
                Squares { for_policy: tower.head(&last_block, &inputs.boards)?, last_block }
            }
            Trunk::Transformer(transformer) => {
                let tokens = transformer.forward(tape, inputs, context.as_ref())?;
                Squares { last_block: tokens.clone(), for_policy: tokens }
            }
        })
    }

    /// (legal moves, 1)
    pub fn policy(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        match (&self.full_policy, &self.from_to) {
            (Some(full), Some(from_to)) => {
                full.forward(squares, inputs)?.add(&from_to.forward(squares, inputs)?)
            }
            (Some(full), None) => full.forward(squares, inputs),
            (None, Some(from_to)) => from_to.forward(squares, inputs),
            (None, None) => bail!("the network has no head"),
        }
    }
}

impl ContextEncoder {
    fn new(parameters: &mut Parameters, player_width: usize, width: usize) -> Result<Self> {
        Ok(Self {
            player: Linear::new(parameters, "context.player", player_width, width, Activation::Identity)?,
            table: parameters.add(
                "context.occasion.weight",
                &[CONTEXT_TABLE_ROWS, width],
                Init::Normal(0.1),
            )?,
        })
    }

    /// (positions, width)
    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let player = self.player.project(&tape.input(&inputs.player)?)?;
        let features = tape.parameter(&self.table).lookup(&inputs.context_features)?;
        player.plus(&features)?.relu()
    }
}

impl FullPolicyHead {
    /// `None` for a network that has none.
    fn new(parameters: &mut Parameters, config: &MoveConfig) -> Result<Option<Self>> {
        Ok(match config.moves.network {
            MovesNetwork::Compact => None,
            MovesNetwork::Thesis => Some(Self::Dense(Box::new(DenseHead::new(parameters, config)?))),
            MovesNetwork::Maia3 => {
                Some(Self::DotProduct(DotProductHead::new(parameters, &config.moves.maia3)?.into()))
            }
            MovesNetwork::Lc0 => {
                let block =
                    ConvolutionBlock::new(parameters, "policy", config.moves.head_filters, policy::PLANES)?;
                Some(Self::Convolutional(Box::new(block)))
            }
        })
    }

    /// (legal moves, 1)
    fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let all_logits = match self {
            Self::Convolutional(block) => block.forward(squares, &inputs.boards.norm_groups)?,
            Self::Dense(head) => head.forward(squares, inputs)?,
            Self::DotProduct(head) => return head.forward(squares, inputs),
        };
        all_logits.lookup(&inputs.policy_indices)
    }
}

impl FromToHead {
    fn new(parameters: &mut Parameters, channels: usize, width: usize) -> Result<Self> {
        Ok(Self {
            squares: Linear::new(parameters, "pairs.ends", channels, 2 * width, Activation::Identity)?,
            table: parameters.add("pairs.glances.weight", &[MOVE_TABLE_ROWS, width], Init::Normal(0.1))?,
            logit: Linear::zeros(parameters, "pairs.logit", width, 1)?,
        })
    }

    /// (legal moves, 1)
    fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        // Each square has a vector as an origin, and then one as a target.
        let ends = self.squares.forward(squares)?; // (positions x 64, 2 x width)
        let moves = ends.lookup(&inputs.from_to_indices)?; // (legal moves, width)
        let features = squares.tape().parameter(&self.table).lookup(&inputs.move_features)?;
        self.logit.forward(&moves.add(&features)?.relu()?)
    }
}

impl DenseHead {
    fn new(parameters: &mut Parameters, config: &MoveConfig) -> Result<Self> {
        let config::Moves { head_filters, layers: hidden_layers, width, activation, .. } = config.moves;
        let player =
            Linear::new(parameters, "dense.player", player_width(config), width, Activation::Identity)?;
        let mut layers = Vec::new();
        for index in 0..=hidden_layers {
            let name = format!("dense.layers.{index}");
            let inputs = if index == 0 { SQUARES * head_filters } else { width };
            let outputs = if index == hidden_layers { policy::MOVES } else { width };
            layers.push(Linear::new(parameters, &name, inputs, outputs, Activation::Identity)?);
        }
        let activation = match activation {
            config::Activation::Relu => Activation::Relu,
            config::Activation::Swish => Activation::Swish,
            config::Activation::Tanh => Activation::Tanh,
        };
        Ok(Self { player, layers, activation })
    }

    /// (positions, [`policy::MOVES`])
    fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        // A layer on two concatenated inputs is the sum of a layer on each.
        let player = self.player.forward(&squares.tape().input(&inputs.player)?)?;
        let mut x = self.layers[0].project(squares)?.plus(&player)?; // (positions, width)
        for layer in &self.layers[1..] {
            x = layer.forward(&x.activate(self.activation)?)?;
        }
        Ok(x)
    }
}
