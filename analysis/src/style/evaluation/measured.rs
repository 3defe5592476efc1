//! What an evaluation measures: a model of ours, or vectors that anything has made.

use anyhow::Result;
use chessprint_config::Condition;
use chessprint_dataset::Dataset;
use chessprint_games::ClockDetail;
use chessprint_models::{LikelihoodRatios, Opening, PlayerEmbedding, SampleInfo};
use chessprint_nn::Backend;

use crate::{
    opening_lines::OpeningLines,
    report::EvaluationInfo,
    style::{GameVectors, Profile, StyleModelFile, embedder::baseline_paths},
};

/// Where the vectors come from.
#[derive(Clone, Copy)]
pub enum Measured<'a> {
    /// It embeds the games, under each condition.
    Model(&'a StyleModelFile),
    /// A player's vector is the mean of their games'. They are compared on this backend.
    Vectors(&'a GameVectors, Backend),
}

impl<'a> Measured<'a> {
    /// The length of a player's vector.
    pub(super) fn width(self) -> usize {
        match self {
            Self::Model(file) => file.model.width(),
            Self::Vectors(vectors, _) => vectors.width,
        }
    }

    /// The length of the network's part of it.
    pub(super) fn network_width(self) -> usize {
        match self {
            Self::Model(file) => file.model.game_vector_len(),
            Self::Vectors(vectors, _) => vectors.width,
        }
    }

    pub(super) fn backend(self) -> Backend {
        match self {
            Self::Model(file) => file.model.parameters.backend(),
            Self::Vectors(_, backend) => backend,
        }
    }

    pub(super) fn checksum(self) -> String {
        match self {
            Self::Model(file) => file.checksum.clone(),
            Self::Vectors(vectors, _) => vectors.checksum.to_string(),
        }
    }

    /// Whether it can be measured under a condition, and that changes anything.
    pub(super) fn is_changed_by(self, condition: Condition) -> bool {
        match self {
            _ if condition == Condition::Unchanged => false,
            Self::Model(file) => file.model.reads_clocks() || !condition.is_about_clocks(),
            Self::Vectors(..) => condition == Condition::Shuffled,
        }
    }

    /// `None` if it has no calibration.
    pub(super) fn likelihood_ratios(self, query: SampleInfo) -> Option<LikelihoodRatios<'a>> {
        match self {
            Self::Model(file) => file.model.likelihood_ratios(query, Opening::Seen),
            Self::Vectors(..) => None,
        }
    }

    pub(super) fn info(self, dataset: &Dataset) -> EvaluationInfo {
        match self {
            Self::Model(file) => EvaluationInfo::new(file.model.step, dataset),
            Self::Vectors(vectors, _) => {
                EvaluationInfo { vectors: Some(vectors.name.clone()), ..EvaluationInfo::new(0, dataset) }
            }
        }
    }
}

/// A nameless profile from the given vectors of some of a player's games.
pub(super) fn mean_profile(
    vectors: &GameVectors,
    dataset: &Dataset,
    player: usize,
    ordinals: &[u32],
) -> Result<Profile> {
    // In f64, so that no finite values are too large or too small.
    let mut sum = vec![0.0; vectors.width];
    let mut opening_paths = Vec::new();
    for &ordinal in ordinals {
        let seat = dataset.seat(player, ordinal)?;
        for (sum, &value) in sum.iter_mut().zip(vectors.of(seat)?) {
            *sum += f64::from(value);
        }
        opening_paths.extend(baseline_paths(&dataset.game_at(seat.game)?.as_game(), seat.side, 0));
    }
    let length = sum.iter().map(|value| value * value).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    let vector = sum.iter().map(|value| (value / length) as f32).collect();
    let sample = SampleInfo { games: ordinals.len() as u32, clocks: ClockDetail::Absent };
    Ok(Profile {
        name: String::new(),
        player_embedding: PlayerEmbedding { vector, sample },
        game_hashes: Vec::new(),
        opening_paths,
        lines: OpeningLines::default(),
    })
}
