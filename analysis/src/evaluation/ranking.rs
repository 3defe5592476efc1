//! Every query of a trial against every reference, two blocks at a time, by the model and by the baseline.
//!
//! The baseline is the cosine of how often a player's first five moves took each path.

use anyhow::Result;
use chessprint_games::PackedMove;
use chessprint_models::SampleInfo;
use chessprint_nn::{
    Matrix,
    simd::{add_scaled, dot},
    vectorised,
};
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use super::trial::Trial;
use crate::sheet::Sheet;

/// Scores this close are a tie, since the own one is rounded differently from the rest.
const TIE: f32 = 1e-5;

/// How one query fared. Pairs hold the model's value and then the baseline's.
pub struct Standing<Notes> {
    /// Whose games.
    pub subject: usize,
    pub size: usize,
    /// Against the subject's own reference.
    pub own: [f32; 2],
    /// How many others scored as high. A tie counts against the query, so a constant model scores nothing.
    pub rivals: [usize; 2],
    pub notes: Notes,
}

/// One query's scores against one block of references.
pub struct Row<'a> {
    pub subject: usize,
    pub evidence: SampleInfo,
    /// All the trial's references.
    pub candidates: usize,
    /// The subject of the block's first reference.
    pub first: usize,
    pub references: &'a Sheet,
    pub scores: [&'a [f32]; 2],
    own: [f32; 2],
}

impl Row<'_> {
    /// The other subjects of the block who score as high as the query's own, by the model (0) or the baseline (1).
    #[inline(always)]
    pub fn rivals(&self, method: usize) -> impl Iterator<Item = usize> {
        let bar = self.own[method] - TIE;
        let is_rival =
            move |&(other, &score): &(usize, &f32)| other != self.subject && (score >= bar || bar.is_nan());
        (self.first..).zip(self.scores[method]).filter(is_rival).map(|(other, _)| other)
    }
}

impl Trial<'_> {
    /// The standing of each query. `note` sees all its rows in order.
    pub fn rank<Notes: Default + Send>(
        &self,
        note: impl Fn(&mut Notes, &Row<'_>) + Sync,
    ) -> Result<Vec<Standing<Notes>>> {
        let (blocks, width, mut all) = (self.all_saved()?, self.binder.width, Vec::new());
        let asked: Vec<_> =
            blocks.iter().filter(|(block, _)| self.queries(block.clone()).next().is_some()).collect();
        let progress = Progress::new("rank", Unit::Items("blocks"), 0, (asked.len() * blocks.len()) as u64);
        for (block, saved) in asked {
            let (queries, own) = (self.binder.open(&saved.queries)?, self.binder.open(&saved.references)?);
            let vectors = queries.vectors(queries.rows());
            let counts: Vec<_> = queries.rows().map(|row| unit_counts(queries.openings(row))).collect();
            let begin = |(((subject, size), vector), counts): (((usize, usize), &[f32]), &Vec<_>)| {
                let row = subject - block.start;
                let own = [
                    dot(vector, &own.vectors(row..row + 1)),
                    cosine(counts, &unit_counts(own.openings(row))),
                ];
                Standing { subject, size, own, rivals: [0; 2], notes: Notes::default() }
            };
            let mut standings: Vec<_> = self
                .queries(block.clone())
                .zip(vectors.chunks_exact(width))
                .zip(&counts)
                .map(begin)
                .collect();

            for (subjects, saved) in &blocks {
                let references = self.binder.open(&saved.references)?;
                let (known, by_path) =
                    rayon::join(|| references.vectors(references.rows()), || by_path(&references));
                let scores = Matrix::new(&vectors, width).times(Matrix::new(&known, width).transposed());
                let rows =
                    standings.par_iter_mut().zip(scores.par_chunks(subjects.len())).zip(&counts).enumerate();
                rows.for_each(|(query, ((standing, scores), counts))| {
                    let mut baseline = vec![0.0; scores.len()];
                    vectorised!(for &(path, count) in counts {
                        add_scaled(&mut baseline, count, &by_path[path]);
                    });
                    let row = Row {
                        subject: standing.subject,
                        evidence: queries.evidence(query),
                        candidates: self.players.len(),
                        first: subjects.start,
                        references: &references,
                        scores: [scores, &baseline],
                        own: standing.own,
                    };
                    vectorised!(for method in 0..2 {
                        standing.rivals[method] += row.rivals(method).count();
                    });
                    note(&mut standing.notes, &row);
                });
                progress.advance(1)?;
            }
            all.append(&mut standings);
        }
        Ok(all)
    }
}

/// The paths that occur, rising, with their counts scaled to unit length.
fn unit_counts(paths: &[u16]) -> Vec<(usize, f32)> {
    let mut paths: Vec<_> = paths.iter().map(|&path| usize::from(path) % PackedMove::PATHS).collect();
    paths.sort_unstable();
    let runs = paths.chunk_by(usize::eq);
    let length = (runs.clone().map(|run| run.len().pow(2)).sum::<usize>() as f32).sqrt();
    runs.map(|run| (run[0], run.len() as f32 / length)).collect()
}

fn cosine(a: &[(usize, f32)], b: &[(usize, f32)]) -> f32 {
    a.iter()
        .filter_map(|(path, count)| b.iter().find(|other| other.0 == *path).map(|other| count * other.1))
        .sum()
}

/// For each path, every reference's scaled count. It is empty for a path that none has.
fn by_path(references: &Sheet) -> Vec<Vec<f32>> {
    let mut by_path = vec![Vec::new(); PackedMove::PATHS];
    for row in references.rows() {
        for (path, count) in unit_counts(references.openings(row)) {
            by_path[path].resize(references.rows().len(), 0.0);
            by_path[path][row] = count;
        }
    }
    by_path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_baseline_is_the_cosine_of_counts() {
        // (2, 1, 0) and (1, 0, 1).
        let found = cosine(&unit_counts(&[7, 9, 7]), &unit_counts(&[30, 7]));
        assert!((found - 2.0 / 10_f32.sqrt()).abs() < 1e-6);
    }
}
