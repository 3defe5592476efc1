//! `[model]`: the shapes of all the networks. A model file holds only its own, as a `ModelConfig`.
//!
//! The `Default` of each section here says what a model file means when it lacks a key. So a new key's `Default` must
//! give the behaviour from before the key existed, and none may ever change. A new run's values come from
//! configs/defaults.toml, which is free to change.
#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::limits::{count_within, multiple_of_8, rising, within};

/// `[model]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Model {
    pub network: StyleNetworkKind,
    pub custom: String,
    pub clocks: bool,
    #[garde(custom(within(2, Self::MAX_EMBEDDING)))]
    pub embedding: usize,
    #[garde(dive)]
    pub compact: Compact,
    #[garde(dive)]
    pub thesis: Thesis,
    #[garde(dive)]
    pub repertoire: RepertoireVector,
    #[garde(dive)]
    pub moves: MovesSection,
    #[garde(dive)]
    pub outcome: Outcome,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            network: StyleNetworkKind::Compact,
            custom: String::new(),
            clocks: true,
            embedding: 256,
            compact: Compact::default(),
            thesis: Thesis::default(),
            repertoire: RepertoireVector::default(),
            moves: MovesSection::default(),
            outcome: Outcome::default(),
        }
    }
}

impl Model {
    /// The greatest length of a game's vector.
    pub const MAX_EMBEDDING: usize = 4096;
}

/// Which network makes the vectors. `Custom` is one that a program adds through the library.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StyleNetworkKind {
    Compact,
    Thesis,
    Custom,
}

/// `[model.compact]`: the small style network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
pub struct Compact {
    #[garde(custom(within(2, 4096)))]
    pub width: usize,
    #[garde(custom(within(1, 8192)))]
    pub hidden: usize,
    #[garde(custom(count_within(0, 15)), custom(rising), inner(custom(within(1, 500))))]
    pub phases: Vec<u16>,
    #[garde(custom(within(0.0, 0.9)))]
    pub feature_dropout: f64,
    #[garde(custom(within(0.0, 0.9)))]
    pub game_feature_dropout: f64,
    #[garde(custom(within(0.0, 0.9)))]
    pub move_dropout: f64,
    #[garde(custom(within(0.0, 0.9)))]
    pub opening_dropout: f64,
    /// Stands for a setting that is added after a release, in the test that opens every stored model.
    #[cfg(test)]
    #[serde(skip_serializing)]
    #[garde(skip)]
    pub added_later: u32,
}

impl Default for Compact {
    fn default() -> Self {
        Self {
            width: 96,
            hidden: 192,
            phases: vec![5, 15],
            feature_dropout: 0.1,
            game_feature_dropout: 0.2,
            move_dropout: 0.1,
            opening_dropout: 0.3,
            #[cfg(test)]
            added_later: 7,
        }
    }
}

/// `[model.thesis]`: the thesis's style network, a residual tower under a transformer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
pub struct Thesis {
    #[garde(custom(within(0, 40)))]
    pub blocks: usize,
    #[garde(custom(within(8, 512)), custom(multiple_of_8))]
    pub filters: usize,
    #[garde(custom(within(1, 512)))]
    pub squeeze_ratio: usize,
    #[garde(custom(within(1, 4096)))]
    pub move_width: usize,
    #[garde(custom(within(2, 4096)))]
    pub width: usize,
    #[garde(custom(within(0, 48)))]
    pub layers: usize,
    #[garde(custom(within(1, 64)))]
    pub heads: usize,
    #[garde(custom(within(1, 256)))]
    pub head_size: usize,
    #[garde(custom(within(1, 16_384)))]
    pub mlp: usize,
}

impl Default for Thesis {
    fn default() -> Self {
        Self {
            blocks: 6,
            filters: 64,
            squeeze_ratio: 8,
            move_width: 320,
            width: 1024,
            layers: 12,
            heads: 8,
            head_size: 64,
            mlp: 2048,
        }
    }
}

/// `[model.repertoire]`: the part of a player's vector that holds their opening choices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
pub struct RepertoireVector {
    #[garde(custom(within(0, 16_384)))]
    pub width: usize,
    #[garde(custom(within(1, 40)))]
    pub moves: u16,
    #[garde(custom(within(1, 1_000_000)))]
    pub entries: usize,
}

impl Default for RepertoireVector {
    fn default() -> Self {
        Self { width: 2048, moves: 12, entries: 16_384 }
    }
}

/// `[model.moves]`: the network, and the checksums of the files that its run is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default)]
#[garde(allow_unvalidated)]
pub struct MovesSection {
    #[serde(flatten)]
    #[garde(dive)]
    pub shape: Moves,
    pub style: String,
    pub base: String,
}

