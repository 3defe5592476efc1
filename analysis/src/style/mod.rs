//! Using a style model: a profile of each player, galleries of profiles, identification, and how well that works.

mod added_players;
mod embedder;
pub mod encoding;
mod enrolment;
mod evaluation;
pub mod export;
mod gallery;
mod game_vectors;
mod model_file;
mod posterior;
mod profile;
mod profile_file;
mod profiler;
mod search;
mod seats;
mod verification;

pub(crate) use self::{
    embedder::Embedder,
    profile_file::{ProfileFile, ProfileStore},
};
pub use self::{
    enrolment::{Enrolment, EnrolmentCounts, ExistingGallery},
    evaluation::{Measured, StyleEvaluator},
    gallery::Gallery,
    game_vectors::GameVectors,
    model_file::StyleModelFile,
    profile::Profile,
    profiler::Profiler,
    search::{Identification, Match},
    seats::SeatReader,
    verification::Verification,
};
