//! The baseline, which uses no model: the cosine of how often a player's first five moves took each path (from-square
//! and to-square).

use chessprint_games::PackedMove;
use chessprint_nn::{simd::add_scaled, vectorised};

use crate::style::profile_file::ProfileFile;

/// The counts of one profile's paths, as a sparse vector of unit length.
pub struct PathCounts {
    /// By rising path.
    entries: Vec<PathCount>,
}

struct PathCount {
    path: usize,
    count: f32,
}

impl PathCounts {
    pub fn new(paths: &[u16]) -> Self {
        let mut paths: Vec<_> = paths.iter().map(|&path| usize::from(path) % PackedMove::PATHS).collect();
        paths.sort_unstable();
        let runs = paths.chunk_by(usize::eq);
        let length = (runs.clone().map(|run| run.len().pow(2)).sum::<usize>() as f32).sqrt();
        Self {
            entries: runs.map(|run| PathCount { path: run[0], count: run.len() as f32 / length }).collect(),
        }
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        self.entries.iter().filter_map(|entry| Some(entry.count * other.count_of(entry.path)?)).sum()
    }

    fn count_of(&self, path: usize) -> Option<f32> {
        self.entries.iter().find(|entry| entry.path == path).map(|entry| entry.count)
    }
}

/// An inverted index of the counts of a file of references.
pub struct PathIndex {
    /// For each path, every reference's count. It is empty for a path that none has.
    by_path: Vec<Vec<f32>>,
    references: usize,
}

impl PathIndex {
    pub fn new(file: &ProfileFile) -> Self {
        let references = file.rows().len();
        let mut by_path = vec![Vec::new(); PackedMove::PATHS];
        for row in file.rows() {
            for PathCount { path, count } in PathCounts::new(file.opening_paths(row)).entries {
                by_path[path].resize(references, 0.0);
                by_path[path][row] = count;
            }
        }
        Self { by_path, references }
    }

    /// The query's cosine with each reference.
    pub fn cosines(&self, query: &PathCounts) -> Vec<f32> {
        let mut cosines = vec![0.0; self.references];
        vectorised!(for entry in &query.entries {
            add_scaled(&mut cosines, entry.count, &self.by_path[entry.path]);
        });
        cosines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_baseline_is_the_cosine_of_counts() {
        // (2, 1, 0) and (1, 0, 1).
        let found = PathCounts::new(&[7, 9, 7]).cosine(&PathCounts::new(&[30, 7]));
        assert!((found - 2.0 / 10_f32.sqrt()).abs() < 1e-6);
    }
}