/// A move network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Moves {
    pub network: MovesNetwork,
    #[garde(custom(within(0, 40)))]
    pub blocks: usize,
    #[garde(custom(within(8, 512)), custom(multiple_of_8))]
    pub filters: usize,
    #[garde(custom(within(1, 512)))]
    pub squeeze_ratio: usize,
    #[garde(custom(within(8, 512)), custom(multiple_of_8))]
    pub head_filters: usize,
    #[garde(custom(within(1, 4096)))]
    pub context: usize,
    #[garde(custom(within(1, 1024)))]
    pub move_width: usize,
    #[garde(custom(within(1, 8)))]
    pub layers: usize,
    #[garde(custom(within(1, 8192)))]
    pub width: usize,
    pub activation: Activation,
    #[garde(custom(within(0.0, 1.0)))]
    pub vector_dropout: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub rating_dropout: f64,
    #[garde(custom(within(0, 512)))]
    pub value_filters: usize,
    #[garde(custom(within(1, 4096)))]
    pub value_width: usize,
    pub think_time: bool,
    #[garde(custom(within(0.0, 0.5)))]
    pub flipped_share: f64,
    pub lookahead: bool,
    #[garde(custom(within(0, 256)), custom(multiple_of_8))]
    pub adapter_rank: usize,
    #[garde(length(max = 16))]
    pub family: Vec<u16>,
    #[garde(custom(within(0.0, 1.0)))]
    pub family_share: f64,
    #[garde(dive)]
    pub maia3: Maia3,
}

/// `[model.moves.maia3]`: a transformer over the squares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
pub struct Maia3 {
    #[garde(custom(within(0, 48)))]
    pub blocks: usize,
    #[garde(custom(within(1, 64)))]
    pub heads: usize,
    #[garde(custom(within(1, 256)))]
    pub head_size: usize,
    #[garde(custom(within(1, 16_384)))]
    pub mlp: usize,
    #[garde(custom(within(1, 1024)))]
    pub rating_width: usize,
    #[garde(custom(within(0, 256)))]
    pub square_summary: usize,
    #[garde(custom(within(1, 4096)))]
    pub bias_hidden: usize,
    #[garde(custom(within(1, 1024)))]
    pub bias_templates: usize,
    #[garde(custom(within(1, 4096)))]
    pub policy_width: usize,
}

impl Default for Maia3 {
    fn default() -> Self {
        Self {
            blocks: 8,
            heads: 8,
            head_size: 32,
            mlp: 512,
            rating_width: 128,
            square_summary: 0,
            bias_hidden: 64,
            bias_templates: 64,
            policy_width: 256,
        }
    }
}

impl Maia3 {
    /// Of each square's token.
    pub fn width(&self) -> usize {
        self.heads * self.head_size
    }
}

impl Default for Moves {
    fn default() -> Self {
        Self {
            network: MovesNetwork::Compact,
            blocks: 4,
            filters: 32,
            squeeze_ratio: 4,
            head_filters: 32,
            context: 64,
            move_width: 32,
            layers: 3,
            width: 3072,
            activation: Activation::Relu,
            vector_dropout: 0.15,
            rating_dropout: 0.1,
            value_filters: 0,
            value_width: 128,
            think_time: false,
            flipped_share: 0.0,
            lookahead: false,
            adapter_rank: 0,
            family: Vec::new(),
            family_share: 0.0,
            maia3: Maia3::default(),
        }
    }
}

impl Moves {
    /// Fails if a size is out of its range.
    pub fn check(&self) -> anyhow::Result<()> {
        crate::limits::check(self)
    }
}

/// Which network predicts moves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MovesNetwork {
    Compact,
    Thesis,
    Lc0,
    Maia3,
}

/// Between the fully connected layers of the thesis's move network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    Relu,
    Swish,
    Tanh,
}

/// `[model.outcome]`: an outcome network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(default, deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Outcome {
    pub network: OutcomeNetwork,
    pub board: Board,
    #[garde(custom(within(1, 400)))]
    pub plies: usize,
    #[garde(custom(count_within(1, 8)), inner(custom(within(1, 2048))))]
    pub cells: Vec<usize>,
    #[garde(custom(within(1, 4096)))]
    pub width: usize,
    #[garde(custom(within(0.0, 0.9)))]
    pub dropout: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub piece_dropout: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub rating_dropout: f64,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            network: OutcomeNetwork::Compact,
            board: Board::Bitmap,
            plies: 80,
            cells: vec![512, 256, 128],
            width: 64,
            dropout: 0.2,
            piece_dropout: 0.5,
            rating_dropout: 0.05,
        }
    }
}

/// Which network forecasts outcomes. `Content` and `Fusion` are the outcome paper's LSTMs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeNetwork {
    Compact,
    Content,
    Fusion,
}

impl OutcomeNetwork {
    /// Whether the players' names are among its inputs, so that it needs a vocabulary.
    pub fn reads_names(self) -> bool {
        match self {
            Self::Fusion => true,
            Self::Compact | Self::Content => false,
        }
    }
}

/// How the outcome paper's networks see a position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Board {
    Bitmap,
    Algebraic,
}
