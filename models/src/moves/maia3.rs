//! Maia-3's architecture: a post-norm transformer with a token for each square, whose attention has a bias that is made
//! from the whole board.

use anyhow::Result;
use chessprint_config::{self as config, MovesNetwork};
use chessprint_games::PackedMove;
use chessprint_nn::{
    Activation, Backend, Init, Lookup, LookupTerms, Parameter, Parameters, SQUARES, Tape, Value,
    layers::{LayerNorm, Linear},
};
use shakmaty::{MoveList, Role};

use super::{
    inputs::{Inputs, MoveInput, known_or_assumed, square_row},
    planes::plane_count,
};

/// A rating's vector lies between two that are learnt, by its share of this.
const RATING_RANGE: f32 = 5000.0;
const PROMOTIONS: [Role; 4] = [Role::Queen, Role::Rook, Role::Bishop, Role::Knight];

pub struct SquareTransformer {
    marks: Linear,
    /// (2, rating_width)
    rating_ends: Parameter,
    ratings: Linear,
    /// From the context vector to what is added to every token.
    condition: Option<Linear>,
    blocks: Vec<Block>,
    /// From a head's mixture to its 64 x 64 scores. All blocks share it.
    templates: Linear,
    norm: LayerNorm,
}

struct Block {
    bias: AttentionBias,
    qkv: Linear,
    output: Linear,
    attention_gain: Parameter,
    expand: Linear,
    contract: Linear,
    adapter: Option<Adapter>,
    mlp_gain: Parameter,
    heads: usize,
}

/// A low-rank linear branch beside a block's MLP. It starts at zero.
struct Adapter {
    down: Linear,
    up: Linear,
}

/// From a board's tokens to each head's mixture of the templates.
struct AttentionBias {
    /// `None` if the board is the mean of its tokens.
    squares: Option<Linear>,
    hidden: Linear,
    hidden_norm: LayerNorm,
    mixture: Linear,
    mixture_norm: LayerNorm,
}

/// A move's logit is the scaled dot product of its two squares' vectors, and for a promotion a term for the piece.
pub struct DotProductHead {
    origins: Linear,
    targets: Linear,
    promotions: Linear,
}

/// What only this network needs of some positions.
pub struct TokenInputs {
    /// (positions x 2): the mover's and the opponent's rating, from the two ends.
    ratings: Lookup,
    position_of_square: Lookup,
    /// These have a row for each legal move.
    origins: Lookup,
    targets: Lookup,
    promotions: Lookup,
}

impl TokenInputs {
    pub fn new(
        positions: &[MoveInput<'_>],
        legal_moves: &[MoveList],
        sizes: &config::Maia3,
        is_training: bool,
        backend: Backend,
    ) -> Result<Self> {
        let mut ratings = Vec::new();
        for rating in positions.iter().flat_map(|input| input.ratings) {
            let share = (f32::from(known_or_assumed(rating)) / RATING_RANGE).min(1.0);
            // The end that its authors call low grows with the rating.
            ratings.extend([(0, share), (1, 1.0 - share)]);
        }
        let root_of_width = (sizes.policy_width as f32).sqrt();
        let mut origins = Vec::new();
        let mut targets = Vec::new();
        let mut promotions = Vec::new();
        for (board, moves) in legal_moves.iter().enumerate() {
            for played in moves.iter().copied().map(PackedMove::new) {
                let target = square_row(board, played.to());
                origins.push((square_row(board, played.from()) as u32, root_of_width.recip()));
                targets.push(target as u32);
                promotions.push(match PROMOTIONS.iter().position(|&role| played.promotion() == Some(role)) {
                    Some(piece) => ((target * PROMOTIONS.len() + piece) as u32, root_of_width),
                    None => (0, 0.0),
                });
            }
        }
        let position_of_square =
            (0..positions.len() * SQUARES).map(|square| (square / SQUARES) as u32).collect();
        Ok(Self {
            ratings: LookupTerms::weighted(ratings, 2, sizes.rating_width).stage(is_training, backend)?,
            position_of_square: LookupTerms::new(position_of_square, 1, sizes.width())
                .stage(is_training, backend)?,
            origins: LookupTerms::weighted(origins, 1, sizes.policy_width).stage(is_training, backend)?,
            targets: LookupTerms::new(targets, 1, sizes.policy_width).stage(is_training, backend)?,
            promotions: LookupTerms::weighted(promotions, 1, 1).stage(is_training, backend)?,
        })
    }
}

impl SquareTransformer {
    pub fn new(parameters: &mut Parameters, moves: &config::Moves, context: Option<usize>) -> Result<Self> {
        let sizes = &moves.maia3;
        let width = sizes.width();
        let marks = plane_count(MovesNetwork::Maia3);
        let mut blocks = Vec::new();
        for index in 0..sizes.blocks {
            blocks.push(Block::new(
                parameters,
                &format!("transformer.blocks.{index}"),
                sizes,
                moves.adapter_rank,
            )?);
        }
        let condition =
            context.map(|context| Linear::zeros(parameters, "transformer.condition", context, width));
        Ok(Self {
            condition: condition.transpose()?,
            marks: Linear::new(parameters, "transformer.marks", marks, width, Activation::Identity)?,
            rating_ends: parameters.add(
                "transformer.rating_ends.weight",
                &[2, sizes.rating_width],
                Init::Normal(1.0),
            )?,
            ratings: Linear::without_bias(parameters, "transformer.ratings", 2 * sizes.rating_width, width)?,
            blocks,
            templates: Linear::without_bias(
                parameters,
                "transformer.templates",
                sizes.bias_templates,
                SQUARES * SQUARES,
            )?,
            norm: LayerNorm::new(parameters, "transformer.norm", width)?,
        })
    }

