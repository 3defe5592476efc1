//! The paper's two networks (its sections 2.1 and 2.2). Sequences are laid out step by step: (plies x games, width).

use std::sync::Arc;

use anyhow::Result;
use chessprint_games::{Side, Turn};
use chessprint_store::{
    Seed,
    settings::{self, Board, OutcomeNetwork},
};
use shakmaty::{Color, Role};

use super::{Case, Network};
use crate::{
    Backend, Forward, Parameters, Tape, Value,
    layers::Linear,
    ops::{Activation, Add, Dropout, Lookup, Lstm, Numbers, Relu, Words},
    parameters::Start,
};

/// A board's inputs, and the most of them that are not zero.
const INPUTS: usize = 64 * 12;
const PIECES: usize = 32;
const ALGEBRAIC: [f32; 6] = [1.0, 3.0, 3.0, 5.0, 9.0, 10.0];
const CONTENT: usize = 32;
/// The inputs of the branch on ratings and names, and each of its layers.
const CONTEXT: [usize; 5] = [4, 4, 16, 12, 8];
const FUSED: usize = 64;

pub struct Paper {
    /// The first layer's input weights, as a table, since a board is nearly all zeros.
    boards: Value,
    layers: Vec<Recurrent>,
    content: Linear,
    fusion: Option<Fusion>,
    classes: Linear,
    settings: settings::Outcome,
    backend: Backend,
}

struct Recurrent {
    /// The first layer has the table instead.
    input: Option<Linear>,
    weight: Value,
    bias: Value,
}

/// A layer on two joined inputs is the sum of a layer on each.
struct Fusion {
    context: Vec<Linear>,
    of_context: Linear,
    of_content: Linear,
}

/// A pass's inputs.
struct Inputs {
    games: usize,
    boards: Lookup,
    last_step: Lookup,
    context: Numbers,
    /// After each LSTM layer, and then after each layer of the context.
    dropouts: Vec<Option<Dropout>>,
}

/// The inputs of a board that are not zero, with White's pieces first whoever is to move.
fn board(turn: &Turn, encoding: Board) -> impl Iterator<Item = (u32, f32)> {
    let is_turned = turn.side() == Side::Black;
    let pieces =
        [Color::White, Color::Black].into_iter().flat_map(|colour| Role::ALL.map(|role| (colour, role)));
    (0..).zip(pieces).flat_map(move |(piece, (colour, role))| {
        let squares = turn.pieces(colour ^ is_turned, role);
        let value = if encoding == Board::Algebraic { ALGEBRAIC[role as usize - 1] } else { 1.0 };
        if is_turned { squares.flip_vertical() } else { squares }
            .into_iter()
            .map(move |square| (12 * u32::from(square) + piece, value))
    })
}

impl Paper {
    pub fn new(parameters: &mut Parameters, settings: &settings::Outcome) -> Result<Self> {
        let (cells, is_fusion) = (&settings.cells, settings.network == OutcomeNetwork::Fusion);
        let boards =
            parameters.add("boards.weight", &[INPUTS, 4 * cells[0]], Start::Glorot(INPUTS + 4 * cells[0]))?;
        let layer = |(index, &width): (usize, &usize)| {
            let name = |part| format!("layers.{index}.{part}");
            let input = |below| {
                Linear::glorot(parameters, &name("input"), [cells[below], 4 * width], Activation::None)
            };
            Ok(Recurrent {
                input: index.checked_sub(1).map(input).transpose()?,
                weight: parameters.add(&name("weight"), &[4 * width, width], Start::Glorot(5 * width))?,
                bias: parameters.add(&name("bias"), &[4 * width], Start::Remembering)?,
            })
        };
        Ok(Self {
            boards,
            layers: cells.iter().enumerate().map(layer).collect::<Result<_>>()?,
            content: Linear::glorot(
                parameters,
                "content",
                [cells[cells.len() - 1], CONTENT],
                Activation::Relu,
            )?,
            fusion: is_fusion.then(|| Fusion::new(parameters)).transpose()?,
            classes: Linear::glorot(
                parameters,
                "classes",
                [if is_fusion { FUSED } else { CONTENT }, 3],
                Activation::None,
            )?,
            settings: settings.clone(),
            backend: parameters.backend(),
        })
    }

