use anyhow::Result;
use chessprint_config::RepertoireConfig;
use chessprint_games::{PackedMove, Turn};
use chessprint_models::moves::{MoveInput, MoveModel};

use super::PlayerContext;

/// The legal moves with their chances, likeliest first.
pub type MoveProbabilities = Vec<(PackedMove, f32)>;

/// What will be played?
#[derive(Clone, Copy)]
pub struct MoveQuery<'a> {
    /// Both sides' plies, ending with the one that is asked about.
    pub plies: &'a [Turn],
    /// The mover's and the opponent's; 0 where unknown.
    pub ratings: [u16; 2],
    /// `None` for the general prediction.
    pub persona: Option<&'a PlayerContext>,
}

/// A network together with the players' repertoires.
pub struct Predictor {
    /// Its weights must not change.
    pub model: MoveModel,
    /// Of the repertoires.
    pub repertoire_config: RepertoireConfig,
}

impl<'a> MoveQuery<'a> {
    pub(super) fn sight(&self) -> MoveInput<'a> {
        let vector = self.persona.and_then(|persona| persona.vector.as_deref());
        MoveInput { plies: self.plies, ratings: self.ratings, vector }
    }

    /// From what the network says to the answer.
    pub(super) fn answer(
        &self,
        mut choices: MoveProbabilities,
        repertoire_config: &RepertoireConfig,
    ) -> MoveProbabilities {
        if let Some((persona, turn)) = self.persona.zip(self.plies.last()) {
            persona.repertoire.bend(turn, &mut choices, repertoire_config);
        }
        choices.sort_by(|a, b| b.1.total_cmp(&a.1));
        choices
    }
}

impl Predictor {
    /// An answer to each question.
    pub fn predict(&self, questions: &[MoveQuery<'_>]) -> Result<Vec<MoveProbabilities>> {
        let all = self.model.predict(&questions.iter().map(MoveQuery::sight).collect::<Vec<_>>())?;
        Ok(questions
            .iter()
            .zip(all)
            .map(|(question, choices)| question.answer(choices, &self.repertoire_config))
            .collect())
    }
}