    /// (positions x 64, width). `context` is (positions, context).
    pub fn forward(&self, tape: &Tape, inputs: &Inputs, context: Option<&Value>) -> Result<Value> {
        let tokens = inputs.tokens()?;
        let ratings = tape.parameter(&self.rating_ends).lookup(&tokens.ratings)?;
        let mut whole_board = self.ratings.forward(&ratings)?; // (positions, width)
        if let (Some(layer), Some(context)) = (&self.condition, context) {
            whole_board = layer.project(context)?.plus(&whole_board)?;
        }
        let marks = self.marks.project(&tape.planes(&inputs.boards.planes)?)?;
        let mut x = marks.plus(&whole_board.lookup(&tokens.position_of_square)?)?;
        for block in &self.blocks {
            x = block.forward(&x, &self.templates, inputs)?;
        }
        self.norm.forward(&x)
    }
}

impl Block {
    fn new(
        parameters: &mut Parameters,
        name: &str,
        sizes: &config::Maia3,
        adapter_rank: usize,
    ) -> Result<Self> {
        let width = sizes.width();
        let mut adapter = None;
        if adapter_rank > 0 {
            adapter = Some(Adapter {
                down: Linear::without_bias(parameters, &format!("{name}.adapter.down"), width, adapter_rank)?,
                up: Linear::zeros(parameters, &format!("{name}.adapter.up"), adapter_rank, width)?,
            });
        }
        Ok(Self {
            adapter,
            bias: AttentionBias::new(parameters, &format!("{name}.bias"), sizes)?,
            qkv: Linear::without_bias(parameters, &format!("{name}.qkv"), width, 3 * width)?,
            output: Linear::without_bias(parameters, &format!("{name}.output"), width, width)?,
            attention_gain: parameters.add(
                &format!("{name}.attention_norm.weight"),
                &[width],
                Init::Constant(1.0),
            )?,
            expand: Linear::new(parameters, &format!("{name}.expand"), width, sizes.mlp, Activation::Gelu)?,
            contract: Linear::new(
                parameters,
                &format!("{name}.contract"),
                sizes.mlp,
                width,
                Activation::Identity,
            )?,
            mlp_gain: parameters.add(&format!("{name}.mlp_norm.weight"), &[width], Init::Constant(1.0))?,
            heads: sizes.heads,
        })
    }

    fn forward(&self, x: &Value, templates: &Linear, inputs: &Inputs) -> Result<Value> {
        let tape = x.tape();
        let bias = templates.forward(&self.bias.forward(x, inputs)?)?; // (positions x heads, 64 x 64)
        let mixed = self.qkv.forward(x)?.board_attention(&bias, self.heads)?;
        let x = x.add_rms_norm(&self.output.forward(&mixed)?, &tape.parameter(&self.attention_gain))?;
        let mut branch = self.contract.forward(&self.expand.forward(&x)?)?;
        if let Some(Adapter { down, up }) = &self.adapter {
            branch = up.project(&down.forward(&x)?)?.plus(&branch)?;
        }
        x.add_rms_norm(&branch, &tape.parameter(&self.mlp_gain))
    }
}

impl AttentionBias {
    fn new(parameters: &mut Parameters, name: &str, sizes: &config::Maia3) -> Result<Self> {
        let config::Maia3 { square_summary, bias_hidden, .. } = *sizes;
        let mut squares = None;
        let mut board_width = sizes.width();
        if square_summary > 0 {
            let name = format!("{name}.squares");
            squares =
                Some(Linear::new(parameters, &name, sizes.width(), square_summary, Activation::Identity)?);
            board_width = SQUARES * square_summary;
        }
        let mixtures = sizes.heads * sizes.bias_templates;
        Ok(Self {
            squares,
            hidden: Linear::new(
                parameters,
                &format!("{name}.hidden"),
                board_width,
                bias_hidden,
                Activation::Gelu,
            )?,
            hidden_norm: LayerNorm::new(parameters, &format!("{name}.hidden_norm"), bias_hidden)?,
            mixture: Linear::new(
                parameters,
                &format!("{name}.mixture"),
                bias_hidden,
                mixtures,
                Activation::Gelu,
            )?,
            mixture_norm: LayerNorm::new(parameters, &format!("{name}.mixture_norm"), mixtures)?,
        })
    }

    /// (positions, heads x templates)
    fn forward(&self, x: &Value, inputs: &Inputs) -> Result<Value> {
        let board = match &self.squares {
            Some(layer) => layer.forward(x)?,
            None => x.mean_pool(&inputs.squares_by_position)?,
        };
        let hidden = self.hidden_norm.forward(&self.hidden.forward(&board)?)?;
        self.mixture_norm.forward(&self.mixture.forward(&hidden)?)
    }
}

impl DotProductHead {
    pub fn new(parameters: &mut Parameters, sizes: &config::Maia3) -> Result<Self> {
        Ok(Self {
            origins: Linear::without_bias(parameters, "policy.origins", sizes.width(), sizes.policy_width)?,
            targets: Linear::without_bias(parameters, "policy.targets", sizes.width(), sizes.policy_width)?,
            promotions: Linear::without_bias(
                parameters,
                "policy.promotions",
                sizes.policy_width,
                PROMOTIONS.len(),
            )?,
        })
    }

    /// (legal moves, 1)
    pub fn forward(&self, squares: &Value, inputs: &Inputs) -> Result<Value> {
        let tokens = inputs.tokens()?;
        let origins = self.origins.forward(squares)?.lookup(&tokens.origins)?;
        let as_targets = self.targets.forward(squares)?;
        let promotions = self.promotions.forward(&as_targets)?.lookup(&tokens.promotions)?;
        origins.row_dot(&as_targets.lookup(&tokens.targets)?)?.add(&promotions)
    }
}
