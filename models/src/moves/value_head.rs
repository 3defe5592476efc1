//! From a board to the logits of a win, a draw and a loss for the mover.

use anyhow::Result;
use chessprint_config::{self as config, MovesNetwork};
use chessprint_nn::{
    Activation, Parameters, SQUARES, Value,
    layers::{LayerNorm, Linear},
};

use super::{inputs::Inputs, network::Squares};

pub const RESULTS: usize = 3;
/// What the names of the tensors of a head like lc0's start with.
pub const LC0_PREFIX: &str = "value.";
/// The same for our own small head.
pub const OWN_PREFIX: &str = "judge.";
const SMALL_HIDDEN_WIDTH: usize = 32;

pub struct ValueHead {
    board: BoardSummary,
    hidden: Linear,
    logits: Linear,
}

/// How a board's squares become one row.
enum BoardSummary {
    Mean,
    /// Maia-3's.
    NormalisedMean(LayerNorm),
    /// lc0's: a few numbers for each square of the tower's last block.
    Flattened(Linear),
}

impl ValueHead {
    pub fn new(parameters: &mut Parameters, sizes: &config::Moves) -> Result<Self> {
        let config::Moves { filters, head_filters, value_filters, value_width, .. } = *sizes;
        if sizes.network == MovesNetwork::Maia3 {
            let width = sizes.maia3.width();
            let board = BoardSummary::NormalisedMean(LayerNorm::new(parameters, "chances.norm", width)?);
            Self::over(board, parameters, "chances", width, value_width)
        } else if value_filters > 0 {
            let squares = Linear::new(parameters, "value.squares", filters, value_filters, Activation::Relu)?;
            Self::over(
                BoardSummary::Flattened(squares),
                parameters,
                "value",
                SQUARES * value_filters,
                value_width,
            )
        } else {
            Self::over(BoardSummary::Mean, parameters, "judge", head_filters, SMALL_HIDDEN_WIDTH)
        }
    }

    fn over(
        board: BoardSummary,
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        width: usize,
    ) -> Result<Self> {
        Ok(Self {
            board,
            hidden: Linear::new(parameters, &format!("{name}.hidden"), inputs, width, Activation::Relu)?,
            logits: Linear::zeros(parameters, &format!("{name}.logits"), width, RESULTS)?,
        })
    }

    /// False if it has never had a game's result to learn from.
    pub fn has_learnt(&self) -> Result<bool> {
        Ok(!self.logits.is_zero()?)
    }

    /// (positions, [`RESULTS`])
    pub fn forward(&self, squares: &Squares, inputs: &Inputs) -> Result<Value> {
        let mean = || squares.for_policy.mean_pool(&inputs.squares_by_position);
        let board = match &self.board {
            BoardSummary::Mean => mean()?,
            BoardSummary::NormalisedMean(norm) => norm.forward(&mean()?)?,
            BoardSummary::Flattened(layer) => layer.forward(&squares.last_block)?,
        };
        self.logits.forward(&self.hidden.forward(&board)?)
    }
}
