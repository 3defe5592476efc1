//! Accuracy in random pools of growing size: the thesis's figure 4.1 and table 4.2.
//!
//! A draw is an order of all the players, and its pools are the first so many. A query is right in a pool that ends
//! before its first rival, so one number for each draw settles every size.

use chessprint_nn::vectorised;
use chessprint_store::Seed;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::ranking::{Row, Standing};

const DRAWS: usize = 50;

/// The accuracy in pools of one size, with every player of a pool asked for who has a query.
#[derive(Serialize, Deserialize)]
pub struct PoolFigure {
    /// The size.
    pub candidates: usize,
    /// Those in which anyone was asked for.
    pub draws: usize,
    /// The mean over the draws.
    pub p_at_1: f64,
    /// The standard deviation between them.
    pub deviation: f64,
    /// By counts of the first five moves, with no model.
    pub baseline_p_at_1: f64,
}

/// Each player's place in each draw.
pub struct Draws(Vec<[u32; DRAWS]>);

/// The place of a query's first rival in each draw, by the model and by the baseline.
pub struct FirstRivals([[u32; DRAWS]; 2]);

impl Default for FirstRivals {
    fn default() -> Self {
        Self([[u32::MAX; DRAWS]; 2])
    }
}

impl Draws {
    pub fn new(players: usize) -> Self {
        let (mut places, mut order) = (vec![[0; DRAWS]; players], Vec::from_iter(0..players as u32));
        for draw in 0..DRAWS {
            order.shuffle(&mut Seed(0).of("draw").at(draw as u64).rng());
            places.iter_mut().zip(&order).for_each(|(places, &place)| places[draw] = place);
        }
        Self(places)
    }

    pub fn note(&self, first: &mut FirstRivals, row: &Row<'_>) {
        vectorised!(for (method, first) in first.0.iter_mut().enumerate() {
            for rival in row.rivals(method) {
                for (first, &place) in first.iter_mut().zip(&self.0[rival]) {
                    *first = place.min(*first);
                }
            }
        });
    }

    /// For 2, 5, 10, 20, 50 and so on, for `also`, and for everyone.
    pub fn figures(&self, standings: &[Standing<FirstRivals>], also: usize) -> Vec<PoolFigure> {
        let round = (0..9).flat_map(|power| [2, 5, 10].map(|digit| digit * 10_usize.pow(power)));
        let mut sizes: Vec<_> =
            round.chain([also, self.0.len()]).filter(|&size| size <= self.0.len()).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes.into_iter().filter_map(|size| self.figure(standings, size)).collect()
    }

    fn figure(&self, standings: &[Standing<FirstRivals>], candidates: usize) -> Option<PoolFigure> {
        let (mut asked, mut right) = ([0_u32; DRAWS], [[0_u32; DRAWS]; 2]);
        for Standing { subject, notes: first, .. } in standings {
            for draw in (0..DRAWS).filter(|&draw| (self.0[*subject][draw] as usize) < candidates) {
                asked[draw] += 1;
                (0..2).for_each(|method| {
                    right[method][draw] += u32::from(first.0[method][draw] as usize >= candidates)
                });
            }
        }
        let [model, baseline] = right.map(|right| {
            let draws = right.into_iter().zip(asked).filter(|&(_, asked)| asked > 0);
            draws.map(|(right, asked)| f64::from(right) / f64::from(asked)).collect::<Vec<_>>()
        });
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let squares: Vec<_> = model.iter().map(|share| (share - mean(&model)).powi(2)).collect();
        (!model.is_empty()).then(|| PoolFigure {
            candidates,
            draws: model.len(),
            p_at_1: mean(&model),
            deviation: mean(&squares).sqrt(),
            baseline_p_at_1: mean(&baseline),
        })
    }
}
