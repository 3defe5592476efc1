//! Every query of an experiment against every reference, a block of each at a time, by the model and by the baseline.

use std::ops::{Index, IndexMut};

use anyhow::Result;
use chessprint_models::SampleInfo;
use chessprint_nn::{Matrix, simd::dot, vectorised};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use super::{
    baseline::{PathCounts, PathIndex},
    experiment::{Experiment, Query, SavedBlock},
};
use crate::style::profile_file::ProfileFile;

/// Scores this close are a tie, since a query's genuine score is rounded differently from the rest.
const TIE_TOLERANCE: f32 = 1e-5;

/// How a query is scored against a reference.
#[derive(Clone, Copy)]
pub enum Method {
    Model,
    Baseline,
}

impl Method {
    pub const BOTH: [Self; 2] = [Self::Model, Self::Baseline];
}

/// A value for each [`Method`].
#[derive(Clone, Copy, Default)]
pub struct ByMethod<T> {
    pub model: T,
    pub baseline: T,
}

impl<T> Index<Method> for ByMethod<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, method: Method) -> &T {
        match method {
            Method::Model => &self.model,
            Method::Baseline => &self.baseline,
        }
    }
}

impl<T> IndexMut<Method> for ByMethod<T> {
    #[inline(always)]
    fn index_mut(&mut self, method: Method) -> &mut T {
        match method {
            Method::Model => &mut self.model,
            Method::Baseline => &mut self.baseline,
        }
    }
}

/// How one query fared.
pub struct RankedQuery<T> {
    /// Whose games.
    pub subject: usize,
    /// How many.
    pub games: usize,
    /// The score against the subject's own reference.
    pub genuine: ByMethod<f32>,
    /// How many others scored as high. A tie counts against the query, so a constant model scores nothing.
    pub rivals: ByMethod<usize>,
    /// What the caller of [`rank`] gathered from the query's scores.
    pub observed: T,
}

/// One query's scores against one block of references.
pub struct ScoreRow<'a> {
    /// The query's subject.
    pub subject: usize,
    /// What the query's vector was made from.
    pub sample: SampleInfo,
    /// How many references the whole experiment has.
    pub candidates: usize,
    /// The subject of the block's first reference.
    pub first_subject: usize,
    pub references: &'a ProfileFile,
    /// One for each of `references`.
    pub scores: ByMethod<&'a [f32]>,
    genuine: ByMethod<f32>,
}

impl ScoreRow<'_> {
    /// The other subjects of the block who score as high as the query's own.
    #[inline(always)]
    pub fn rivals(&self, method: Method) -> impl Iterator<Item = usize> {
        let threshold = self.genuine[method] - TIE_TOLERANCE;
        (self.first_subject..)
            .zip(self.scores[method])
            .filter(move |&(other, &score)| {
                other != self.subject && (score >= threshold || threshold.is_nan())
            })
            .map(|(other, _)| other)
    }
}

/// Ranks each query. `observe` is given each of a query's rows of scores, in order.
pub fn rank<T: Default + Send>(
    experiment: &Experiment<'_>,
    observe: impl Fn(&mut T, &ScoreRow<'_>) + Sync,
) -> Result<Vec<RankedQuery<T>>> {
    let blocks = experiment.saved_blocks()?;
    let with_queries: Vec<_> =
        blocks.iter().filter(|block| !experiment.queries(block.subjects.clone()).is_empty()).collect();
    let progress =
        Progress::new("rank", Unit::Items("blocks"), 0, (with_queries.len() * blocks.len()) as u64);

    let mut all = Vec::new();
    for block in with_queries {
        let queries = QueryBlock::open(experiment, block)?;
        let mut ranked = queries.with_genuine_scores()?;
        for references in &blocks {
            queries.score_against(references, &mut ranked, &observe)?;
            progress.advance(1)?;
        }
        all.append(&mut ranked);
    }
    Ok(all)
}

/// One block's queries, ready to be scored.
struct QueryBlock<'a> {
    experiment: &'a Experiment<'a>,
    block: &'a SavedBlock,
    file: ProfileFile,
    /// `[queries, width]`.
    vectors: Vec<f32>,
    path_counts: Vec<PathCounts>,
}

impl<'a> QueryBlock<'a> {
    fn open(experiment: &'a Experiment<'a>, block: &'a SavedBlock) -> Result<Self> {
        let file = experiment.store.open(&block.queries)?;
        let vectors = file.vectors(file.rows());
        let path_counts = file.rows().map(|row| PathCounts::new(file.opening_paths(row))).collect();
        Ok(Self { experiment, block, file, vectors, path_counts })
    }

    /// Each query, scored against its own subject's reference alone.
    fn with_genuine_scores<T: Default>(&self) -> Result<Vec<RankedQuery<T>>> {
        let store = &self.experiment.store;
        let references = store.open(&self.block.references)?;
        let queries = self.experiment.queries(self.block.subjects.clone());
        let inputs = self.vectors.chunks_exact(store.width).zip(&self.path_counts);

        let mut ranked = Vec::new();
        for (Query { subject, games }, (vector, path_counts)) in queries.into_iter().zip(inputs) {
            let row = subject - self.block.subjects.start;
            let genuine = ByMethod {
                model: dot(vector, &references.vector(row)),
                baseline: path_counts.cosine(&PathCounts::new(references.opening_paths(row))),
            };
            ranked.push(RankedQuery {
                subject,
                games,
                genuine,
                rivals: ByMethod::default(),
                observed: T::default(),
            });
        }
        Ok(ranked)
    }

    /// Counts each query's rivals among one block's references.
    fn score_against<T: Send>(
        &self,
        block: &SavedBlock,
        ranked: &mut [RankedQuery<T>],
        observe: &(impl Fn(&mut T, &ScoreRow<'_>) + Sync),
    ) -> Result<()> {
        let width = self.experiment.store.width;
        let references = self.experiment.store.open(&block.references)?;
        let (vectors, path_index) =
            rayon::join(|| references.vectors(references.rows()), || PathIndex::new(&references));
        // [queries, references]
        let scores = Matrix::new(&self.vectors, width).times(Matrix::new(&vectors, width).transposed());

        let by_query = ranked.par_iter_mut().zip(scores.par_chunks(block.subjects.len())).enumerate();
        by_query.for_each(|(index, (query, model_scores))| {
            let baseline_scores = path_index.cosines(&self.path_counts[index]);
            let row = ScoreRow {
                subject: query.subject,
                sample: self.file.sample_info(index),
                candidates: self.experiment.players.len(),
                first_subject: block.subjects.start,
                references: &references,
                scores: ByMethod { model: model_scores, baseline: &baseline_scores },
                genuine: query.genuine,
            };
            vectorised!(for method in Method::BOTH {
                query.rivals[method] += row.rivals(method).count();
            });
            observe(&mut query.observed, &row);
        });
        Ok(())
    }
}
