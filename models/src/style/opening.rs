//! Whether a player's first moves are shown to the model.

/// Whether a player's first moves are among those that are embedded. Embeddings are distributed differently without
/// them, so each case has its own whitening and calibration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    /// From the first move, or nearly.
    Seen,
    /// From about [`Opening::MOVES`] on.
    Hidden,
}

impl Opening {
    /// The moves that "without the opening" leaves out, as in McIlroy-Young et al. (2021).
    pub const MOVES: u16 = 15;
    pub(super) const BOTH: [Self; 2] = [Self::Seen, Self::Hidden];

    /// Whichever is nearer to ignoring so many first moves.
    pub fn after_skipping(moves: u32) -> Self {
        if moves > u32::from(Self::MOVES) / 2 { Self::Hidden } else { Self::Seen }
    }

    /// How many first moves are left out.
    pub(super) fn skipped_moves(self) -> u16 {
        match self {
            Self::Seen => 0,
            Self::Hidden => Self::MOVES,
        }
    }
}
