//! From game embeddings to a player's embedding.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result, ensure};
use chessprint_config::StyleConfig;
use chessprint_games::{ClockDetail, Turn, Windows};
use chessprint_nn::simd::{add_scaled, normalise};
use chessprint_store::Array;

use super::{
    book::{BOOKS, BookSpec, OpeningBook},
    calibration::Calibration,
    embedding_sum::{EmbeddingSum, PlayerEmbedding},
    view::{VIEWS, view_index},
    whitening::Whitening,
};
use crate::style::opening::Opening;

/// The parts of a player's embedding: the network's, and then one for each opening book.
pub const PARTS: usize = 1 + BOOKS;
const WEIGHTS_TENSOR: &str = "parts.weights";

/// All that is fitted after training. A checkpoint has none of it, and gives the plain mean of the games' embeddings.
pub struct PlayerEmbedder {
    config: StyleConfig,
    /// One for each view, or none.
    pub whitenings: Vec<Whitening>,
    pub books: [Option<OpeningBook>; BOOKS],
    /// In each view, each part's share of a score.
    pub part_weights: [[f32; PARTS]; VIEWS],
    pub calibration: Option<Calibration>,
}

impl PlayerEmbedder {
    pub fn unfitted(config: &StyleConfig) -> Self {
        Self {
            config: config.clone(),
            whitenings: Vec::new(),
            books: Default::default(),
            part_weights: [[1.0; PARTS]; VIEWS],
            calibration: None,
        }
    }

    /// Takes its tensors out of a model file's.
    pub fn load(&mut self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        let whitenings = Whitening::load(arrays, VIEWS, self.config.embedding);
        self.whitenings = whitenings.context("the whitening does not fit the network")?;
        for (book, spec) in self.books.iter_mut().zip(BookSpec::all(&self.config.repertoire)) {
            *book = OpeningBook::load(arrays, spec)?;
        }
        if let Some(Array { shape, values }) = arrays.remove(WEIGHTS_TENSOR) {
            ensure!(shape == [VIEWS, PARTS], "{WEIGHTS_TENSOR} has the shape {shape:?}");
            self.part_weights.as_flattened_mut().copy_from_slice(&values);
        }
        self.calibration = Calibration::load(arrays)?;
        Ok(())
    }

    /// Adds its tensors to a model file's.
    pub fn save(&self, arrays: &mut BTreeMap<String, Array>) {
        Whitening::save(&self.whitenings, arrays);
        let weights = Array { shape: vec![VIEWS, PARTS], values: self.part_weights.concat() };
        arrays.insert(WEIGHTS_TENSOR.into(), weights);
        for book in self.books.iter().flatten() {
            book.save(arrays);
        }
        if let Some(calibration) = &self.calibration {
            calibration.save(arrays);
        }
    }

    /// Where each part lies in a player's embedding. A missing book's part is empty.
    pub fn part_ranges(&self) -> [Range<usize>; PARTS] {
        let [by_position, by_colour] = &self.books;
        let network_end = self.config.embedding;
        let by_position_end = network_end + by_position.as_ref().map_or(0, OpeningBook::width);
        let by_colour_end = by_position_end + by_colour.as_ref().map_or(0, OpeningBook::width);
        [0..network_end, network_end..by_position_end, by_position_end..by_colour_end]
    }

    /// The length of a player's embedding.
    pub fn width(&self) -> usize {
        self.part_ranges()[PARTS - 1].end
    }

    /// A sum of one game for each window. `vectors` is (windows, embedding), each at unit length.
    pub fn embedding_sums(&self, windows: &Windows, vectors: &[f32]) -> Vec<EmbeddingSum> {
        let vectors = vectors.chunks_exact(self.config.embedding);
        windows.iter().zip(vectors).map(|(turns, vector)| self.sum_of_game(turns, vector)).collect()
    }

    fn sum_of_game(&self, turns: &[Turn], vector: &[f32]) -> EmbeddingSum {
        let mut sum = EmbeddingSum::default();
        if turns.is_empty() {
            return sum;
        }
        let clocks = if self.config.clocks { ClockDetail::of(turns) } else { ClockDetail::Absent };
        sum.games[clocks as usize] = 1;
        sum.vectors[clocks as usize] = vector.into();
        for book in self.books.iter().flatten() {
            sum.opening_moves.extend(book.moves_in_book_positions(turns));
        }
        sum
    }

    /// The whitened mean of the games' embeddings, followed by the repertoire.
    pub fn player_embedding(&self, sum: &EmbeddingSum, opening: Opening) -> PlayerEmbedding {
        let mut vector = self.whitened_sum(sum, opening);
        let mut opening_moves = sum.opening_moves.clone();
        opening_moves.sort_unstable();
        for book in self.books.iter().flatten() {
            vector.extend(book.repertoire(&opening_moves));
        }
        let sample = sum.sample_info();
        self.apply_part_weights(&mut vector, view_index(opening, sample.clocks));
        PlayerEmbedding { vector, sample }
    }

    /// The sum of the games' embeddings, each whitened for the detail of its own clocks.
    pub fn whitened_sum(&self, sum: &EmbeddingSum, opening: Opening) -> Vec<f32> {
        let mut total = vec![0.0; self.config.embedding];
        for clocks in ClockDetail::ALL {
            let games = sum.games[clocks as usize];
            if games == 0 {
                continue;
            }
            let vector = &sum.vectors[clocks as usize];
            match self.whitenings.get(view_index(opening, clocks)) {
                Some(whitening) => add_scaled(&mut total, 1.0, &whitening.apply_to_sum(vector, games)),
                None => add_scaled(&mut total, 1.0, vector),
            }
        }
        total
    }

    /// Scales the parts so that the cosine of two embeddings is the weighted mean of their parts' cosines. A part that
    /// is zero stays zero.
    pub fn apply_part_weights(&self, embedding: &mut [f32], view: usize) {
        for (range, weight) in self.part_ranges().into_iter().zip(self.part_weights[view]) {
            let part = &mut embedding[range];
            normalise(part);
            for value in part {
                *value *= weight.sqrt();
            }
        }
        normalise(embedding);
    }
}
