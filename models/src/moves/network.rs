//! The three move networks. Each is a tower, and a logit for each legal move from one or two heads.
//!
//! | Network | The player acts on | Heads |
//! |---|---|---|
//! | `thesis` | The first fully connected layer | Dense |
//! | `compact` | Every block of the tower | Pairs |
//! | `lc0` | Every block of the tower | lc0's own planes, plus pairs |

use anyhow::{Result, bail};
use chessprint_config::{self as config, MoveConfig, MovesNetwork};
use chessprint_games::policy;
use chessprint_nn::{Activation, Init, Parameter, Parameters, Tape, Value, layers::Linear};

use super::{
    features::{GLANCE_ENTRIES, OCCASION_ENTRIES, plane_count},
    inputs::{Inputs, player_width},
};
use crate::tower::{ConvolutionBlock, Sizes, Tower};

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
    occasion: Parameter,
}

/// Reads each legal move from its two squares and a few facts about it.
struct Pairs {
    ends: Linear,
    glances: Parameter,
    logit: Linear,
}

/// Fully connected layers on the flattened board joined with the player's vector, and then all 1,858 logits.
struct Dense {
    player: Linear,
    layers: Vec<Linear>,
    activation: Activation,
}

impl Network {
    /// One that `is_bare` has only what an lc0 file holds.
    pub fn new(parameters: &mut Parameters, model: &MoveConfig, is_bare: bool) -> Result<Self> {
        let config::Moves { network, blocks, filters, squeeze_ratio, head_filters, context, .. } =
            model.moves;
        let (is_thesis, planes) = (network == MovesNetwork::Thesis, plane_count(network));
        let context = Some(context).filter(|_| !is_bare && !is_thesis);
        let policy = |parameters| ConvolutionBlock::new(parameters, "policy", head_filters, policy::PLANES);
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
                Linear::zeros(parameters, "judge.logits", JUDGE, 3)?,
            ],
        })
    }

    pub fn reads_glances(&self) -> bool {
        self.pairs.is_some()
    }

    /// (positions x 64, head_filters)
    pub fn squares(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let context = self.context.as_ref().map(|context| context.forward(tape, inputs)).transpose()?;
        self.tower.forward(tape, &inputs.boards, context.as_ref())
    }

    /// (legal moves, 1)
    pub fn policy(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let of_all_moves = match (&self.planes, &self.dense) {
            (Some(planes), _) => Some(planes.forward(squares, &inputs.boards.groups)?),
            (None, Some(dense)) => Some(dense.forward(squares, inputs)?),
            (None, None) => None,
        };
        let of_legal_moves = of_all_moves.map(|logits| logits.lookup(&inputs.places)).transpose()?;
        let of_pairs = self.pairs.as_ref().map(|pairs| pairs.forward(squares, inputs)).transpose()?;
        match (of_legal_moves, of_pairs) {
            (Some(first), Some(second)) => first.add(&second),
            (Some(only), None) | (None, Some(only)) => Ok(only),
            (None, None) => bail!("the network has no head"),
        }
    }

    /// (positions, 3): the mover wins, draws or loses.
    pub fn outcome(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let [hidden, logits] = &self.judge;
        logits.forward(&hidden.forward(&squares.mean_pool(&inputs.by_board)?)?)
    }
}

impl Context {
    fn new(parameters: &mut Parameters, player: usize, width: usize) -> Result<Self> {
        Ok(Self {
            player: Linear::new(parameters, "context.player", player, width, Activation::Identity)?,
            occasion: parameters.add(
                "context.occasion.weight",
                &[OCCASION_ENTRIES, width],
                Init::Normal(0.1),
            )?,
        })
    }

    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let player = self.player.project(&tape.input(&inputs.player)?)?;
        let occasion = tape.parameter(&self.occasion).lookup(&inputs.occasion)?;
        player.plus(&occasion)?.relu()
    }
}

impl Pairs {
    fn new(parameters: &mut Parameters, channels: usize, width: usize) -> Result<Self> {
        Ok(Self {
            ends: Linear::new(parameters, "pairs.ends", channels, 2 * width, Activation::Identity)?,
            glances: parameters.add("pairs.glances.weight", &[GLANCE_ENTRIES, width], Init::Normal(0.1))?,
            logit: Linear::zeros(parameters, "pairs.logit", width, 1)?,
        })
    }

    fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let ends = self.ends.forward(squares)?; // each square as an origin, then as a target
        let ends = ends.lookup(&inputs.ends)?; // (legal moves, width)
        let glances = squares.tape().parameter(&self.glances).lookup(&inputs.glances)?;
        self.logit.forward(&ends.add(&glances)?.relu()?)
    }
}

impl Dense {
    fn new(parameters: &mut Parameters, model: &MoveConfig) -> Result<Self> {
        let config::Moves { head_filters, layers, width, activation, .. } = model.moves;
        let player =
            Linear::new(parameters, "dense.player", player_width(model), width, Activation::Identity)?;
        let layer = |index| {
            let inputs = if index == 0 { 64 * head_filters } else { width };
            let outputs = if index == layers { policy::MOVES } else { width };
            Linear::new(parameters, &format!("dense.layers.{index}"), inputs, outputs, Activation::Identity)
        };
        let activation = match activation {
            config::Activation::Relu => Activation::Relu,
            config::Activation::Swish => Activation::Swish,
            config::Activation::Tanh => Activation::Tanh,
        };
        Ok(Self { player, layers: (0..=layers).map(layer).collect::<Result<_>>()?, activation })
    }

    /// A layer on two joined inputs is the sum of a layer on each.
    fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let player = self.player.forward(&squares.tape().input(&inputs.player)?)?;
        let mut x = self.layers[0].project(squares)?.plus(&player)?; // (positions, width)
        for layer in &self.layers[1..] {
            x = layer.forward(&x.activate(self.activation)?)?;
        }
        Ok(x)
    }
}
