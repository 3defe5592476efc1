//! The `compact` style network. Each move is the sum of a few looked-up features, read by one layer;
//! the moves of each phase of the game are averaged, and the averages projected to the game's vector.

pub(crate) mod features;

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::{self as config, StyleConfig};
use chessprint_games::{Timing, Windows};
use chessprint_nn::{
    Activation, Backend, Init, Lookup, LookupTerms, Parameter, Parameters, Segments, Tape, Value,
    layers::{LayerNorm, Linear},
};
use chessprint_store::{Array, Seed};
use rand::Rng;
use rayon::prelude::*;

use self::features::{DROPPED, ENTRIES, FEATURES};
use crate::{
    Opening,
    network::{Cost, Forward, Network},
};

pub struct Compact {
    table: Parameter,
    norm: LayerNorm,
    reader: Linear,
    projection: Linear,
    config: config::Compact,
    reads_clocks: bool,
    backend: Backend,
}

impl Compact {
    pub fn new(parameters: &mut Parameters, config: &config::Compact, style: &StyleConfig) -> Result<Self> {
        let config::Compact { width, hidden, phases, .. } = config;
        Ok(Self {
            table: parameters.add("features.weight", &[ENTRIES, *width], Init::Normal(0.1))?,
            norm: LayerNorm::new(parameters, "norm", *width)?,
            reader: Linear::new(parameters, "reader", *width, *hidden, Activation::Relu)?,
            projection: Linear::new(
                parameters,
                "projection",
                (phases.len() + 1) * hidden,
                style.embedding,
                Activation::Identity,
            )?,
            config: config.clone(),
            reads_clocks: style.clocks,
            backend: parameters.backend(),
        })
    }

    /// The table entries of each move that is not dropped, and how many such moves each phase of each game has.
    fn entries(&self, windows: &Windows, dropout: Option<Seed>) -> (Vec<u32>, Vec<u32>) {
        let config::Compact {
            phases,
            feature_dropout,
            game_feature_dropout,
            move_dropout,
            opening_dropout,
            ..
        } = &self.config;
        let mut kept = Vec::with_capacity(windows.turns().len() * FEATURES);
        let mut moves = vec![0; windows.lengths().len() * (phases.len() + 1)];
        for (game, turns) in windows.iter().enumerate() {
            // One byte decides for each feature, and the last for the whole move, or for the game's opening.
            let mut rng = dropout.map(|seed| seed.at(game as u64).rng());
            let mut draw = || {
                let mut draws = [u8::MAX; FEATURES + 1];
                rng.iter_mut().for_each(|rng| rng.fill(&mut draws));
                draws
            };
            let drops = |draw: u8, share: f64| draw < (share * 256.0) as u8;
            let of_game = draw();
            // A game loses its opening only if a few moves are left.
            let is_long = turns.last().is_some_and(|turn| turn.number >= Opening::MOVES + 3);
            let hides_opening = is_long && drops(of_game[FEATURES], *opening_dropout);
            let mut spent = f32::NAN;
            for turn in turns.iter().filter(|turn| !hides_opening || turn.number >= Opening::MOVES) {
                let timing = if self.reads_clocks { turn.timing } else { Timing::ABSENT };
                let last_spent = std::mem::replace(&mut spent, timing.spent);
                let of_move = draw();
                if drops(of_move[FEATURES], *move_dropout) {
                    continue;
                }
                let entries = features::entries(turn, timing, last_spent);
                let is_dropped = |at: usize| {
                    drops(of_move[at], *feature_dropout) || drops(of_game[at], *game_feature_dropout)
                };
                kept.extend((0..FEATURES).map(|at| if is_dropped(at) { DROPPED } else { entries[at] }));
                moves[game * (phases.len() + 1) + phases.partition_point(|&end| end <= turn.number)] += 1;
            }
        }
        (kept, moves)
    }

    fn embed(&self, tape: &Tape, features: &Lookup, phases: &Segments) -> Result<Value> {
        let moves = tape.parameter(&self.table).lookup(features)?; // (moves, width)
        let moves = self.reader.forward(&self.norm.forward(&moves)?)?; // (moves, hidden)
        let phases = moves.mean_pool(phases)?; // (games x phases, hidden)
        self.projection.forward(&phases) // (games, embedding)
    }
}

impl Network for Compact {
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let of_shard = |(shard, windows)| self.entries(windows, noise.map(|seeds| seeds[shard]));
        let (entries, moves): (Vec<_>, Vec<_>) = shards.par_iter().enumerate().map(of_shard).unzip();
        let features = LookupTerms::new(entries.concat(), FEATURES, self.config.width);
        let features = features.stage(noise.is_some(), self.backend)?;
        let phases = Segments::new(moves.concat(), self.backend)?;
        Ok(Box::new(move |tape| self.embed(tape, &features, &phases)))
    }

    fn inputs(&self, windows: &Windows) -> Result<Array> {
        let values = self.entries(windows, None).0.into_iter().map(|entry| entry as f32).collect();
        Ok(Array { shape: vec![windows.turns().len(), FEATURES], values })
    }

    fn cost(&self) -> Cost {
        let config::Compact { width, hidden, .. } = self.config;
        Cost { products: width * hidden, tower_products: 0, activations: 2 * width + hidden + FEATURES }
    }
}
