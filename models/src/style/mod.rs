//! Telling players apart by how they play.
//!
//! A [network] ([`compact`], [`thesis`] or [`custom`]) embeds one player's moves in one game. After training,
//! [`fitting`] adds what [`post_training`] needs to turn those game embeddings into a player's embedding, and a cosine
//! into a likelihood ratio. A [model] holds both.

pub mod compact;
pub mod custom;
pub mod fitting;
pub mod model;
pub mod network;
pub mod opening;
pub mod post_training;
mod thesis;
