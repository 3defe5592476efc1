//! The enrolled players nearest to some queries.

use anyhow::Result;
use chessprint_models::Opening;
use chessprint_nn::Matrix;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Gallery, Profile,
    belief::{self, Belief},
    sheet::Sheet,
};

/// Enrolled players who are scored at once: few enough to stay in the processor's cache.
const TILE: usize = 128;

/// Who one query may be.
#[derive(Serialize)]
pub struct Identification<'a> {
    /// As the query's games name them.
    pub player: &'a str,
    /// Behind the query.
    pub games: u32,
    /// By falling score.
    pub matches: Vec<Match>,
    /// `None` if "nobody in this gallery" is likelier than any one player.
    pub likeliest: Option<String>,
    /// That it is the likeliest of the enrolled players, who need not be among the matches.
    pub likeliest_probability: Option<f64>,
    /// That the player is not enrolled. `None` if the model has no calibration.
    pub nobody_probability: Option<f64>,
    /// The query's games that are also behind an enrolled vector.
    pub enrolled_games: usize,
}

/// An enrolled player who resembles a query.
#[derive(Serialize)]
pub struct Match {
    /// Their name.
    pub player: String,
    /// The cosine of the two vectors.
    pub score: f32,
    /// That the query's games are theirs. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// Behind their vector.
    pub games: u32,
}

/// What some sheets say to one query.
#[derive(Default)]
struct Findings {
    /// By falling score, each with its likelihood ratio. Of equal scores the earlier comes first.
    nearest: Vec<(Match, f64)>,
    belief: Belief,
    /// Whose the belief's best ratio is.
    likeliest: String,
    shared_marks: HashSet<u64>,
}

impl Findings {
    /// Keeps a match if it is among the nearest `count`.
    fn offer(&mut self, count: usize, score: f32, entry: impl FnOnce() -> (Match, f64)) {
        if self.nearest.get(count - 1).is_none_or(|(last, _)| score > last.score) {
            self.nearest.insert(self.nearest.partition_point(|(near, _)| near.score >= score), entry());
            self.nearest.truncate(count);
        }
    }

    fn believe(&mut self, belief: Belief, likeliest: &str) {
        if belief.best > self.belief.best {
            likeliest.clone_into(&mut self.likeliest);
        }
        self.belief = self.belief.and(belief);
    }

    fn absorb(&mut self, later: Self, count: usize) {
        later.nearest.into_iter().for_each(|entry| self.offer(count, entry.0.score, || entry));
        self.believe(later.belief, &later.likeliest);
        self.shared_marks.extend(later.shared_marks);
    }
}

struct Search<'a> {
    gallery: &'a Gallery,
    queries: &'a [Profile],
    /// The queries', back to back.
    vectors: Vec<f32>,
    /// The query that each game is in.
    marks: HashMap<u64, usize>,
    count: usize,
}

impl Gallery {
    /// The `count` nearest players to each query, and at least one. `prior` is the chance that a player is enrolled.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn identify<'a>(
        &self,
        queries: &'a [Profile],
        count: usize,
        prior: f64,
    ) -> Result<Vec<Identification<'a>>> {
        let marks = queries
            .iter()
            .enumerate()
            .flat_map(|(at, query)| query.marks.iter().map(move |&mark| (mark, at)));
        let vectors = queries.iter().flat_map(|query| &query.player_embedding.vector).copied().collect();
        let search = Search { gallery: self, queries, vectors, marks: marks.collect(), count: count.max(1) };
        let mut all: Vec<_> = queries.iter().map(|_| Findings::default()).collect();
        for names in self.manifest.sheets.chunks(2 * rayon::current_num_threads()) {
            let found = names.par_iter().map(|name| Ok(search.through(&self.binder.open(name)?)));
            for later in found.collect::<Result<Vec<_>>>()? {
                all.iter_mut().zip(later).for_each(|(findings, later)| findings.absorb(later, search.count));
            }
        }
        Ok(queries.iter().zip(all).map(|(query, findings)| self.answer(query, findings, prior)).collect())
    }

    fn answer<'a>(&self, query: &'a Profile, findings: Findings, prior: f64) -> Identification<'a> {
        let belief =
            self.file.model.odds(query.player_embedding.evidence, self.opening()).map(|_| findings.belief);
        let with_probability = |(found, ratio)| Match {
            probability: belief.map(|belief| belief.probability(ratio, prior)),
            ..found
        };
        let matches: Vec<_> = findings.nearest.into_iter().map(with_probability).collect();
        Identification {
            player: &query.name,
            games: query.games(),
            likeliest: match belief {
                Some(belief) => belief.names_someone(prior).then_some(findings.likeliest),
                None => matches.first().map(|nearest| nearest.player.clone()),
            },
            matches,
            likeliest_probability: belief.map(|belief| belief.probability(belief.best, prior)),
            nobody_probability: belief.map(|belief| belief.nobody(prior)),
            enrolled_games: findings.shared_marks.len(),
        }
    }

    fn opening(&self) -> Opening {
        Opening::after_skipping(self.skip_moves())
    }
}

impl Search<'_> {
    fn through(&self, sheet: &Sheet) -> Vec<Findings> {
        let (model, width) = (&self.gallery.file.model, self.gallery.binder.width);
        let mut all: Vec<_> = self.queries.iter().map(|_| Findings::default()).collect();
        for first in sheet.rows().step_by(TILE) {
            let rows = first..sheet.rows().end.min(first + TILE);
            let vectors = sheet.vectors(rows.clone());
            let scores = Matrix::new(&self.vectors, width).times(Matrix::new(&vectors, width).transposed());
            let queries = all.par_iter_mut().zip(self.queries).zip(scores.par_chunks(rows.len()));
            queries.for_each(|((findings, query), scores)| {
                let odds = model.odds(query.player_embedding.evidence, self.gallery.opening());
                for (row, &score) in rows.clone().zip(scores) {
                    let (name, evidence) = (sheet.names.value(row), sheet.evidence(row));
                    let ratio =
                        odds.as_ref().map_or(0.0, |odds| belief::ratio(odds.log_ratio(score, evidence)));
                    let found =
                        || Match { player: name.into(), score, probability: None, games: evidence.games };
                    findings.offer(self.count, score, || (found(), ratio));
                    findings.believe(Belief::of(ratio), name);
                }
            });
        }
        for mark in sheet.rows().flat_map(|row| sheet.marks(row)) {
            if let Some(&query) = self.marks.get(mark) {
                all[query].shared_marks.insert(*mark);
            }
        }
        all
    }
}
