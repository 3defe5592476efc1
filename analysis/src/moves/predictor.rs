//! A network's prediction, adjusted by the player's repertoire.

use anyhow::Result;
use chessprint_config::RepertoireConfig;
use chessprint_games::{PackedMove, Turn};
use chessprint_models::moves::{MoveInput, MoveModel};

use super::players::PlayerContext;

/// The legal moves with their probabilities. A finished prediction has the likeliest first.
pub type MoveProbabilities = Vec<(PackedMove, f32)>;

/// A position in which a move is to be predicted.
#[derive(Clone, Copy)]
pub struct MoveQuery<'a> {
    /// Both sides' plies, ending with the one to predict.
    pub plies: &'a [Turn],
    /// The mover's and the opponent's; 0 where unknown.
    pub ratings: [u16; 2],
    /// The mover, or `None` for the general prediction.
    pub player: Option<&'a PlayerContext>,
}

impl<'a> MoveQuery<'a> {
    /// What the network is told.
    pub fn network_input(&self) -> MoveInput<'a> {
        let vector = self.player.and_then(|player| player.vector.as_deref());
        MoveInput { plies: self.plies, ratings: self.ratings, vector }
    }

    /// Turns the network's output into a finished prediction.
    pub(super) fn adjust_and_sort(
        &self,
        mut moves: MoveProbabilities,
        config: &RepertoireConfig,
    ) -> MoveProbabilities {
        if let Some(player) = self.player
            && let Some(turn) = self.plies.last()
        {
            player.repertoire.adjust(turn, &mut moves, config);
        }
        moves.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        moves
    }
}

/// A network, and how the players' repertoires adjust it.
pub struct Predictor {
    /// Its weights must not change.
    pub model: MoveModel,
    /// How much a repertoire counts.
    pub repertoire_config: RepertoireConfig,
}

impl Predictor {
    /// A finished prediction for each query.
    pub fn predict(&self, queries: &[MoveQuery<'_>]) -> Result<Vec<MoveProbabilities>> {
        let inputs: Vec<_> = queries.iter().map(MoveQuery::network_input).collect();
        let outputs = queries.iter().zip(self.model.predict(&inputs)?);
        Ok(outputs.map(|(query, moves)| query.adjust_and_sort(moves, &self.repertoire_config)).collect())
    }
}
