//! Which moves an evaluation predicts, from which games, and in which ways.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use chessprint_config::{Evaluate, RepertoireConfig, Train};
use chessprint_dataset::Dataset;
use chessprint_games::{Side, Turn, Windows};
use chessprint_models::{StyleModel, moves::MoveModel};
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{
    MimickedPlayer, MoveProbabilities, MoveQuery, PlayerContext,
    scores::{self, Score, Scored},
};
use crate::{
    evaluation::Group,
    findings::Findings,
    profile::{Lens, Record},
};

/// Positions that are predicted at once.
const BLOCK: usize = 8192;

/// A move model, and what it is measured on and against.
pub struct Evaluator<'a> {
    /// What is measured.
    pub model: &'a MoveModel,
    /// The network that it started from.
    pub base: Option<&'a MoveModel>,
    /// What made its vectors.
    pub style: Option<&'a StyleModel>,
    /// Whose latest games are predicted.
    pub dataset: &'a Dataset,
    /// The keys of games that are not to be asked about.
    pub barred: &'a HashSet<u64>,
    /// The run's own, which say what it was trained on.
    pub train: &'a Train,
    /// How much is measured.
    pub evaluate: &'a Evaluate,
    /// How the players' repertoires count.
    pub repertoire: &'a RepertoireConfig,
}

/// One side of a game that is predicted.
struct Asked {
    /// Its place among the players who are asked about.
    subject: usize,
    side: Side,
    plies: Windows,
}

