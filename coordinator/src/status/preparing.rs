//! How far a run has come with what it computes before its first step.

use crate::preparation::VectorStore;

#[derive(Clone, Copy)]
pub enum Preparing {
    Nothing,
    /// The coordinator is splitting the games.
    Split,
    /// The workers embed the players.
    Vectors(PreparedPlayers),
}

#[derive(Clone, Copy, Default)]
pub struct PreparedPlayers {
    pub saved: u32,
    pub all: u32,
}

impl Preparing {
    pub fn of(vectors: &VectorStore) -> Self {
        Self::Vectors(PreparedPlayers {
            saved: vectors.prepared_players() as u32,
            all: vectors.players() as u32,
        })
    }

    /// Zeros for a run without vectors.
    pub fn players(self) -> PreparedPlayers {
        match self {
            Self::Vectors(players) => players,
            Self::Nothing | Self::Split => PreparedPlayers::default(),
        }
    }

    /// What is being done, in a sentence. `None` once nothing is left.
    pub fn describe(self) -> Option<&'static str> {
        match self {
            Self::Split => Some("The coordinator is splitting the games, before the first step."),
            Self::Vectors(players) if players.saved < players.all => {
                Some("The workers are embedding the players, before the first step.")
            }
            Self::Vectors(_) | Self::Nothing => None,
        }
    }
}
