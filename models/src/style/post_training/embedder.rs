//! From game embeddings to a player's embedding.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result, bail};
use chessprint_config::StyleConfig;
use chessprint_games::{ClockDetail, Turn, Windows};
use chessprint_nn::simd::{add_scaled, dot, normalise};
use chessprint_store::Array;

use super::{
    book::{BOOKS, BookSpec, OpeningBook},
    calibration::Calibration,
    embedding_sum::{EmbeddingSum, PlayerEmbedding},
    habit::Habit,
    habit_features::{self, HABITS, HabitKind},
    score_parts::ScoreParts,
    view::{VIEWS, view_index},
    whitening::Whitening,
};
use crate::style::opening::Opening;

/// The parts of a player's embedding: the network's, one for each opening book, and one for each habit.
pub const PARTS: usize = 1 + BOOKS + HABITS;
const WEIGHTS_TENSOR: &str = "parts.weights";

/// All that is fitted after training. A checkpoint has none of it, and gives the plain mean of the games' embeddings.
pub struct PlayerEmbedder {
    config: StyleConfig,
    /// One for each view, or none.
    pub whitenings: Vec<Whitening>,
    pub books: [Option<OpeningBook>; BOOKS],
    /// For each [`HabitKind`].
    pub habits: [Option<Habit>; HABITS],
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
            habits: Default::default(),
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
        for (habit, kind) in self.habits.iter_mut().zip(HabitKind::ALL) {
            *habit = Habit::load(arrays, kind)?;
        }
        if let Some(Array { shape, values }) = arrays.remove(WEIGHTS_TENSOR) {
            // A model that was stored before the last parts existed has no weights for them.
            let [VIEWS, parts @ 1..=PARTS] = shape[..] else {
                bail!("{WEIGHTS_TENSOR} has the shape {shape:?}")
            };
            for (weights, stored) in self.part_weights.iter_mut().zip(values.chunks_exact(parts)) {
                weights[..parts].copy_from_slice(stored);
            }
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
        for habit in self.habits.iter().flatten() {
            habit.save(arrays);
        }
        if let Some(calibration) = &self.calibration {
            calibration.save(arrays);
        }
    }

    /// Where each part lies in a player's embedding. That of a missing book or habit is empty.
    pub fn part_ranges(&self) -> [Range<usize>; PARTS] {
        let mut widths = vec![self.config.embedding];
        widths.extend(self.books.iter().map(|book| book.as_ref().map_or(0, OpeningBook::width)));
        widths.extend(self.habits.iter().map(|habit| habit.as_ref().map_or(0, |habit| habit.width)));
        std::array::from_fn(|part| {
            let start: usize = widths[..part].iter().sum();
            start..start + widths[part]
        })
    }

    /// The length of the vectors in an [`EmbeddingSum`].
    pub fn summed_width(&self) -> usize {
        self.config.embedding + self.habits.iter().flatten().map(|habit| habit.width).sum::<usize>()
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

    /// A sum of one game with only the network's embedding, which is enough for [`whitened_sum`](Self::whitened_sum).
    pub fn network_sum(&self, turns: &[Turn], vector: &[f32]) -> EmbeddingSum {
        let mut sum = EmbeddingSum::default();
        if !turns.is_empty() {
            let clocks = self.clocks_shown(turns);
            sum.games[clocks as usize] = 1;
            sum.vectors[clocks as usize] = vector.into();
        }
        sum
    }

    fn sum_of_game(&self, turns: &[Turn], vector: &[f32]) -> EmbeddingSum {
        let mut sum = self.network_sum(turns, vector);
        if turns.is_empty() {
            return sum;
        }
        let clocks = self.clocks_shown(turns);
        let summed = &mut sum.vectors[clocks as usize];
        summed.reserve_exact(self.summed_width() - vector.len());
        summed.extend(self.project_habits(turns, clocks));
        for book in self.books.iter().flatten() {
            sum.opening_moves.extend(book.moves_in_book_positions(turns));
        }
        sum
    }

    /// The detail of a game's clocks, as far as the model reads them.
    pub fn clocks_shown(&self, turns: &[Turn]) -> ClockDetail {
        if self.config.clocks { ClockDetail::of(turns) } else { ClockDetail::Absent }
    }

    /// One game's deviation in each habit, back to back.
    fn project_habits(&self, turns: &[Turn], clocks: ClockDetail) -> Vec<f32> {
        let mut projections = Vec::new();
        if self.habits.iter().all(Option::is_none) {
            return projections;
        }
        let evidence = habit_features::of_game(turns, clocks);
        for habit in self.habits.iter().flatten() {
            projections.extend(habit.deviation(evidence[habit.kind as usize].as_ref()));
        }
        projections
    }

    /// The whitened mean of the games' embeddings, followed by the repertoire and the habits.
    pub fn player_embedding(&self, sum: &EmbeddingSum, opening: Opening) -> PlayerEmbedding {
        let mut vector = self.whitened_sum(sum, opening);
        let mut opening_moves = sum.opening_moves.clone();
        opening_moves.sort_unstable();
        for book in self.books.iter().flatten() {
            vector.extend(book.repertoire(&opening_moves));
        }
        vector.extend(self.summed_habits(sum));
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
            let vector = &sum.vectors[clocks as usize][..self.config.embedding];
            match self.whitenings.get(view_index(opening, clocks)) {
                Some(whitening) => add_scaled(&mut total, 1.0, &whitening.apply_to_sum(vector, games)),
                None => add_scaled(&mut total, 1.0, vector),
            }
        }
        total
    }

    fn summed_habits(&self, sum: &EmbeddingSum) -> Vec<f32> {
        let mut total = vec![0.0; self.summed_width() - self.config.embedding];
        for vector in sum.vectors.iter().filter(|vector| !vector.is_empty()) {
            add_scaled(&mut total, 1.0, &vector[self.config.embedding..]);
        }
        total
    }

    /// Splits the cosine of two players' embeddings.
    pub fn score_parts(&self, first: &[f32], second: &[f32]) -> ScoreParts {
        let [network, positions, colours, setups, clock, moves, structure] =
            self.part_ranges().map(|part| dot(&first[part.clone()], &second[part]));
        ScoreParts { openings: positions + colours + setups + structure, play: network + moves, clock }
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
