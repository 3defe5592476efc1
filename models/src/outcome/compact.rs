//! The `compact` forecast. A small network reads each side's view, and says how likely that side is to win and to draw.

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::OutcomeConfig;
use chessprint_games::Side;
use chessprint_nn::{
    Activation, Backend, Dropout, Init, InputRows, LookupTerms, Parameter, Parameters, layers::Linear,
};
use chessprint_store::Seed;
use rand::Rng;
use rayon::prelude::*;

use super::{
    Network, OutcomeInput,
    features::{Line, NUMBERS, PIECE_ENTRIES, PIECES},
    is_training,
};
use crate::Forward;

/// Each piece's entry counts for this much, so that the table is learnt more slowly than the rest. It is what overfits.
const PIECE_FACTOR: f32 = 0.25;

pub struct Compact {
    numbers: Linear,
    pieces: Parameter,
    hidden: Linear,
    verdict: Linear,
    settings: OutcomeConfig,
    backend: Backend,
}

impl Compact {
    pub fn new(parameters: &mut Parameters, settings: &OutcomeConfig) -> Result<Self> {
        let width = settings.outcome.width;
        Ok(Self {
            numbers: Linear::new(parameters, "numbers", NUMBERS, width, Activation::Identity)?,
            pieces: parameters.add("pieces.weight", &[PIECE_ENTRIES, width], Init::Constant(0.0))?,
            hidden: Linear::new(parameters, "hidden", width, width, Activation::Relu)?,
            verdict: Linear::new(parameters, "verdict", width, 2, Activation::Identity)?,
            settings: settings.clone(),
            backend: parameters.backend(),
        })
    }

    /// For each row of a game its numbers, its pieces' entries and their factors, and its seed.
    fn encode(&self, case: &OutcomeInput<'_>) -> (Vec<f32>, Vec<(u32, f32)>, Vec<Seed>) {
        let (line, own) = (Line::new(case.plies), &self.settings.outcome);
        let (mut numbers, mut pieces, mut seeds, mut rng) =
            (Vec::new(), Vec::new(), Vec::new(), case.noise.map(Seed::rng));
        for &ply in &case.cuts {
            let mut keeps = |dropout| rng.as_mut().is_none_or(|rng| !rng.random_bool(dropout));
            let ratings = if keeps(own.rating_dropout) {
                case.header.ratings_for(case.plies[ply].side())
            } else {
                [0; 2]
            };
            let factor = if own.piece_dropout < 1.0 && keeps(own.piece_dropout) { PIECE_FACTOR } else { 0.0 };
            for row in line.rows(ply, ratings, self.settings.clocks) {
                numbers.extend(row.numbers);
                pieces.extend(
                    row.pieces
                        .into_iter()
                        .map(|entry| (entry, factor))
                        .chain([(0, 0.0); PIECES])
                        .take(PIECES),
                );
                seeds.extend(case.noise.map(|seed| seed.at(seeds.len() as u64)));
            }
        }
        (numbers, pieces, seeds)
    }
}

impl Network for Compact {
    fn stage(self: Arc<Self>, cases: &[OutcomeInput<'_>]) -> Result<Forward> {
        let (backend, own) = (self.backend, &self.settings.outcome);
        let encoded: Vec<_> = cases.par_iter().with_min_len(16).map(|case| self.encode(case)).collect();
        let numbers = encoded.iter().flat_map(|game| &game.0).copied().collect();
        let numbers = InputRows::new(numbers, NUMBERS, backend)?;
        let is_training = is_training(cases);
        let pieces = encoded.iter().flat_map(|game| &game.1).copied();
        let pieces = LookupTerms::weighted(pieces, PIECES, own.width).stage(is_training, backend)?;
        let seeds: Vec<_> = encoded.iter().flat_map(|game| &game.2).copied().collect();
        let dropout =
            Dropout::new(0, Some(&seeds[..]).filter(|seeds| !seeds.is_empty()), own.dropout, backend)?;
        // A position's four outputs are the mover's win and draw, and then the opponent's.
        let movers = cases.iter().flat_map(|case| case.cuts.iter().map(|&ply| case.plies[ply].side()));
        let classes = (0..).step_by(4).zip(movers).flat_map(|(first, mover)| {
            let [white, black] = if mover == Side::White { [first, first + 2] } else { [first + 2, first] };
            [(white, 1.0), (white, 0.0), (white + 1, 0.5), (black + 1, 0.5), (black, 1.0), (black, 0.0)]
        });
        let classes = LookupTerms::weighted(classes, 2, 1).stage(is_training, backend)?;
        Ok(Box::new(move |tape| {
            let numbers = self.numbers.project(&tape.input(&numbers)?)?; // (2 x positions, width)
            let pieces = tape.parameter(&self.pieces).lookup(&pieces)?;
            let x = numbers.plus(&pieces)?.relu()?.dropout(dropout.as_ref())?;
            self.verdict.forward(&self.hidden.forward(&x)?)?.lookup(&classes)
        }))
    }
}
