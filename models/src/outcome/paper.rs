//! The paper's two networks (its sections 2.1 and 2.2). Sequences are laid out step by step: (plies x games, width).

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::{self as config, Board, OutcomeNetwork};
use chessprint_games::{Side, Turn};
use chessprint_nn::{
    Activation, Backend, Dropout, Init, InputRows, Lookup, LookupTerms, Parameter, Parameters, Tape, Value,
    layers::{Linear, Lstm},
};
use chessprint_store::Seed;
use shakmaty::{Color, Role};

use super::{Network, OutcomeInput, is_training};
use crate::Forward;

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
    boards: Parameter,
    layers: Vec<Recurrent>,
    content: Linear,
    fusion: Option<Fusion>,
    classes: Linear,
    settings: config::Outcome,
    backend: Backend,
}

struct Recurrent {
    /// The first layer has the table instead.
    input: Option<Linear>,
    lstm: Lstm,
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
    context: InputRows,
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
    pub fn new(parameters: &mut Parameters, settings: &config::Outcome) -> Result<Self> {
        let cells = &settings.cells;
        let is_fusion = settings.network == OutcomeNetwork::Fusion;
        let boards =
            parameters.add("boards.weight", &[INPUTS, 4 * cells[0]], Init::Glorot(INPUTS + 4 * cells[0]))?;
        let mut layers = Vec::new();
        for (index, &width) in cells.iter().enumerate() {
            let name = format!("layers.{index}");
            let input = match index.checked_sub(1) {
                Some(below) => Some(Linear::glorot(
                    parameters,
                    &format!("{name}.input"),
                    cells[below],
                    4 * width,
                    Activation::Identity,
                )?),
                None => None,
            };
            layers.push(Recurrent { input, lstm: Lstm::new(parameters, &name, width)? });
        }
        let last_width = if is_fusion { FUSED } else { CONTENT };
        Ok(Self {
            boards,
            layers,
            content: Linear::glorot(
                parameters,
                "content",
                cells[cells.len() - 1],
                CONTENT,
                Activation::Relu,
            )?,
            fusion: is_fusion.then(|| Fusion::new(parameters)).transpose()?,
            classes: Linear::glorot(parameters, "classes", last_width, 3, Activation::Identity)?,
            settings: settings.clone(),
            backend: parameters.backend(),
        })
    }

    /// Each cut of each case is a sequence of the boards after its plies, padded with zeros.
    fn inputs(&self, cases: &[OutcomeInput<'_>]) -> Result<Inputs> {
        let (backend, config::Outcome { plies, cells, dropout, .. }) = (self.backend, &self.settings);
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
        let of_steps: Option<Vec<Seed>> =
            rows().map(|(ply, (case, _))| Some(case.noise?.of("steps").at(ply as u64))).collect();
        let of_games: Option<Vec<Seed>> = games.iter().map(|(case, _)| case.noise).collect();
        let seeds = std::iter::repeat_n(&of_steps, cells.len())
            .chain(std::iter::repeat_n(&of_games, CONTEXT.len() - 1));
        let dropouts =
            seeds.enumerate().map(|(layer, seeds)| Dropout::new(layer, seeds.as_deref(), *dropout, backend));
        let last_step = ((plies - 1) * games.len()..plies * games.len()).map(|row| row as u32).collect();
        let context = games.iter().flat_map(|(case, _)| case.context).collect();
        let is_training = is_training(cases);
        Ok(Inputs {
            games: games.len(),
            boards: LookupTerms::weighted(terms, PIECES, 4 * cells[0]).stage(is_training, backend)?,
            last_step: LookupTerms::new(last_step, 1, cells[cells.len() - 1]).stage(is_training, backend)?,
            context: InputRows::new(context, CONTEXT[0], backend)?,
            dropouts: dropouts.collect::<Result<_>>()?,
        })
    }

    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let (layer_dropouts, context_dropouts) = inputs.dropouts.split_at(self.layers.len());
        let mut x = tape.parameter(&self.boards).lookup(&inputs.boards)?;
        for (layer, dropout) in self.layers.iter().zip(layer_dropouts) {
            if let Some(input) = &layer.input {
                x = input.forward(&x)?; // (plies x games, 4 x cells)
            }
            x = layer.lstm.forward(&x, inputs.games)?.dropout(dropout.as_ref())?;
        }
        let mut x = self.content.forward(&x.lookup(&inputs.last_step)?)?; // (games, CONTENT)
        if let Some(fusion) = &self.fusion {
            let mut context = tape.input(&inputs.context)?;
            for (layer, dropout) in fusion.context.iter().zip(context_dropouts) {
                context = layer.forward(&context)?.dropout(dropout.as_ref())?;
            }
            let context = fusion.of_context.forward(&context)?;
            x = fusion.of_content.project(&x)?.plus(&context)?.relu()?;
        }
        self.classes.forward(&x)
    }
}

impl Fusion {
    fn new(parameters: &mut Parameters) -> Result<Self> {
        let mut context = Vec::new();
        for (index, &[inputs, outputs]) in CONTEXT.array_windows().enumerate() {
            context.push(Linear::glorot(
                parameters,
                &format!("context.{index}"),
                inputs,
                outputs,
                Activation::Relu,
            )?);
        }
        Ok(Self {
            context,
            of_context: Linear::glorot(parameters, "of_context", CONTEXT[4], FUSED, Activation::Identity)?,
            of_content: Linear::glorot(parameters, "of_content", CONTENT, FUSED, Activation::Identity)?,
        })
    }
}

impl Network for Paper {
    fn stage(self: Arc<Self>, cases: &[OutcomeInput<'_>]) -> Result<Forward> {
        let inputs = self.inputs(cases)?;
        Ok(Box::new(move |tape| self.forward(tape, &inputs)))
    }
}
