//! How often a model names the right player, among all the players of its dataset.
//!
//! A player's latest games, at most half of them, are queries. The games before those make the player's
//! reference vector, so the two never overlap.

use std::ops::Range;

use anyhow::{Result, bail};
use chessprint_dataset::Dataset;
use chessprint_models::StyleModel;
use chessprint_store::settings;
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    ranking,
    vectors::{game_vectors, player_vector},
};

/// Whose games are asked about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Players who were kept out of training. This is the figure to quote.
    Unseen,
    /// Players who were trained on, query games included.
    Seen,
    /// Both.
    All,
}

/// The accuracy for one group and one size of query.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    /// Whose games.
    pub group: Group,
    /// The games in each query.
    pub query_games: usize,
    /// The players with enough games for a query.
    pub players: usize,
    /// Each player gives as many queries as their games allow, without sharing any.
    pub queries: usize,
    /// The players among whom the answer is sought.
    pub candidates: usize,
    /// The share of queries whose player comes first.
    pub p_at_1: f64,
    /// The share whose player is among the first five.
    pub p_at_5: f64,
}

/// The figures of one model on one dataset.
pub struct Evaluation {
    /// By group, then size of query. Those without any query are left out.
    pub figures: Vec<Figure>,
}

/// One player's part.
struct Subject {
    player: usize,
    references: Range<u32>,
    queries: Range<u32>,
}

impl Group {
    /// In words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unseen => "held out",
            Self::Seen => "trained on",
            Self::All => "all",
        }
    }
}

impl Evaluation {
    /// `held_out` is sorted.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(
        model: &StyleModel,
        dataset: &Dataset,
        held_out: &[u32],
        settings: &settings::Evaluate,
    ) -> Result<Self> {
        let sizes = &settings.query_games;
        let subject = |(player, &games): (usize, &u32)| {
            let split = games - (games / 2).min(sizes.iter().copied().max().unwrap_or(0) as u32);
            Subject {
                player,
                references: split.saturating_sub(settings.reference_games as u32)..split,
                queries: split..games,
            }
        };
        let subjects: Vec<_> = dataset.counts().iter().enumerate().map(subject).collect();
        let progress = Progress::new("evaluate", Unit::Items("vectors"), 0, 2 * subjects.len() as u64);
        let embed = |player: usize, games: &Range<u32>| {
            game_vectors(model, dataset, player, games.clone()).inspect(|_| progress.advance(1))
        };

        let reference =
            |subject: &Subject| Ok(player_vector(model, &embed(subject.player, &subject.references)?));
        let references = subjects.par_iter().map(reference).collect::<Result<Vec<_>>>()?.concat();
        // For each player and size, the rank of each query.
        let ranks = subjects.par_iter().map(|subject| {
            let games = embed(subject.player, &subject.queries)?;
            let rank = |query| {
                ranking::rank(&ranking::scores(&player_vector(model, query), &references), subject.player)
            };
            Ok(sizes
                .iter()
                .map(|size| games.chunks_exact(size * model.width()).map(rank).collect())
                .collect())
        });
        let ranks: Vec<Vec<Vec<usize>>> = ranks.collect::<Result<_>>()?;

        let mut figures = Vec::new();
        for group in [Group::Unseen, Group::Seen, Group::All] {
            let belongs = |player: u32| {
                group == Group::All || (group == Group::Unseen) == held_out.binary_search(&player).is_ok()
            };
            for (index, &query_games) in sizes.iter().enumerate() {
                let members =
                    (0..).zip(&ranks).filter(|&(player, ranks)| belongs(player) && !ranks[index].is_empty());
                let ranks: Vec<usize> =
                    members.clone().flat_map(|(_, ranks)| ranks[index].iter().copied()).collect();
                let within =
                    |top| ranks.iter().filter(|&&rank| rank <= top).count() as f64 / ranks.len() as f64;
                figures.extend((!ranks.is_empty()).then(|| Figure {
                    group,
                    query_games,
                    players: members.count(),
                    queries: ranks.len(),
                    candidates: subjects.len(),
                    p_at_1: within(1),
                    p_at_5: within(5),
                }));
            }
        }
        if figures.is_empty() {
            bail!("no player has enough games for a query and a reference: lower evaluate.query_games");
        }
        Ok(Self { figures })
    }
}
