use candle_core::{Result, Tensor};
use chessprint_store::Seed;

use super::Words;
use crate::{
    Backend,
    host::View,
    tape::{Backward, Operation},
    vectorised,
};

/// Zeroes a `share` of the values of `x` (rows, width), and scales up the rest. Which follows from each row's key.
#[derive(Clone)]
pub struct Dropout {
    pub keys: Words,
    pub share: f64,
}

impl Dropout {
    /// For one layer, with a seed for each row. `None` outside training, where there are no seeds.
    pub fn of(layer: usize, seeds: Option<&[Seed]>, share: f64, backend: Backend) -> Result<Option<Self>> {
        let keys = |seeds: &[Seed]| {
            Words::new(seeds.iter().map(|seed| seed.at(layer as u64).0 as u32).collect(), backend)
        };
        seeds.filter(|_| share > 0.0).map(|seeds| Ok(Self { keys: keys(seeds)?, share })).transpose()
    }

    pub fn threshold(&self) -> u32 {
        (self.share * f64::from(u32::MAX)) as u32
    }

    pub fn scale(&self) -> f32 {
        (1.0 - self.share).recip() as f32
    }

    fn masked(&self, mut values: Vec<f32>, width: usize) -> Vec<f32> {
        let (threshold, scale) = (self.threshold(), self.scale());
        vectorised!(for (row, key) in values.chunks_exact_mut(width).zip(self.keys.iter()) {
            for (column, value) in row.iter_mut().enumerate() {
                // MurmurHash3's last mix.
                let hash = key.wrapping_add((column as u32).wrapping_mul(0x9e37_79b9));
                let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
                *value *= if (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35) < threshold { 0.0 } else { scale };
            }
        });
        values
    }
}

impl Operation<1> for Dropout {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        (self.masked(x.to_vec(), x.width()), x.shape.into(), ())
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        [self.masked(pass.gradient, x.width())]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        x * Tensor::from_vec(self.masked(vec![1.0; x.elem_count()], x.dim(1)?), x.shape(), x.device())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_its_share_and_keeps_the_mean() {
        let dropout =
            Dropout { keys: Words::new((0..200).collect(), crate::Backend::Fused).unwrap(), share: 0.2 };
        let values = dropout.masked(vec![1.0; 20_000], 100);
        assert!(values.iter().filter(|&&value| value == 0.0).count().abs_diff(4000) < 200);
        assert!((values.iter().sum::<f32>() - 20_000.0).abs() < 250.0);
    }
}
