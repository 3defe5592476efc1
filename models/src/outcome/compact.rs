//! The `compact` outcome network.
//!
//! One small MLP reads a position from each side's perspective, and gives that side a logit for winning and one for
//! drawing. The draw's logit is the mean of the two.

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::OutcomeConfig;
use chessprint_games::Side;
use chessprint_nn::{
    Activation, Backend, Dropout, Init, InputRows, Lookup, LookupTerms, Parameter, Parameters, Tape, Value,
    layers::Linear,
};
use chessprint_store::Seed;
use rand::Rng;
use rayon::prelude::*;

use super::{
    features::{DENSE_FEATURES, GameEncoder, PIECE_SQUARE_ROWS},
    network::{MAX_PIECES, OutcomeInput, ResultNetwork, is_training, padded_pieces},
};
use crate::forward::Forward;

/// The factor of each piece's row. The piece-square table is what overfits, and this makes it learn more slowly.
const PIECE_FACTOR: f32 = 0.25;
/// Each perspective's logits: a win, and a draw.
const OUTPUTS: u32 = 2;
/// The fewest games that are worth a thread.
const GAMES_PER_TASK: usize = 16;

pub struct CompactNetwork {
    dense: Linear,
    piece_square_table: Parameter,
    hidden: Linear,
    output: Linear,
    config: OutcomeConfig,
    backend: Backend,
}

/// One game on the host. Each cut has two rows: the mover's perspective, and then the opponent's.
#[derive(Default)]
struct EncodedGame {
    /// (rows, [`DENSE_FEATURES`])
    dense: Vec<f32>,
    /// (rows, [`MAX_PIECES`]): a row of the piece-square table, and its factor.
    pieces: Vec<(u32, f32)>,
    /// In training, one for each row.
    dropout_seeds: Vec<Seed>,
}

/// One pass's inputs, on the device.
struct Inputs {
    dense: InputRows,
    pieces: Lookup,
    dropout: Option<Dropout>,
    /// From both perspectives' outputs to the logits of the three results.
    results: Lookup,
}

impl CompactNetwork {
    pub fn new(parameters: &mut Parameters, config: &OutcomeConfig) -> Result<Self> {
        let width = config.outcome.width;
        Ok(Self {
            dense: Linear::new(parameters, "numbers", DENSE_FEATURES, width, Activation::Identity)?,
            piece_square_table: parameters.add(
                "pieces.weight",
                &[PIECE_SQUARE_ROWS, width],
                Init::Constant(0.0),
            )?,
            hidden: Linear::new(parameters, "hidden", width, width, Activation::Relu)?,
            output: Linear::new(parameters, "verdict", width, OUTPUTS as usize, Activation::Identity)?,
            config: config.clone(),
            backend: parameters.backend(),
        })
    }

    fn encode(&self, game: &OutcomeInput<'_>) -> EncodedGame {
        let config = &self.config.outcome;
        let encoder = GameEncoder::new(game.plies);
        let mut rng = game.noise.map(Seed::rng);
        let mut drops = |probability| rng.as_mut().is_some_and(|rng| rng.random_bool(probability));
        let mut encoded = EncodedGame::default();
        for &ply in &game.cuts {
            let mover = game.plies[ply].side();
            let ratings = if drops(config.rating_dropout) { [0; 2] } else { game.header.ratings_for(mover) };
            // A dropout of 1 turns the table off outside training too.
            let keeps_pieces = config.piece_dropout < 1.0 && !drops(config.piece_dropout);
            let factor = if keeps_pieces { PIECE_FACTOR } else { 0.0 };
            for perspective in encoder.perspectives(ply, ratings, self.config.clocks) {
                encoded.dense.extend_from_slice(perspective.dense.as_slice());
                encoded.pieces.extend(padded_pieces(perspective.pieces.into_iter().map(|row| (row, factor))));
                if let Some(seed) = game.noise {
                    let row = encoded.dropout_seeds.len();
                    encoded.dropout_seeds.push(seed.at(row as u64));
                }
            }
        }
        encoded
    }

    fn inputs(&self, games: &[OutcomeInput<'_>]) -> Result<Inputs> {
        let backend = self.backend;
        let config = &self.config.outcome;
        let is_training = is_training(games);
        let encoded: Vec<_> =
            games.par_iter().with_min_len(GAMES_PER_TASK).map(|game| self.encode(game)).collect();

        let dense = encoded.iter().flat_map(|game| &game.dense).copied().collect();
        let pieces = encoded.iter().flat_map(|game| &game.pieces).copied();
        let seeds: Vec<_> = encoded.iter().flat_map(|game| &game.dropout_seeds).copied().collect();
        let seeds = if seeds.is_empty() { None } else { Some(&seeds[..]) };
        Ok(Inputs {
            dense: InputRows::new(dense, DENSE_FEATURES, backend)?,
            pieces: LookupTerms::weighted(pieces, MAX_PIECES, config.width).stage(is_training, backend)?,
            dropout: Dropout::new(0, seeds, config.dropout, backend)?,
            results: result_terms(games).stage(is_training, backend)?,
        })
    }

    /// (positions x 3, 1)
    fn forward(&self, tape: &Tape, inputs: &Inputs) -> Result<Value> {
        let dense = self.dense.project(&tape.input(&inputs.dense)?)?; // (positions x 2, width)
        let pieces = tape.parameter(&self.piece_square_table).lookup(&inputs.pieces)?;
        let x = dense.plus(&pieces)?.relu()?.dropout(inputs.dropout.as_ref())?;
        let outputs = self.output.forward(&self.hidden.forward(&x)?)?; // (positions x 2, 2)
        outputs.lookup(&inputs.results)
    }
}

/// Each result's logit as a weighted sum of two outputs. A position's four outputs are the mover's win and draw, and
/// then the opponent's.
fn result_terms(games: &[OutcomeInput<'_>]) -> LookupTerms {
    let mut terms = Vec::new();
    let mut mover_win = 0;
    for game in games {
        for &ply in &game.cuts {
            let opponent_win = mover_win + OUTPUTS;
            let is_white_to_move = game.plies[ply].side() == Side::White;
            let white_win = if is_white_to_move { mover_win } else { opponent_win };
            let black_win = if is_white_to_move { opponent_win } else { mover_win };
            let white_draw = white_win + 1;
            let black_draw = black_win + 1;
            // A win needs only one term, so its second has no weight.
            terms.extend([(white_win, 1.0), (white_win, 0.0)]);
            terms.extend([(white_draw, 0.5), (black_draw, 0.5)]);
            terms.extend([(black_win, 1.0), (black_win, 0.0)]);
            mover_win += 2 * OUTPUTS;
        }
    }
    LookupTerms::weighted(terms, 2, 1)
}

impl ResultNetwork for CompactNetwork {
    fn stage(self: Arc<Self>, games: &[OutcomeInput<'_>]) -> Result<Forward> {
        let inputs = self.inputs(games)?;
        Ok(Box::new(move |tape| self.forward(tape, &inputs)))
    }
}
