//! A score, split by the kind of evidence that it comes from.

/// What each kind of evidence adds to the cosine of two players' embeddings. The three add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScoreParts {
    /// From the opening books, and from the structure of the positions that the openings lead to.
    pub openings: f32,
    /// From the network, which sees every move and its time, and from the kinds of move after the opening.
    pub play: f32,
    /// From the use of the clock.
    pub clock: f32,
}
