//! The `content` and `fusion` networks, from sections 2.1 and 2.2 of the paper that docs/glossary.md cites.
//!
//! In both, stacked LSTMs read the board after each ply. `fusion` adds a branch on the ratings and the players' names.
//! Sequences are time-major: (plies x sequences, width).

use std::sync::Arc;

use anyhow::Result;
use chessprint_config as config;
use chessprint_games::{Side, Turn};
use chessprint_nn::{
    Activation, Backend, Dropout, Init, InputRows, Lookup, LookupTerms, Parameter, Parameters, SQUARES, Tape,
    Value,
    layers::{Linear, Lstm},
};
use chessprint_store::Seed;
use shakmaty::{Color, Role};

use super::{
    network::{MAX_PIECES, OutcomeInput, RESULTS, ResultNetwork, is_training, padded_pieces},
    vocabulary::CONTEXT_INPUTS,
};
use crate::{feature_cross::role_index, forward::Forward};

/// Six roles of each colour.
const PIECE_KINDS: usize = 12;
const BOARD_INPUTS: usize = SQUARES * PIECE_KINDS;
/// A piece's input in the algebraic encoding, by role.
const ALGEBRAIC_VALUES: [f32; 6] = [1.0, 3.0, 3.0, 5.0, 9.0, 10.0];
/// An LSTM has this many pre-activations for each cell.
const GATES: usize = 4;
/// The output of the branch on the boards.
const CONTENT_WIDTH: usize = 32;
/// The output of each layer of the branch on ratings and names.
const CONTEXT_WIDTHS: [usize; 4] = [4, 16, 12, 8];
/// The output of the layer that joins the two branches.
const FUSED_WIDTH: usize = 64;

pub struct LstmNetwork {
    content: ContentBranch,
    fusion: Option<Fusion>,
    classifier: Linear,
    config: config::Outcome,
    backend: Backend,
}

/// From a sequence of boards to a vector.
struct ContentBranch {
    /// The first layer's input weights, as an embedding table, since a board is nearly all zeros.
    board_table: Parameter,
    layers: Vec<LstmLayer>,
    output: Linear,
}

struct LstmLayer {
    /// The first layer has the table instead.
    input: Option<Linear>,
    lstm: Lstm,
}

/// The branch on ratings and names, and the layer on both branches. A layer on two concatenated inputs is the sum of a
/// layer on each.
struct Fusion {
    context_layers: Vec<Linear>,
    from_context: Linear,
    from_content: Linear,
}

/// One cut of one game.
struct Sequence<'a> {
    game: &'a OutcomeInput<'a>,
    /// From the starting position up to the cut.
    plies: &'a [Turn],
}

/// One pass's inputs, on the device.
struct Inputs {
    sequences: usize,
    boards: Lookup,
    /// Finds each sequence's last step.
    last_step: Lookup,
    context: InputRows,
    /// One after each LSTM layer.
    lstm_dropouts: Vec<Option<Dropout>>,
    /// One after each layer of the context.
    context_dropouts: Vec<Option<Dropout>>,
}

impl LstmNetwork {
    /// The network that reads only the boards.
    pub fn content(parameters: &mut Parameters, config: &config::Outcome) -> Result<Self> {
        Ok(Self {
            content: ContentBranch::new(parameters, &config.cells)?,
            fusion: None,
            classifier: Linear::glorot(parameters, "classes", CONTENT_WIDTH, RESULTS, Activation::Identity)?,
            config: config.clone(),
            backend: parameters.backend(),
        })
    }

    /// The network that also reads the ratings and names.
    pub fn fusion(parameters: &mut Parameters, config: &config::Outcome) -> Result<Self> {
        Ok(Self {
            content: ContentBranch::new(parameters, &config.cells)?,
            fusion: Some(Fusion::new(parameters)?),
            classifier: Linear::glorot(parameters, "classes", FUSED_WIDTH, RESULTS, Activation::Identity)?,
            config: config.clone(),
            backend: parameters.backend(),
        })
    }

