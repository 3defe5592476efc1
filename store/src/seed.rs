use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The root of a tree of independent random streams, so that no generator's state is ever saved.
///
/// ```
/// use chessprint_store::Seed;
/// assert_eq!(Seed(1).of("batch").at(7), Seed(1).of("batch").at(7));
/// assert_ne!(Seed(1).of("batch").at(7), Seed(1).of("dropout").at(7));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub u64);

impl Seed {
    /// The branch for one purpose.
    pub fn of(self, purpose: &str) -> Self {
        Self(xxh3_64_with_seed(purpose.as_bytes(), self.0))
    }

    /// The branch for one step, example or layer.
    pub fn at(self, index: u64) -> Self {
        Self(xxh3_64_with_seed(&index.to_le_bytes(), self.0))
    }

    /// A generator that gives the same numbers on every platform.
    pub fn rng(self) -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(self.0)
    }
}