    /// Each cut of each case is a sequence of the boards after its plies, padded with zeros.
    fn inputs(&self, cases: &[Case<'_>]) -> Result<Inputs> {
        let (backend, settings::Outcome { plies, cells, dropout, .. }) = (self.backend, &self.settings);
        let games: Vec<_> = cases
            .iter()
            .flat_map(|case| case.cuts.iter().map(move |&cut| (case, &case.plies[..=cut])))
            .collect();
        let rows = || (1..=*plies).flat_map(|ply| games.iter().map(move |game| (ply, game)));
        let terms = rows().flat_map(|(ply, (_, plies))| {
            plies
                .get(ply)
                .into_iter()
                .flat_map(|turn| board(turn, self.settings.board))
                .chain([(0, 0.0); PIECES])
                .take(PIECES)
        });
        let (indices, factors) = terms.unzip();
        let of_steps: Option<Vec<Seed>> =
            rows().map(|(ply, (case, _))| Some(case.noise?.of("steps").at(ply as u64))).collect();
        let of_games: Option<Vec<Seed>> = games.iter().map(|(case, _)| case.noise).collect();
        let seeds = std::iter::repeat_n(&of_steps, cells.len())
            .chain(std::iter::repeat_n(&of_games, CONTEXT.len() - 1));
        let dropouts =
            seeds.enumerate().map(|(layer, seeds)| Dropout::of(layer, seeds.as_deref(), *dropout, backend));
        let last_step = ((plies - 1) * games.len()..plies * games.len()).map(|row| row as u32).collect();
        let context = games.iter().flat_map(|(case, _)| case.context).collect();
        Ok(Inputs {
            games: games.len(),
            boards: Lookup {
                factors: Some(Words::of_floats(factors, backend)?),
                ..Lookup::new(Words::new(indices, backend)?, PIECES, 4 * cells[0])
            },
            last_step: Lookup::new(Words::new(last_step, backend)?, 1, cells[cells.len() - 1]),
            context: Numbers { bits: Words::of_floats(context, backend)?, width: CONTEXT[0] },
            dropouts: dropouts.collect::<Result<_, _>>()?,
        })
    }

    fn forward(&self, tape: &mut Tape, inputs: &Inputs) -> Result<Value> {
        let (of_layers, of_context) = inputs.dropouts.split_at(self.layers.len());
        let mut x = tape.apply(inputs.boards.clone(), [&self.boards])?;
        for (layer, dropout) in self.layers.iter().zip(of_layers) {
            let gates = layer.input.as_ref().map_or(Ok(x.clone()), |input| input.forward(tape, &x))?; // (plies x games, 4 x cells)
            x = tape.apply(Lstm { sequences: inputs.games }, [&gates, &layer.weight, &layer.bias])?;
            x = tape.apply_any(dropout, x)?;
        }
        let last = tape.apply(inputs.last_step.clone(), [&x])?; // (games, cells)
        let mut x = self.content.forward(tape, &last)?;
        if let Some(fusion) = &self.fusion {
            let mut context = tape.apply(inputs.context.clone(), [])?;
            for (layer, dropout) in fusion.context.iter().zip(of_context) {
                context = layer.forward(tape, &context)?;
                context = tape.apply_any(dropout, context)?;
            }
            let halves = [fusion.of_context.forward(tape, &context)?, fusion.of_content.forward(tape, &x)?];
            x = tape.apply(Add, halves.each_ref())?;
            x = tape.apply(Relu, [&x])?;
        }
        self.classes.forward(tape, &x)
    }
}

impl Fusion {
    fn new(parameters: &mut Parameters) -> Result<Self> {
        let layer = |(index, &sizes)| {
            Linear::glorot(parameters, &format!("context.{index}"), sizes, Activation::Relu)
        };
        Ok(Self {
            context: CONTEXT.array_windows().enumerate().map(layer).collect::<Result<_>>()?,
            of_context: Linear::glorot(parameters, "of_context", [CONTEXT[4], FUSED], Activation::None)?,
            of_content: Linear::glorot(parameters, "of_content", [CONTENT, FUSED], Activation::None)?,
        })
    }
}

impl Network for Paper {
    fn stage(self: Arc<Self>, cases: &[Case<'_>]) -> Result<Forward> {
        let inputs = self.inputs(cases)?;
        Ok(Box::new(move |tape| self.forward(tape, &inputs)))
    }
}
