//! A network's prediction, adjusted by the player's repertoire.

use anyhow::Result;
use chessprint_config::RepertoireConfig;
use chessprint_games::{PackedMove, Turn};
use chessprint_models::moves::{MoveInput, MoveModel, Prediction};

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
    /// If `model` was tuned on one player, the network that it started from, which predicts everyone else.
    pub for_others: Option<MoveModel>,
    /// How much a repertoire counts.
    pub repertoire_config: RepertoireConfig,
}

impl Predictor {
    /// A finished prediction for each query.
    pub fn predict(&self, queries: &[MoveQuery<'_>]) -> Result<Vec<Prediction>> {
        let is_for_model = |query: &MoveQuery<'_>| {
            self.for_others.is_none() || query.player.is_some_and(|player| player.is_mimicked)
        };
        let (own, others): (Vec<_>, Vec<_>) = queries.iter().copied().partition(is_for_model);
        let mut own = run(&self.model, &own)?.into_iter();
        let mut others = run(self.for_others.as_ref().unwrap_or(&self.model), &others)?.into_iter();

        let mut predictions = Vec::with_capacity(queries.len());
        for query in queries {
            let output = if is_for_model(query) { own.next() } else { others.next() }.unwrap_or_default();
            predictions.push(Prediction {
                moves: query.adjust_and_sort(output.moves, &self.repertoire_config),
                ..output
            });
        }
        Ok(predictions)
    }
}

fn run(model: &MoveModel, queries: &[MoveQuery<'_>]) -> Result<Vec<Prediction>> {
    model.predict(&queries.iter().map(MoveQuery::network_input).collect::<Vec<_>>())
}
