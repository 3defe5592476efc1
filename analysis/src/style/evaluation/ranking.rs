//! Every query of a panel against every reference, a block of each at a time, by the model and by the baseline.

use std::ops::{Index, IndexMut, Range};

use anyhow::Result;
use chessprint_models::SampleInfo;
use chessprint_nn::{simd::dot, vectorised};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use super::{
    baseline::{PathCounts, PathIndex},
    experiment::{Query, SavedBlock},
    panel::Panel,
};
use crate::style::profile_file::ProfileFile;

/// Scores this close are a tie, since a query's genuine score is rounded differently from the rest.
const TIE_TOLERANCE: f32 = 1e-5;

/// About the memory of the references that are held at once. The queries are read again for each such tile.
const TILE_BYTES: usize = 512 << 20;
/// About what the baseline takes for each reference.
const BASELINE_BYTES: usize = 4096;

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
    /// How many references the whole panel has.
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
    panel: &Panel<'_>,
    observe: impl Fn(&mut T, &ScoreRow<'_>) + Sync,
) -> Result<Vec<RankedQuery<T>>> {
    let with_queries: Vec<_> = panel.blocks.iter().filter(|block| !block.queries.is_empty()).collect();
    let progress =
        Progress::new("rank", Unit::Items("blocks"), 0, (with_queries.len() * panel.blocks.len()) as u64);
    // Each reference is held both as stored and in f32.
    let reference_bytes = panel.store.width * (size_of::<u16>() + size_of::<f32>()) + BASELINE_BYTES;
    let longest_block = panel.blocks.iter().map(|block| block.subjects.len()).max().unwrap_or(1);

    let mut by_block: Vec<Vec<RankedQuery<T>>> = with_queries.iter().map(|_| Vec::new()).collect();
    for tile in panel.blocks.chunks(TILE_BYTES.div_ceil(longest_block * reference_bytes)) {
        let tile =
            tile.par_iter().map(|block| ReferenceBlock::open(panel, block)).collect::<Result<Vec<_>>>()?;
        for (block, ranked) in with_queries.iter().zip(&mut by_block) {
            let queries = QueryBlock::open(panel, block)?;
            if ranked.is_empty() {
                *ranked = queries.with_genuine_scores()?;
            }
            for references in &tile {
                queries.score_against(references, ranked, &observe)?;
                progress.advance(1)?;
            }
        }
    }
    Ok(by_block.into_iter().flatten().collect())
}

/// One block's references, ready to be scored against.
struct ReferenceBlock {
    subjects: Range<usize>,
    file: ProfileFile,
    /// `[references, width]`.
    vectors: Vec<f32>,
    path_index: PathIndex,
}

impl ReferenceBlock {
    fn open(panel: &Panel<'_>, block: &SavedBlock) -> Result<Self> {
        let file = panel.store.open(&block.references)?;
        Ok(Self {
            subjects: block.subjects.clone(),
            vectors: file.vectors(file.rows()),
            path_index: PathIndex::new(&file),
            file,
        })
    }
}

/// One block's queries, ready to be scored.
struct QueryBlock<'a> {
    panel: &'a Panel<'a>,
    block: &'a SavedBlock,
    file: ProfileFile,
    /// `[queries, width]`.
    vectors: Vec<f32>,
    path_counts: Vec<PathCounts>,
}

impl<'a> QueryBlock<'a> {
    fn open(panel: &'a Panel<'a>, block: &'a SavedBlock) -> Result<Self> {
        let file = panel.store.open(&block.queries_file)?;
        let vectors = block.queries.iter().flat_map(|query| file.vector(query.row)).collect();
        let path_counts =
            block.queries.iter().map(|query| PathCounts::new(file.opening_paths(query.row))).collect();
        Ok(Self { panel, block, file, vectors, path_counts })
    }

    /// Each query, scored against its own subject's reference alone.
    fn with_genuine_scores<T: Default>(&self) -> Result<Vec<RankedQuery<T>>> {
        let store = self.panel.store;
        let references = store.open(&self.block.references)?;
        let inputs = self.vectors.chunks_exact(store.width).zip(&self.path_counts);

        let mut ranked = Vec::new();
        for (&Query { subject, games, .. }, (vector, path_counts)) in self.block.queries.iter().zip(inputs) {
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
        references: &ReferenceBlock,
        ranked: &mut [RankedQuery<T>],
        observe: &(impl Fn(&mut T, &ScoreRow<'_>) + Sync),
    ) -> Result<()> {
        // [queries, references]
        let scores =
            self.panel.backend.dot_products(&self.vectors, &references.vectors, self.panel.store.width)?;
        let by_query = ranked.par_iter_mut().zip(scores.par_chunks(references.subjects.len())).enumerate();
        by_query.for_each(|(index, (query, model_scores))| {
            let baseline_scores = references.path_index.cosines(&self.path_counts[index]);
            let row = ScoreRow {
                subject: query.subject,
                sample: self.file.sample_info(self.block.queries[index].row),
                candidates: self.panel.players.len(),
                first_subject: references.subjects.start,
                references: &references.file,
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
