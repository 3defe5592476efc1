//! The files that a task needs before its first step, such as a base network.

use anyhow::{Result, ensure};
use chessprint_models::outcome::Vocabulary;
use chessprint_store::Asset;

/// Fetches one of the run's assets.
pub type AssetLoader<'a> = &'a dyn Fn(Asset) -> Result<Vec<u8>>;

/// The [`AssetLoader`] for a network that belongs to no run. Its only asset is an empty vocabulary.
pub fn blank_assets(asset: Asset) -> Result<Vec<u8>> {
    ensure!(asset == Asset::Vocabulary, "{} is not at hand", asset.name());
    Vocabulary::default().encode()
}
