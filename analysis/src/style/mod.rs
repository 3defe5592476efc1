//! Using a style model: a profile of each player, galleries of profiles, identification, and how well that works.

mod common_lines;
mod embedder;
pub mod encoding;
mod evaluation;
pub mod export;
mod gallery;
mod game_vectors;
mod model_file;
mod posterior;
mod profile;
mod profile_file;
mod profiler;
mod seats;
mod verification;

pub use self::{
    common_lines::CommonLine,
    embedder::EmbeddingBatcher,
    evaluation::{Measured, StyleEvaluator},
    gallery::{
        EnrolledPlayer, Enrolment, EnrolmentCounts, ExistingGallery, Gallery, Identification, Match,
        MergeCounts, Reasons, Rules,
    },
    game_vectors::GameVectors,
    model_file::StyleModelFile,
    profile::Profile,
    profile_file::UnreadableFile,
    profiler::Profiler,
    seats::SeatReader,
    verification::Verification,
};
pub(crate) use self::{
    embedder::Embedder,
    profile_file::{ProfileFile, ProfileStore},
};
