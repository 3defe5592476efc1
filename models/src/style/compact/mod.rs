//! The `compact` style network.
//!
//! Each move is the sum of its feature crosses' embeddings, followed by one hidden layer. The moves of each phase of
//! the game are averaged, and the averages are projected to the game's embedding.

pub mod features;

use std::{mem, sync::Arc};

use anyhow::Result;
use chessprint_config::{self as config, StyleConfig};
use chessprint_games::{Timing, Turn, Windows};
use chessprint_nn::{
    Activation, Backend, Init, Lookup, LookupTerms, Parameter, Parameters, Segments, Tape, Value,
    layers::{LayerNorm, Linear},
};
use chessprint_store::{Array, Seed};
use rand::Rng;
use rayon::prelude::*;

use self::features::{CROSSES, DROPPED_ROW, TABLE_ROWS};
use super::{
    network::{Cost, Network},
    opening::Opening,
};
use crate::forward::Forward;

/// Dropout takes a game's opening only if the game goes on for this many moves after it.
const MIN_MOVES_AFTER_OPENING: u16 = 3;

pub struct CompactNetwork {
    table: Parameter,
    norm: LayerNorm,
    hidden: Linear,
    projection: Linear,
    config: config::Compact,
    reads_clocks: bool,
    backend: Backend,
}

/// Some games on the host, without the moves that dropout took.
struct EncodedGames {
    /// (moves, [`CROSSES`])
    table_rows: Vec<u32>,
    /// (games, phases)
    moves_per_phase: Vec<u32>,
}

/// The random bytes that decide the dropout of one game or one move.
struct DropoutDraws {
    /// One for each feature cross, and the last for the whole move, or for the game's opening.
    bytes: [u8; CROSSES + 1],
}

impl DropoutDraws {
    /// Without a generator, nothing is dropped.
    fn new(rng: Option<&mut impl Rng>) -> Self {
        let mut bytes = [u8::MAX; CROSSES + 1];
        if let Some(rng) = rng {
            rng.fill(&mut bytes);
        }
        Self { bytes }
    }

    fn drops_cross(&self, cross: usize, probability: f64) -> bool {
        self.bytes[cross] < (probability * 256.0) as u8
    }

    /// Whether to drop the whole move, or the game's whole opening.
    fn drops_whole(&self, probability: f64) -> bool {
        self.drops_cross(CROSSES, probability)
    }
}

impl CompactNetwork {
    pub fn new(parameters: &mut Parameters, config: &config::Compact, style: &StyleConfig) -> Result<Self> {
        let config::Compact { width, hidden, .. } = *config;
        let pooled_width = phase_count(config) * hidden;
        Ok(Self {
            table: parameters.add("features.weight", &[TABLE_ROWS, width], Init::Normal(0.1))?,
            norm: LayerNorm::new(parameters, "norm", width)?,
            hidden: Linear::new(parameters, "reader", width, hidden, Activation::Relu)?,
            projection: Linear::new(
                parameters,
                "projection",
                pooled_width,
                style.embedding,
                Activation::Identity,
            )?,
            config: config.clone(),
            reads_clocks: style.clocks,
            backend: parameters.backend(),
        })
    }

    fn encode(&self, windows: &Windows, dropout: Option<Seed>) -> EncodedGames {
        let phases = phase_count(&self.config);
        let mut table_rows = Vec::with_capacity(windows.turns().len() * CROSSES);
        let mut moves_per_phase = vec![0; windows.lengths().len() * phases];
        for (game, turns) in windows.iter().enumerate() {
            let dropout = dropout.map(|seed| seed.at(game as u64));
            self.encode_game(turns, dropout, &mut table_rows, &mut moves_per_phase[game * phases..]);
        }
        EncodedGames { table_rows, moves_per_phase }
    }

    /// Appends the table rows of each move that is not dropped, and counts it in its phase.
    fn encode_game(
        &self,
        turns: &[Turn],
        dropout: Option<Seed>,
        table_rows: &mut Vec<u32>,
        moves_per_phase: &mut [u32],
    ) {
        let config = &self.config;
        let mut rng = dropout.map(Seed::rng);
        let game_draws = DropoutDraws::new(rng.as_mut());
        let is_long =
            turns.last().is_some_and(|turn| turn.number >= Opening::MOVES + MIN_MOVES_AFTER_OPENING);
        let drops_opening = is_long && game_draws.drops_whole(config.opening_dropout);

        let mut spent = f32::NAN;
        for turn in turns {
            if drops_opening && turn.number < Opening::MOVES {
                continue;
            }
            let timing = if self.reads_clocks { turn.timing } else { Timing::ABSENT };
            let last_spent = mem::replace(&mut spent, timing.spent);
            let move_draws = DropoutDraws::new(rng.as_mut());
            if move_draws.drops_whole(config.move_dropout) {
                continue;
            }
            let mut rows = features::table_rows(turn, timing, last_spent);
            for (cross, row) in rows.iter_mut().enumerate() {
                let is_dropped = move_draws.drops_cross(cross, config.feature_dropout)
                    || game_draws.drops_cross(cross, config.game_feature_dropout);
                if is_dropped {
                    *row = DROPPED_ROW;
                }
            }
            table_rows.extend(rows);
            let phase = config.phases.partition_point(|&end| end <= turn.number);
            moves_per_phase[phase] += 1;
        }
    }

    fn forward(&self, tape: &Tape, features: &Lookup, phases: &Segments) -> Result<Value> {
        let moves = tape.parameter(&self.table).lookup(features)?; // (moves, width)
        let moves = self.hidden.forward(&self.norm.forward(&moves)?)?; // (moves, hidden)
        let phases = moves.mean_pool(phases)?; // (games x phases, hidden)
        self.projection.forward(&phases) // (games, embedding)
    }
}

/// The setting lists where each phase but the last ends.
fn phase_count(config: &config::Compact) -> usize {
    config.phases.len() + 1
}

impl Network for CompactNetwork {
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let (table_rows, moves_per_phase): (Vec<_>, Vec<_>) = shards
            .par_iter()
            .enumerate()
            .map(|(shard, windows)| self.encode(windows, noise.map(|seeds| seeds[shard])))
            .map(|games| (games.table_rows, games.moves_per_phase))
            .unzip();
        let features = LookupTerms::new(table_rows.concat(), CROSSES, self.config.width);
        let features = features.stage(noise.is_some(), self.backend)?;
        let phases = Segments::new(moves_per_phase.concat(), self.backend)?;
        Ok(Box::new(move |tape| self.forward(tape, &features, &phases)))
    }

    fn inputs(&self, windows: &Windows) -> Result<Array> {
        let values = self.encode(windows, None).table_rows.into_iter().map(|row| row as f32).collect();
        Ok(Array { shape: vec![windows.turns().len(), CROSSES], values })
    }

    fn cost(&self) -> Cost {
        let config::Compact { width, hidden, .. } = self.config;
        Cost { products: width * hidden, tower_products: 0, activations: 2 * width + hidden + CROSSES }
    }
}
