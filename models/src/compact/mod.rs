//! The `compact` style network. Each move is the sum of a few looked-up features, read by one layer;
//! the moves of each phase of the game are averaged, and the averages projected to the game's vector.

mod features;

use anyhow::Result;
use chessprint_games::Windows;
use chessprint_store::{Array, Seed, settings};
use rand::Rng;

use self::features::{DROPPED, ENTRIES, FEATURES};
use crate::{
    Parameters, Tape, Value,
    layers::{LayerNorm, Linear},
    network::{Cost, Network},
    ops::{Activation, Lookup, MeanPool},
    parameters::Start,
};

pub struct Compact {
    table: Value,
    norm: LayerNorm,
    reader: Linear,
    projection: Linear,
    settings: settings::Model,
}

impl Compact {
    pub fn new(parameters: &mut Parameters, settings: &settings::Model) -> Result<Self> {
        let settings::Compact { width, hidden, phases, .. } = &settings.compact;
        Ok(Self {
            table: parameters.add("features.weight", &[ENTRIES, *width], Start::Normal(0.1))?,
            norm: LayerNorm::new(parameters, "norm", *width)?,
            reader: Linear::new(parameters, "reader", *width, *hidden, Activation::Relu)?,
            projection: Linear::new(
                parameters,
                "projection",
                (phases.len() + 1) * hidden,
                settings.embedding,
                Activation::None,
            )?,
            settings: settings.clone(),
        })
    }

    fn look_up(&self, windows: &Windows, dropout: Option<Seed>) -> (Lookup, MeanPool) {
        let settings::Compact { phases, feature_dropout, move_dropout, .. } = &self.settings.compact;
        let mut lookup =
            Lookup { indices: Vec::with_capacity(windows.turns().len() * FEATURES), group: FEATURES };
        let mut pool = MeanPool { pool_of: Vec::new(), pools: windows.lengths().len() * (phases.len() + 1) };
        for (game, turns) in windows.iter().enumerate() {
            let mut rng = dropout.map(|seed| seed.at(game as u64).rng());
            for turn in turns {
                // One byte decides for each feature, and the last for the whole move.
                let mut draws = [u8::MAX; FEATURES + 1];
                rng.iter_mut().for_each(|rng| rng.fill(&mut draws));
                let drops = |draw: u8, share: f64| draw < (share * 256.0) as u8;
                if drops(draws[FEATURES], *move_dropout) {
                    continue;
                }
                let entries = features::entries(turn, self.settings.clocks).into_iter().zip(draws);
                lookup.indices.extend(
                    entries.map(|(entry, draw)| if drops(draw, *feature_dropout) { DROPPED } else { entry }),
                );
                pool.pool_of.push(
                    (game * (phases.len() + 1) + phases.partition_point(|&end| end <= turn.number)) as u32,
                );
            }
        }
        (lookup, pool)
    }
}

impl Network for Compact {
    fn embed(&self, tape: &mut Tape, windows: &Windows, dropout: Option<Seed>) -> Result<Value> {
        let (lookup, pool) = self.look_up(windows, dropout);
        let moves = tape.apply(lookup, [&self.table])?; // (moves, width)
        let moves = self.norm.forward(tape, &moves)?;
        let moves = self.reader.forward(tape, &moves)?; // (moves, hidden)
        let phases = tape.apply(pool, [&moves])?; // (games x phases, hidden)
        self.projection.forward(tape, &phases) // (games, embedding)
    }

    fn inputs(&self, windows: &Windows) -> Array {
        let values = self.look_up(windows, None).0.indices.into_iter().map(|entry| entry as f32).collect();
        Array { shape: vec![windows.turns().len(), FEATURES], values }
    }

    fn cost(&self) -> Cost {
        let settings::Compact { width, hidden, .. } = self.settings.compact;
        Cost { products: width * hidden, tower_products: 0, activations: 2 * width + hidden + FEATURES }
    }
}
