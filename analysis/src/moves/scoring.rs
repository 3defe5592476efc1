//! Predicts the moves of some test games in every way that the report compares.

use anyhow::Result;
use chessprint_config::RepertoireConfig;
use chessprint_games::{Side, Turn, Windows};
use chessprint_models::moves::MoveModel;
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use super::{
    metrics::{GroupScores, MoveScore, ReferenceScores, TestMove, VariantScores},
    players::PlayerContext,
    predictor::{MoveProbabilities, MoveQuery},
};
use crate::report::{Group, moves::Variant};

/// Positions that are predicted at once.
const BATCH_POSITIONS: usize = 8192;

/// A game in which one side's moves are predicted.
pub struct TestGame {
    /// The number of that side's player among those who are tested.
    pub subject: usize,
    pub side: Side,
    pub plies: Windows,
}

/// The networks, the games, and what is known of their players.
pub struct Scorer<'a> {
    pub model: &'a MoveModel,
    pub base: Option<&'a MoveModel>,
    pub other_model: Option<&'a MoveModel>,
    /// Whether the model takes a player's vector.
    pub uses_vectors: bool,
    pub repertoire: &'a RepertoireConfig,
    pub games: &'a [TestGame],
    /// Numbers of reference games. The last is the largest.
    pub reference_sizes: &'a [usize],
    /// By subject, then index of `reference_sizes`.
    pub contexts: &'a [Vec<PlayerContext>],
}

/// Whose vector and repertoire a prediction is given.
#[derive(Clone, Copy)]
enum ContextChoice {
    Nobody,
    /// The mover's, from the reference games with this index of `reference_sizes`.
    Own(usize),
    /// The next subject's, from the most reference games.
    NextSubject,
}

/// What every pass over the test moves shares.
struct Passes<'a> {
    scorer: &'a Scorer<'a>,
    moves: &'a [TestMove],
    progress: Progress,
}

/// The scores of one pass of the network with some player's vector.
struct PersonalScores {
    with_repertoire: Vec<MoveScore>,
    without_repertoire: Vec<MoveScore>,
}

impl Scorer<'_> {
    pub fn score(&self, group: Group) -> Result<GroupScores> {
        let moves = self.test_moves();
        let positions = self.network_passes() * moves.len();
        let progress = Progress::new("predict", Unit::Items("positions"), 0, positions as u64);
        let passes = Passes { scorer: self, moves: &moves, progress };

        let largest = self.reference_sizes.len() - 1;
        let general = passes.predict(self.model, ContextChoice::Nobody)?;
        let own = passes.score_personal(ContextChoice::Own(largest), &general)?;
        let mut variants = Vec::new();
        let mut add = |variant, scores| variants.push(VariantScores { variant, scores });
        add(Variant::Model, own.with_repertoire.clone());
        add(Variant::General, passes.score(&general, ContextChoice::Nobody));
        if self.uses_vectors {
            add(Variant::NoRepertoire, own.without_repertoire);
            add(Variant::NoVector, passes.score(&general, ContextChoice::Own(largest)));
        }
        if self.contexts.len() > 1 {
            let other = passes.score_personal(ContextChoice::NextSubject, &general)?;
            add(Variant::OtherPlayer, other.with_repertoire);
            if self.uses_vectors {
                add(Variant::OtherVectorAlone, other.without_repertoire);
            }
        }
        for (variant, model) in [(Variant::Base, self.base), (Variant::OtherModel, self.other_model)] {
            if let Some(model) = model {
                let outputs = passes.predict(model, ContextChoice::Nobody)?;
                add(variant, passes.score(&outputs, ContextChoice::Nobody));
            }
        }

        let mut references = Vec::new();
        for (index, &games) in self.reference_sizes[..largest].iter().enumerate() {
            let scores = passes.score_personal(ContextChoice::Own(index), &general)?.with_repertoire;
            references.push(ReferenceScores { games, scores });
        }
        references
            .push(ReferenceScores { games: self.reference_sizes[largest], scores: own.with_repertoire });
        drop(passes);
        Ok(GroupScores { group, moves, variants, references })
    }

    /// How often a network sees each position: for nobody, as the base, as the other model, and with each size's and another's vector.
    fn network_passes(&self) -> usize {
        let with_vectors = if self.uses_vectors { self.reference_sizes.len() + 1 } else { 0 };
        1 + usize::from(self.base.is_some()) + usize::from(self.other_model.is_some()) + with_vectors
    }

    fn test_moves(&self) -> Vec<TestMove> {
        let mut moves = Vec::new();
        for (game, TestGame { side, plies, .. }) in self.games.iter().enumerate() {
            let turns = plies.turns();
            // The last turn is the final position, in which no move was played.
            for ply in (*side as usize..turns.len() - 1).step_by(2) {
                moves.push(TestMove { game, ply, turn: turns[ply] });
            }
        }
        moves
    }

    fn query(&self, test_move: &TestMove, choice: ContextChoice) -> MoveQuery<'_> {
        let TestGame { subject, side, plies } = &self.games[test_move.game];
        let player = match choice {
            ContextChoice::Nobody => None,
            ContextChoice::Own(size) => Some(&self.contexts[*subject][size]),
            ContextChoice::NextSubject => self.contexts[(subject + 1) % self.contexts.len()].last(),
        };
        MoveQuery {
            plies: Turn::history(plies.turns(), test_move.ply),
            ratings: plies.headers()[0].ratings_for(*side),
            player,
        }
    }
}

impl Passes<'_> {
    /// A network's output for each test move, given the vector of `choice`.
    fn predict(&self, model: &MoveModel, choice: ContextChoice) -> Result<Vec<MoveProbabilities>> {
        let mut outputs = Vec::with_capacity(self.moves.len());
        for batch in self.moves.chunks(BATCH_POSITIONS) {
            let inputs: Vec<_> =
                batch.iter().map(|test_move| self.scorer.query(test_move, choice).network_input()).collect();
            outputs.extend(model.predict(&inputs)?.into_iter().map(|prediction| prediction.moves));
            self.progress.advance(batch.len() as u64)?;
        }
        Ok(outputs)
    }

    /// Scores a network's outputs, once the repertoire of `choice` has adjusted them.
    fn score(&self, outputs: &[MoveProbabilities], choice: ContextChoice) -> Vec<MoveScore> {
        let scorer = self.scorer;
        let scores = self.moves.par_iter().zip(outputs).map(|(test_move, output)| {
            let prediction =
                scorer.query(test_move, choice).adjust_and_sort(output.clone(), scorer.repertoire);
            MoveScore::new(&test_move.turn, &prediction)
        });
        scores.collect()
    }

    /// `general` is the model's output for nobody. A network that takes no vector gives the same for every player.
    fn score_personal(&self, choice: ContextChoice, general: &[MoveProbabilities]) -> Result<PersonalScores> {
        let personal =
            if self.scorer.uses_vectors { Some(self.predict(self.scorer.model, choice)?) } else { None };
        let outputs = personal.as_deref().unwrap_or(general);
        Ok(PersonalScores {
            with_repertoire: self.score(outputs, choice),
            without_repertoire: self.score(outputs, ContextChoice::Nobody),
        })
    }
}
