//! From the vectors of games to a player's vector and the odds of a match: all that is fitted after training.

mod book;
mod calibration;
mod embedding_sum;
mod fitting;
mod regression;
mod whitening;

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result, ensure};
use chessprint_config::StyleConfig;
use chessprint_games::{ClockDetail, Turn, Windows};
use chessprint_nn::simd::{add_scaled, normalise};
use chessprint_store::Array;

use self::{
    book::{Book, Scope},
    whitening::Whitening,
};
pub use self::{
    calibration::{Calibration, LikelihoodRatios},
    embedding_sum::{EmbeddingSum, PlayerEmbedding, SampleInfo},
    fitting::PostTrainingFit,
};

/// Whether a player's first moves are part of what is seen. Vectors vary otherwise without them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    /// From the first move, or nearly.
    Seen,
    /// From about [`Opening::MOVES`] on.
    Hidden,
}

impl Opening {
    /// What "without the opening" leaves out, as in McIlroy-Young et al. (2021).
    pub const MOVES: u16 = 15;
    const BOTH: [Self; 2] = [Self::Seen, Self::Hidden];

    /// Whichever is nearer to ignoring so many first moves.
    pub fn after_skipping(moves: u32) -> Self {
        if moves > u32::from(Self::MOVES) / 2 { Self::Hidden } else { Self::Seen }
    }
}

/// The ways in which a game can be shown. Each has a whitening of its own.
const VIEWS: usize = Opening::BOTH.len() * ClockDetail::ALL.len();

fn view(opening: Opening, clocks: ClockDetail) -> usize {
    opening as usize * ClockDetail::ALL.len() + clocks as usize
}

/// The parts of a player's vector: the network's, and one for each book.
const PARTS: usize = 3;
const WEIGHTS: &str = "parts.weights";

/// What is fitted after training. A checkpoint has none of it.
pub(crate) struct Finish {
    settings: StyleConfig,
    /// One for each view, or none.
    whitenings: Vec<Whitening>,
    books: [Option<Book>; PARTS - 1],
    /// In each view, each part's share of a score.
    weights: [[f32; PARTS]; VIEWS],
    pub calibration: Option<Calibration>,
}

impl Finish {
    pub fn unfitted(settings: &StyleConfig) -> Self {
        let (settings, weights) = (settings.clone(), [[1.0; PARTS]; VIEWS]);
        Self { settings, whitenings: Vec::new(), books: Default::default(), weights, calibration: None }
    }

    /// Takes its tensors out of a model file's.
    pub fn load(&mut self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        let whitenings = Whitening::load(arrays, VIEWS, self.settings.embedding);
        self.whitenings = whitenings.context("the whitening does not fit the network")?;
        for (book, scope) in self.books.iter_mut().zip(Scope::both(&self.settings.repertoire)) {
            *book = Book::load(arrays, scope)?;
        }
        if let Some(Array { shape, values }) = arrays.remove(WEIGHTS) {
            ensure!(shape == [VIEWS, PARTS], "{WEIGHTS} has the shape {shape:?}");
            self.weights.as_flattened_mut().copy_from_slice(&values);
        }
        self.calibration = Calibration::load(arrays)?;
        Ok(())
    }

    fn save(&self) -> impl Iterator<Item = (String, Array)> {
        let weights = (WEIGHTS.into(), Array { shape: vec![VIEWS, PARTS], values: self.weights.concat() });
        let rest =
            self.books.iter().flatten().map(Book::save).chain(self.calibration.iter().map(Calibration::save));
        Whitening::save(&self.whitenings).into_iter().chain([weights]).chain(rest)
    }

    /// Where each part lies in a player's vector.
    fn parts(&self) -> [Range<usize>; PARTS] {
        let ([first, second], mut end) =
            (self.books.each_ref().map(|book| book.as_ref().map_or(0, Book::width)), 0);
        [self.settings.embedding, first, second].map(|width| {
            end += width;
            end - width..end
        })
    }

    /// The length of a player's vector.
    pub fn width(&self) -> usize {
        self.parts()[PARTS - 1].end
    }

    /// What each window says, given their unit vectors.
    pub fn embedding_sums(&self, windows: &Windows, vectors: &[f32]) -> Vec<EmbeddingSum> {
        let of_game = |(turns, vector): (&[Turn], &[f32])| {
            let mut embedding_sum = EmbeddingSum::default();
            if !turns.is_empty() {
                let clocks = if self.settings.clocks { ClockDetail::of(turns) } else { ClockDetail::Absent };
                embedding_sum.games[clocks as usize] = 1;
                embedding_sum.sums[clocks as usize] = vector.into();
                embedding_sum
                    .choices
                    .extend(self.books.iter().flatten().flat_map(|book| book.choices(turns)));
            }
            embedding_sum
        };
        windows.iter().zip(vectors.chunks_exact(self.settings.embedding)).map(of_game).collect()
    }

    /// The whitened mean of the games' vectors, and then the repertoire.
    pub fn player_embedding(&self, embedding_sum: &EmbeddingSum, opening: Opening) -> PlayerEmbedding {
        let (mut vector, evidence) = (vec![0.0; self.settings.embedding], embedding_sum.evidence());
        for clocks in ClockDetail::ALL.into_iter().filter(|&clocks| embedding_sum.games[clocks as usize] > 0)
        {
            let (sum, games) = (&embedding_sum.sums[clocks as usize], embedding_sum.games[clocks as usize]);
            match self.whitenings.get(view(opening, clocks)) {
                Some(whitening) => add_scaled(&mut vector, 1.0, &whitening.apply(sum, games)),
                None => add_scaled(&mut vector, 1.0, sum),
            }
        }
        let mut choices = embedding_sum.choices.clone();
        choices.sort_unstable();
        vector.extend(self.books.iter().flatten().flat_map(|book| book.repertoire(&choices)));
        self.weigh(&mut vector, view(opening, evidence.clocks));
        PlayerEmbedding { vector, evidence }
    }

    /// Gives the parts such lengths that a cosine is the weighted mean of their own. An empty part stays zero.
    fn weigh(&self, vector: &mut [f32], view: usize) {
        for (part, weight) in self.parts().into_iter().zip(self.weights[view]) {
            normalise(&mut vector[part.clone()]);
            vector[part].iter_mut().for_each(|value| *value *= weight.sqrt());
        }
        normalise(vector);
    }
}