    fn inputs(&self, games: &[OutcomeInput<'_>]) -> Result<Inputs> {
        let backend = self.backend;
        let config::Outcome { plies, cells, .. } = &self.config;
        let is_training = is_training(games);
        let mut sequences = Vec::new();
        for game in games {
            sequences.extend(game.cuts.iter().map(|&cut| Sequence { game, plies: &game.plies[..=cut] }));
        }

        let last_step_rows = (plies - 1) * sequences.len()..plies * sequences.len();
        let last_step_rows = last_step_rows.map(|row| row as u32).collect();
        let context = sequences.iter().flat_map(|sequence| sequence.game.context).collect();
        let step_seeds: Option<Vec<Seed>> = self
            .steps(&sequences)
            .map(|(ply, sequence)| Some(sequence.game.noise?.of("steps").at(ply as u64)))
            .collect();
        let sequence_seeds: Option<Vec<Seed>> =
            sequences.iter().map(|sequence| sequence.game.noise).collect();
        Ok(Inputs {
            sequences: sequences.len(),
            boards: self.board_terms(&sequences).stage(is_training, backend)?,
            last_step: LookupTerms::new(last_step_rows, 1, cells[cells.len() - 1])
                .stage(is_training, backend)?,
            context: InputRows::new(context, CONTEXT_INPUTS, backend)?,
            lstm_dropouts: self.dropouts(0, cells.len(), step_seeds.as_deref())?,
            context_dropouts: self.dropouts(cells.len(), CONTEXT_WIDTHS.len(), sequence_seeds.as_deref())?,
        })
    }

    /// The ply and the sequence of each row, time-major. The first step is the board after one ply.
    fn steps<'a>(&self, sequences: &'a [Sequence<'a>]) -> impl Iterator<Item = (usize, &'a Sequence<'a>)> {
        (1..=self.config.plies).flat_map(move |ply| sequences.iter().map(move |sequence| (ply, sequence)))
    }

    /// Each step's pieces. After its cut, a sequence is padded with empty boards.
    fn board_terms(&self, sequences: &[Sequence<'_>]) -> LookupTerms {
        let encoding = self.config.board;
        let terms = self.steps(sequences).flat_map(|(ply, sequence)| {
            let turn = sequence.plies.get(ply);
            padded_pieces(turn.into_iter().flat_map(move |turn| nonzero_inputs(turn, encoding)))
        });
        LookupTerms::weighted(terms, MAX_PIECES, GATES * self.config.cells[0])
    }

    /// For so many layers, numbered from `first_layer` so that each has a mask of its own.
    fn dropouts(
        &self,
        first_layer: usize,
        layers: usize,
        seeds: Option<&[Seed]>,
    ) -> Result<Vec<Option<Dropout>>> {
        (first_layer..first_layer + layers)
            .map(|layer| Dropout::new(layer, seeds, self.config.dropout, self.backend))
            .collect()
    }

    /// (sequences, [`RESULTS`])
    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let mut x = self.content.forward(tape, inputs)?;
        if let Some(fusion) = &self.fusion {
            x = fusion.forward(tape, &x, inputs)?;
        }
        self.classifier.forward(&x)
    }
}

impl ResultNetwork for LstmNetwork {
    fn stage(self: Arc<Self>, games: &[OutcomeInput<'_>]) -> Result<Forward> {
        let inputs = self.inputs(games)?;
        Ok(Box::new(move |tape| self.forward(tape, &inputs)))
    }
}

impl ContentBranch {
    /// `cells` has each LSTM layer's width.
    fn new(parameters: &mut Parameters, cells: &[usize]) -> Result<Self> {
        let first_gates = GATES * cells[0];
        let init = Init::Glorot(BOARD_INPUTS + first_gates);
        let board_table = parameters.add("boards.weight", &[BOARD_INPUTS, first_gates], init)?;
        let mut layers = Vec::new();
        for (index, &width) in cells.iter().enumerate() {
            let name = format!("layers.{index}");
            let input = if index == 0 {
                None
            } else {
                let name = format!("{name}.input");
                Some(Linear::glorot(
                    parameters,
                    &name,
                    cells[index - 1],
                    GATES * width,
                    Activation::Identity,
                )?)
            };
            layers.push(LstmLayer { input, lstm: Lstm::new(parameters, &name, width)? });
        }
        let last_width = cells[cells.len() - 1];
        let output = Linear::glorot(parameters, "content", last_width, CONTENT_WIDTH, Activation::Relu)?;
        Ok(Self { board_table, layers, output })
    }

    /// (sequences, [`CONTENT_WIDTH`])
    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let mut x = tape.parameter(&self.board_table).lookup(&inputs.boards)?;
        for (layer, dropout) in self.layers.iter().zip(&inputs.lstm_dropouts) {
            if let Some(input) = &layer.input {
                x = input.forward(&x)?; // (plies x sequences, 4 x cells)
            }
            x = layer.lstm.forward(&x, inputs.sequences)?.dropout(dropout.as_ref())?; // (plies x sequences, cells)
        }
        self.output.forward(&x.lookup(&inputs.last_step)?)
    }
}

impl Fusion {
    fn new(parameters: &mut Parameters) -> Result<Self> {
        let mut context_layers = Vec::new();
        let mut width = CONTEXT_INPUTS;
        for (index, outputs) in CONTEXT_WIDTHS.into_iter().enumerate() {
            let name = format!("context.{index}");
            context_layers.push(Linear::glorot(parameters, &name, width, outputs, Activation::Relu)?);
            width = outputs;
        }
        Ok(Self {
            context_layers,
            from_context: Linear::glorot(parameters, "of_context", width, FUSED_WIDTH, Activation::Identity)?,
            from_content: Linear::glorot(
                parameters,
                "of_content",
                CONTENT_WIDTH,
                FUSED_WIDTH,
                Activation::Identity,
            )?,
        })
    }

    /// (sequences, [`FUSED_WIDTH`])
    fn forward(&self, tape: &Tape, content: &Value, inputs: &Inputs) -> Result<Value> {
        let mut context = tape.input(&inputs.context)?;
        for (layer, dropout) in self.context_layers.iter().zip(&inputs.context_dropouts) {
            context = layer.forward(&context)?.dropout(dropout.as_ref())?;
        }
        let context = self.from_context.forward(&context)?;
        self.from_content.project(content)?.plus(&context)?.relu()
    }
}

/// The index and value of each input that is not zero. The board is the real one, with White's pieces first, whoever
/// is to move.
fn nonzero_inputs(turn: &Turn, encoding: config::Board) -> impl Iterator<Item = (u32, f32)> {
    let pieces =
        [Color::White, Color::Black].into_iter().flat_map(|colour| Role::ALL.map(|role| role.of(colour)));
    pieces.zip(0..).flat_map(move |(piece, kind)| {
        let squares = match turn.side() {
            Side::White => turn.pieces(piece.color, piece.role),
            Side::Black => turn.pieces(!piece.color, piece.role).flip_vertical(),
        };
        let value = match encoding {
            config::Board::Bitmap => 1.0,
            config::Board::Algebraic => ALGEBRAIC_VALUES[role_index(piece.role)],
        };
        squares.into_iter().map(move |square| (PIECE_KINDS as u32 * u32::from(square) + kind, value))
    })
}
