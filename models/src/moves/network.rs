//! The three move networks. Each is a tower, and a logit for each legal move from one or two heads.
//!
//! | Network | The player acts on | Heads |
//! |---|---|---|
//! | `thesis` | The first fully connected layer | Dense |
//! | `compact` | Every block of the tower | Pairs |
//! | `lc0` | Every block of the tower | lc0's own planes, plus pairs |

use anyhow::Result;
use chessprint_games::policy;
use chessprint_store::settings::{self, MovesNetwork};

use super::{
    features::{GLANCE_ENTRIES, OCCASION_ENTRIES, plane_count},
    inputs::{Inputs, player_width},
};
use crate::{
    Parameters, Tape, Value,
    layers::{ConvolutionBlock, Linear},
    ops::{Activation, Add, Relu, Swish, Tanh},
    parameters::Start,
    tower::{Sizes, Tower},
};

/// The width of the layer that judges who will win.
const JUDGE: usize = 32;

pub struct Network {
    context: Option<Context>,
    tower: Tower,
    planes: Option<ConvolutionBlock>,
    pairs: Option<Pairs>,
    dense: Option<Dense>,
    judge: [Linear; 2],
}

/// The player's vector, the ratings and the clocks, as one vector.
struct Context {
    player: Linear,
    occasion: Value,
}

/// Reads each legal move from its two squares and a few facts about it.
struct Pairs {
    ends: Linear,
    glances: Value,
    logit: Linear,
}

/// Fully connected layers on the flattened board joined with the player's vector, and then all 1,858 logits.
struct Dense {
    player: Linear,
    layers: Vec<Linear>,
    activation: settings::Activation,
}

impl Network {
    /// One that `is_bare` has only what an lc0 file holds.
    pub fn new(parameters: &mut Parameters, model: &settings::Model, is_bare: bool) -> Result<Self> {
        let settings::Moves { network, blocks, filters, squeeze_ratio, head_filters, context, .. } =
            model.moves;
        let (is_thesis, planes) = (network == MovesNetwork::Thesis, plane_count(network));
        let context = Some(context).filter(|_| !is_bare && !is_thesis);
        let policy = |parameters| {
            ConvolutionBlock::new(parameters, "policy", head_filters, policy::PLANES, Activation::None)
        };
        Ok(Self {
            context: context.map(|width| Context::new(parameters, player_width(model), width)).transpose()?,
            tower: Tower::new(
                parameters,
                Sizes { planes, blocks, filters, squeeze_ratio, head_filters, context },
            )?,
            planes: (network == MovesNetwork::Lc0).then(|| policy(&mut *parameters)).transpose()?,
            pairs: context
                .map(|_| Pairs::new(parameters, head_filters, model.moves.move_width))
                .transpose()?,
            dense: is_thesis.then(|| Dense::new(parameters, model)).transpose()?,
            judge: [
                Linear::new(parameters, "judge.hidden", head_filters, JUDGE, Activation::Relu)?,
                Linear::silent(parameters, "judge.logits", JUDGE, 3)?,
            ],
        })
    }

    pub fn reads_glances(&self) -> bool {
        self.pairs.is_some()
    }

    /// (positions x 64, head_filters)
    pub fn squares(&self, tape: &mut Tape, inputs: &Inputs) -> Result<Value> {
        let context = self.context.as_ref().map(|context| context.forward(tape, inputs)).transpose()?;
        self.tower.forward(tape, &inputs.boards, context.as_ref())
    }

    /// (legal moves, 1)
    pub fn policy(&self, tape: &mut Tape, inputs: &Inputs, squares: &Value) -> Result<Value> {
        let all = match (&self.planes, &self.dense) {
            (Some(planes), _) => Some(planes.forward(tape, squares, &inputs.boards.statistics)?),
            (_, dense) => dense.as_ref().map(|dense| dense.forward(tape, inputs, squares)).transpose()?,
        };
        let own = all.map(|all| tape.apply(inputs.places.clone(), [&all])).transpose()?;
        match (own, self.pairs.as_ref().map(|pairs| pairs.forward(tape, inputs, squares)).transpose()?) {
            (Some(own), Some(pairs)) => Ok(tape.apply(Add, [&own, &pairs])?),
            (own, pairs) => own.or(pairs).ok_or_else(|| anyhow::anyhow!("the network has no head")),
        }
    }

