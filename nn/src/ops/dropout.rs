use anyhow::{Result, ensure};
use candle_core::Tensor;
use chessprint_store::Seed;

use crate::{Backend, IndexBuffer, OpKind, Operation, Value, gpu::forms};

/// Zeroes a share of the values of `x` (rows, width), and scales up the rest. Which ones follows from each
/// row's key, so it is the same on every device.
#[derive(Clone)]
pub struct Dropout {
    pub(crate) keys: IndexBuffer,
    pub(crate) probability: f64,
}

impl Dropout {
    /// For one layer, with a seed for each row. `None` outside training, where there are no seeds.
    pub fn new(
        layer: usize,
        seeds: Option<&[Seed]>,
        probability: f64,
        backend: Backend,
    ) -> Result<Option<Self>> {
        let Some(seeds) = seeds else { return Ok(None) };
        if probability <= 0.0 {
            return Ok(None);
        }
        let keys = seeds.iter().map(|seed| seed.at(layer as u64).0 as u32).collect();
        Ok(Some(Self { keys: IndexBuffer::new(keys, backend)?, probability }))
    }

    /// A value is dropped if its [hash](Self::hash) is below this.
    pub(crate) fn threshold(&self) -> u32 {
        (self.probability * f64::from(u32::MAX)) as u32
    }

    /// The factor of the values that are kept.
    pub(crate) fn scale(&self) -> f32 {
        (1.0 - self.probability).recip() as f32
    }

    /// MurmurHash3's last mix.
    #[inline(always)]
    pub(crate) fn hash(key: u32, column: usize) -> u32 {
        let hash = key.wrapping_add((column as u32).wrapping_mul(0x9e37_79b9));
        let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
        (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35)
    }
}

impl Operation<1> for Dropout {
    fn reference(&self, [x]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
        let mut mask = Vec::new();
        for &key in self.keys.iter() {
            for column in 0..x.dim(1)? {
                let is_dropped = Self::hash(key, column) < self.threshold();
                mask.push(if is_dropped { 0.0 } else { self.scale() });
            }
        }
        x * Tensor::from_vec(mask, x.shape(), x.device())?
    }
}

impl Value {
    /// Applies the dropout, if there is one.
    pub fn dropout(&self, dropout: Option<&Dropout>) -> Result<Self> {
        let Some(dropout) = dropout else { return Ok(self.clone()) };
        ensure!(dropout.keys.len() == self.rows(), "dropout needs a seed for each row");
        match self.tape().kernels_for(OpKind::Dropout) {
            Some(gpu) => forms::dropout(gpu, self, dropout),
            None => self.tape().apply_cpu_form(dropout.clone(), [self]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tape;

    #[test]
    fn drops_its_share_and_keeps_the_mean() {
        let backend = Backend::Cpu;
        let dropout =
            Dropout { keys: IndexBuffer::new((0..200).collect(), backend).unwrap(), probability: 0.2 };
        let ones =
            Tape::forward_only(backend).constant(backend.tensor(vec![1.0; 20_000], &[200, 100]).unwrap());
        let values = ones.dropout(Some(&dropout)).unwrap().to_vec().unwrap();
        assert!(values.iter().filter(|&&value| value == 0.0).count().abs_diff(4000) < 200);
        assert!((values.iter().sum::<f32>() - 20_000.0).abs() < 250.0);
    }
}
