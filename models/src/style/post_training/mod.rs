//! What post-training fitting adds to a network: all that leads from game embeddings to a player's embedding, and
//! from a cosine to a likelihood ratio.

mod book;
mod calibration;
mod discriminant;
mod embedder;
mod embedding_sum;
mod habit;
pub(super) mod habit_features;
mod ratio_curve;
pub(super) mod regression;
mod score_parts;
mod view;
mod whitening;

pub(super) use self::{
    book::{BOOKS, BookSpec, MoveCounts},
    calibration::{SAMPLE_SIZES, TrialEmbeddings, Trials},
    embedder::{PARTS, PlayerEmbedder},
    habit::{GameEvidence, HabitFit},
    habit_features::HabitKind,
    view::VIEWS,
    whitening::ScatterMatrix,
};
pub use self::{
    calibration::{Calibration, LikelihoodRatios},
    embedding_sum::{EmbeddingSum, PlayerEmbedding, SampleInfo},
    ratio_curve::RatioCurve,
    score_parts::ScoreParts,
};