    /// (positions, 3): the mover wins, draws or loses.
    pub fn outcome(&self, tape: &mut Tape, inputs: &Inputs, squares: &Value) -> Result<Value> {
        let boards = tape.apply(inputs.boards.by_board.clone(), [squares])?;
        self.judge.iter().try_fold(boards, |x, layer| layer.forward(tape, &x))
    }
}

impl Context {
    fn new(parameters: &mut Parameters, player: usize, width: usize) -> Result<Self> {
        Ok(Self {
            player: Linear::new(parameters, "context.player", player, width, Activation::None)?,
            occasion: parameters.add(
                "context.occasion.weight",
                &[OCCASION_ENTRIES, width],
                Start::Normal(0.1),
            )?,
        })
    }

    fn forward(&self, tape: &mut Tape, inputs: &Inputs) -> Result<Value> {
        let player = tape.apply(inputs.player.clone(), [])?;
        let player = self.player.forward(tape, &player)?;
        let occasion = tape.apply(inputs.occasion.clone(), [&self.occasion])?;
        let sum = tape.apply(Add, [&player, &occasion])?;
        Ok(tape.apply(Relu, [&sum])?)
    }
}

impl Pairs {
    fn new(parameters: &mut Parameters, channels: usize, width: usize) -> Result<Self> {
        Ok(Self {
            ends: Linear::new(parameters, "pairs.ends", channels, 2 * width, Activation::None)?,
            glances: parameters.add("pairs.glances.weight", &[GLANCE_ENTRIES, width], Start::Normal(0.1))?,
            logit: Linear::silent(parameters, "pairs.logit", width, 1)?,
        })
    }

    fn forward(&self, tape: &mut Tape, inputs: &Inputs, squares: &Value) -> Result<Value> {
        let ends = self.ends.forward(tape, squares)?; // each square as an origin, then as a target
        let ends = tape.apply(inputs.ends.clone(), [&ends])?; // (legal moves, width)
        let glances = tape.apply(inputs.glances.clone(), [&self.glances])?;
        let moves = tape.apply(Add, [&ends, &glances])?;
        let moves = tape.apply(Relu, [&moves])?;
        self.logit.forward(tape, &moves)
    }
}

impl Dense {
    fn new(parameters: &mut Parameters, model: &settings::Model) -> Result<Self> {
        let settings::Moves { head_filters, layers, width, activation, .. } = model.moves;
        let player = Linear::new(parameters, "dense.player", player_width(model), width, Activation::None)?;
        let layer = |index| {
            let inputs = if index == 0 { 64 * head_filters } else { width };
            let outputs = if index == layers { policy::MOVES } else { width };
            Linear::new(parameters, &format!("dense.layers.{index}"), inputs, outputs, Activation::None)
        };
        Ok(Self { player, layers: (0..=layers).map(layer).collect::<Result<_>>()?, activation })
    }

    /// A layer on two joined inputs is the sum of a layer on each.
    fn forward(&self, tape: &mut Tape, inputs: &Inputs, squares: &Value) -> Result<Value> {
        let player = tape.apply(inputs.player.clone(), [])?;
        let (player, boards) = (self.player.forward(tape, &player)?, self.layers[0].forward(tape, squares)?);
        let mut x = tape.apply(Add, [&boards, &player])?; // (positions, width)
        for layer in &self.layers[1..] {
            x = match self.activation {
                settings::Activation::Relu => tape.apply(Relu, [&x]),
                settings::Activation::Swish => tape.apply(Swish, [&x]),
                settings::Activation::Tanh => tape.apply(Tanh, [&x]),
            }?;
            x = layer.forward(tape, &x)?;
        }
        Ok(x)
    }
}
