//! From the vectors of games to a player's vector and the odds of a match: all that is fitted after training.

mod book;
mod calibration;
mod fitting;
mod impression;
mod whitening;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chessprint_games::{ClockDetail, Turn};
use chessprint_store::{Array, settings};

use self::{book::Book, whitening::Whitening};
pub use self::{
    calibration::{Calibration, Odds},
    fitting::Fitting,
    impression::{Evidence, Impression, Likeness},
};
use crate::simd::{add_scaled, normalise};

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

/// The fitted parts of a model. A checkpoint has none.
#[derive(Default)]
pub(crate) struct Finish {
    /// One for each view, or none.
    whitenings: Vec<Whitening>,
    book: Option<Book>,
    pub calibration: Option<Calibration>,
}

impl Finish {
    /// Takes its tensors out of a model file's.
    pub fn load(arrays: &mut BTreeMap<String, Array>, settings: &settings::Model) -> Result<Self> {
        Ok(Self {
            whitenings: Whitening::load(arrays, VIEWS, settings.embedding)
                .context("the whitening does not fit the network")?,
            book: Book::load(arrays, &settings.repertoire)?,
            calibration: Calibration::load(arrays)?,
        })
    }

    fn save(&self) -> impl Iterator<Item = (String, Array)> {
        let rest = self.book.iter().map(Book::save).chain(self.calibration.iter().map(Calibration::save));
        Whitening::save(&self.whitenings).into_iter().chain(rest)
    }

    /// The length of the repertoire in a player's vector.
    pub fn repertoire_width(&self) -> usize {
        self.book.as_ref().map_or(0, Book::width)
    }

    /// What one game says, given its unit vector.
    pub fn impression(&self, turns: &[Turn], vector: &[f32], settings: &settings::Model) -> Impression {
        let mut impression = Impression::default();
        if !turns.is_empty() {
            let clocks = if settings.clocks { ClockDetail::of(turns) } else { ClockDetail::Absent };
            impression.games[clocks as usize] = 1;
            impression.sums[clocks as usize] = vector.into();
            impression.choices.extend(self.book.iter().flat_map(|book| book.choices(turns)));
        }
        impression
    }

    /// The whitened mean of the games' vectors, and then the repertoire. The two have such lengths that a cosine is
    /// the weighted mean of their own.
    pub fn likeness(
        &self,
        impression: &Impression,
        opening: Opening,
        settings: &settings::Model,
    ) -> Likeness {
        let mut vector = vec![0.0; settings.embedding];
        for clocks in ClockDetail::ALL.into_iter().filter(|&clocks| impression.games[clocks as usize] > 0) {
            let (sum, games) = (&impression.sums[clocks as usize], impression.games[clocks as usize]);
            match self.whitenings.get(view(opening, clocks)) {
                Some(whitening) => add_scaled(&mut vector, 1.0, &whitening.apply(sum, games)),
                None => add_scaled(&mut vector, 1.0, sum),
            }
        }
        normalise(&mut vector);
        if let Some(book) = &self.book {
            let (repertoire, weight) =
                (book.repertoire(&impression.choices), settings.repertoire.weight as f32);
            vector.iter_mut().for_each(|value| *value *= (1.0 - weight).sqrt());
            vector.extend(repertoire.into_iter().map(|value| value * weight.sqrt()));
            // The repertoire is empty when the opening is hidden.
            normalise(&mut vector);
        }
        Likeness { vector, evidence: impression.evidence() }
    }
}