impl Evaluator<'_> {
    /// `groups` has each player's.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self, groups: &[Group]) -> Result<Findings> {
        let mut all = Vec::new();
        for group in [Group::Unseen, Group::Seen, Group::All] {
            let (players, asked) =
                self.choose((0..groups.len()).filter(|&player| groups[player] == group))?;
            if !asked.is_empty() {
                all.push(self.score(group, &players, &asked)?);
            }
        }
        ensure!(
            !all.is_empty(),
            "no move is left to predict: train.reserve is 0, or the players' latest games are empty or were trained on"
        );
        let mut findings = Findings::on("Predicting moves", self.model.step, self.dataset);
        scores::tabulate(&all, &mut findings);
        Ok(findings)
    }

    /// The later half of a player's reserved games is asked about, since the earlier half was validated on.
    fn first_asked(&self, player: usize) -> u32 {
        let games = self.dataset.counts()[player];
        self.train.unreserved(games).midpoint(games)
    }

    /// Games at random until there are enough positions, and their players.
    fn choose(&self, players: impl Iterator<Item = usize>) -> Result<(Vec<usize>, Vec<Asked>)> {
        let latest = |player| {
            (self.first_asked(player)..self.dataset.counts()[player]).map(move |ordinal| (player, ordinal))
        };
        let mut seats: Vec<_> = players.flat_map(latest).collect();
        seats.shuffle(&mut Seed(0).of("asked").rng());
        let (mut subjects, mut players, mut asked, mut positions) =
            (BTreeMap::new(), Vec::new(), Vec::new(), 0);
        for (player, ordinal) in seats {
            let seat = self.dataset.seat(player, ordinal)?;
            let game = self.dataset.game_at(seat.game)?;
            if positions >= self.evaluate.positions {
                break;
            } else if game.moves_by(seat.side) > 0 && !self.barred.contains(&self.dataset.stamp(seat.game)?.0)
            {
                let subject = *subjects.entry(player).or_insert_with(|| {
                    players.push(player);
                    players.len() - 1
                });
                positions += game.moves_by(seat.side);
                asked.push(Asked {
                    subject,
                    side: seat.side,
                    plies: Windows::of_plies(&game, self.dataset.header(seat.game)?)?,
                });
            }
        }
        Ok((players, asked))
    }

    /// A player as their last so many earlier games show them, for each of `sizes`.
    fn personas(&self, player: usize, sizes: &[usize]) -> Result<Vec<PlayerContext>> {
        let (end, repertoire_config) = (self.first_asked(player), self.repertoire);
        let latest = |games: usize| end.saturating_sub(games as u32)..end;
        let Some(style) = self.style else {
            return sizes
                .iter()
                .map(|&size| {
                    Ok(MimickedPlayer::of(self.dataset, player, latest(size))?.persona(repertoire_config))
                })
                .collect();
        };
        let (lens, most) = (Lens::skipping(style, 0), sizes.iter().copied().max().unwrap_or(0));
        let records = lens.records(self.dataset, &[(player, latest(most).collect())])?.swap_remove(0);
        let profile =
            |size: usize| lens.profile("", Record::of(&records[records.len().saturating_sub(size)..]));
        Ok(sizes
            .iter()
            .map(|&size| PlayerContext::of(profile(size), Some(style.embedding()), repertoire_config))
            .collect())
    }

    fn score(&self, group: Group, players: &[usize], asked: &[Asked]) -> Result<Scored> {
        let (most, repertoire_config) = (self.evaluate.reference_games, self.repertoire);
        let fewer = self.evaluate.fewer_references.iter().copied().filter(|&games| games < most);
        let sizes: Vec<_> = fewer.chain([most]).collect();
        let personas =
            players.par_iter().map(|&player| self.personas(player, &sizes)).collect::<Result<Vec<_>>>()?;
        let plies = |game: usize| {
            (asked[game].side as usize..asked[game].plies.turns().len() - 1)
                .step_by(2)
                .map(move |ply| (game, ply))
        };
        let moves: Vec<_> = (0..asked.len()).flat_map(plies).collect();
        let turn = |&(game, ply): &(usize, usize)| asked[game].plies.turns()[ply];
        // With the persona of the player so many places on, from the games of `sizes[size]`.
        let questions = |persona: Option<(usize, usize)>| -> Vec<_> {
            let question = |&(game, ply): &(usize, usize)| {
                let Asked { subject, side, plies } = &asked[game];
                let persona =
                    persona.map(|(shift, size)| &personas[(subject + shift) % personas.len()][size]);
                MoveQuery {
                    plies: Turn::history(plies.turns(), ply),
                    ratings: plies.headers()[0].ratings_for(*side),
                    persona,
                }
            };
            moves.iter().map(question).collect()
        };
        let passes = 1 + usize::from(self.base.is_some()) + self.style.map_or(0, |_| sizes.len() + 1);
        let progress = Progress::new("predict", Unit::Items("positions"), 0, (passes * moves.len()) as u64);
        let network = |model: &MoveModel, questions: &[MoveQuery<'_>]| {
            let block = |block: &[MoveQuery<'_>]| {
                let predictions = model.predict(&block.iter().map(MoveQuery::sight).collect::<Vec<_>>())?;
                progress.advance(block.len() as u64)?;
                Ok(predictions)
            };
            anyhow::Ok(questions.chunks(BLOCK).map(block).collect::<Result<Vec<_>>>()?.concat())
        };
        let scores = |questions: &[MoveQuery<'_>], said: &[MoveProbabilities]| -> Vec<_> {
            let all = (&moves, questions, said).into_par_iter();
            all.map(|(at, question, said)| {
                Score::of(&turn(at), &question.answer(said.clone(), repertoire_config))
            })
            .collect()
        };

        let (nobody, full) = (questions(None), sizes.len() - 1);
        let general = network(self.model, &nobody)?;
        // With the repertoire and without. A network that takes no vector says the same whoever is to move.
        let personal = |shift, size| {
            let questions = questions(Some((shift, size)));
            let own = self.style.map(|_| network(self.model, &questions)).transpose()?;
            anyhow::Ok([&questions, &nobody].map(|asked| scores(asked, own.as_ref().unwrap_or(&general))))
        };
        let [whole, no_repertoire] = personal(0, full)?;
        let mut variants = vec![("model", whole.clone()), ("general", scores(&nobody, &general))];
        if self.style.is_some() {
            variants.extend([
                ("no_repertoire", no_repertoire),
                ("no_vector", scores(&questions(Some((0, full))), &general)),
            ]);
        }
        if players.len() > 1 {
            let [other_player, other_vector] = personal(1, full)?;
            variants.push(("other_player", other_player));
            variants.extend(self.style.map(|_| ("other_vector_alone", other_vector)));
        }
        if let Some(base) = self.base {
            variants.push(("base", scores(&nobody, &network(base, &nobody)?)));
        }
        let fewer = (0..full).map(|size| personal(0, size).map(|[whole, _]| (sizes[size], whole)));
        let references = fewer.chain([Ok((most, whole))]).collect::<Result<_>>()?;
        Ok(Scored { group, turns: moves.iter().map(|at| (at.0, turn(at))).collect(), variants, references })
    }
}
