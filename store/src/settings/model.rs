//! The shapes of the networks. A model file carries these.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Settings;

super::sections! {
    pub struct Model {
        pub network: Network,
        pub clocks: bool,
        pub embedding: usize,
        pub compact: Compact,
        pub thesis: Thesis,
        pub repertoire: Repertoire,
        pub moves: Moves,
        pub outcome: Outcome,
    }

    pub enum Network {
        Compact,
        Thesis,
    }

    pub struct Compact {
        pub width: usize,
        pub hidden: usize,
        pub phases: Vec<u16>,
        pub feature_dropout: f64,
        pub game_feature_dropout: f64,
        pub move_dropout: f64,
        pub opening_dropout: f64,
    }

    pub struct Thesis {
        pub blocks: usize,
        pub filters: usize,
        pub squeeze_ratio: usize,
        pub move_width: usize,
        pub width: usize,
        pub layers: usize,
        pub heads: usize,
        pub head_size: usize,
        pub mlp: usize,
    }

    pub struct Repertoire {
        pub width: usize,
        pub moves: u16,
        pub entries: usize,
    }

    pub struct Moves {
        pub network: MovesNetwork,
        pub blocks: usize,
        pub filters: usize,
        pub squeeze_ratio: usize,
        pub head_filters: usize,
        pub context: usize,
        pub move_width: usize,
        pub layers: usize,
        pub width: usize,
        pub activation: Activation,
        pub vector_dropout: f64,
        pub rating_dropout: f64,
        pub style: String,
        pub base: String,
    }

    #[derive(Copy)]
    pub enum MovesNetwork {
        Compact,
        Thesis,
        Lc0,
    }

    #[derive(Copy)]
    pub enum Activation {
        Relu,
        Swish,
        Tanh,
    }

    pub struct Outcome {
        pub network: OutcomeNetwork,
        pub board: Board,
        pub plies: usize,
        pub cells: Vec<usize>,
        pub width: usize,
        pub dropout: f64,
        pub piece_dropout: f64,
        pub rating_dropout: f64,
    }

    #[derive(Copy)]
    pub enum OutcomeNetwork {
        Compact,
        Content,
        Fusion,
    }

    #[derive(Copy)]
    pub enum Board {
        Bitmap,
        Algebraic,
    }
}

impl Model {
    /// Holds the settings found in a model file to the limits that a user's have.
    pub fn check(&self) -> Result<()> {
        Settings::from_toml(&toml::to_string(&std::collections::BTreeMap::from([("model", self)]))?).map(drop)
    }
}
