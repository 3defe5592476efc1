//! One bit for each value of a vector, from which its cosine with any query is estimated without bias.
//!
//! This is RaBitQ (Gao and Long, 2024). A fixed random rotation spreads a vector evenly over its axes, and only the signs
//! are kept. The query is rotated too, and rounded to a few bits, so that a dot product is a few counts of ones.

use chessprint_nn::{simd::dot, vectorised};
use chessprint_store::Seed;

/// A shorter vector is padded with zeros, since the error shrinks with the root of the number of bits.
const MIN_BITS: usize = 2048;
/// A code's length is a multiple of this, which is the widest vector instruction.
const BIT_ALIGNMENT: usize = 512;
const WORD_BITS: usize = u64::BITS as usize;
const ROTATION_ROUNDS: usize = 4;
const QUERY_BITS: usize = 4;
/// The standard deviation of an estimate times the root of the number of bits: the root of pi/2 - 1 from the signs, and a
/// little more from the query's rounding.
const ERROR_FACTOR: f32 = 0.78;

/// For vectors of one length. Galleries store its codes, so what it computes must not change.
pub struct Quantiser {
    bits: usize,
    /// (rounds, bits), each 1 or -1.
    signs: Vec<f32>,
}

/// What is kept of a vector.
pub struct Code {
    pub words: Vec<u64>,
    /// From a dot product with the signs to the estimate of one with the vector.
    pub scale: f32,
}

/// A query, each of whose rotated values is about `lowest + step x level`.
pub struct QuantisedQuery {
    /// For each bit of the levels, lowest first, that bit of every level.
    planes: [Vec<u64>; QUERY_BITS],
    lowest: f32,
    step: f32,
    /// Of all those values.
    sum: f32,
}

impl Quantiser {
    pub fn new(width: usize) -> Self {
        let bits = width.max(MIN_BITS).next_multiple_of(BIT_ALIGNMENT);
        let seed = Seed(0).of("rotation");
        let sign = |index| if seed.at(index as u64).0.is_multiple_of(2) { 1.0 } else { -1.0 };
        Self { bits, signs: (0..ROTATION_ROUNDS * bits).map(sign).collect() }
    }

    /// In each code.
    pub fn words(&self) -> usize {
        self.bits / WORD_BITS
    }

    /// The standard deviation of the estimate of a cosine. It is less for a cosine near 1.
    pub fn error(&self) -> f32 {
        ERROR_FACTOR / (self.bits as f32).sqrt()
    }

    pub fn encode(&self, vector: &[f32]) -> Code {
        let rotated = self.rotate(vector);
        let absolute_sum: f32 = rotated.iter().map(|value| value.abs()).sum();
        let scale = dot(&rotated, &rotated) / absolute_sum.max(f32::MIN_POSITIVE);
        Code { words: pack(&rotated, |&value| value > 0.0), scale }
    }

    pub fn query(&self, vector: &[f32]) -> QuantisedQuery {
        let rotated = self.rotate(vector);
        let lowest = rotated.iter().copied().fold(0.0, f32::min);
        let highest = rotated.iter().copied().fold(0.0, f32::max);
        let step = ((highest - lowest) / ((1 << QUERY_BITS) - 1) as f32).max(f32::MIN_POSITIVE);
        let levels: Vec<_> = rotated.iter().map(|value| ((value - lowest) / step).round() as u32).collect();
        QuantisedQuery {
            planes: std::array::from_fn(|bit| pack(&levels, |level| level >> bit & 1 == 1)),
            lowest,
            step,
            sum: lowest * self.bits as f32 + step * levels.iter().sum::<u32>() as f32,
        }
    }

    /// Each round flips some signs and mixes the values by a Hadamard transform. That needs a power of two, so it takes
    /// the first so many and the last so many in turn, and the two halves are mixed in between.
    fn rotate(&self, vector: &[f32]) -> Vec<f32> {
        let mut values = vector.to_vec();
        values.resize(self.bits, 0.0);
        let span = 1 << self.bits.ilog2();
        vectorised!(for (round, signs) in self.signs.chunks_exact(self.bits).enumerate() {
            for (value, sign) in values.iter_mut().zip(signs) {
                *value *= sign;
            }
            let start = if round.is_multiple_of(2) { 0 } else { self.bits - span };
            hadamard(&mut values[start..start + span]);
            if span < self.bits {
                butterfly(&mut values, std::f32::consts::FRAC_1_SQRT_2);
            }
        });
        values
    }
}

impl QuantisedQuery {
    /// The estimate of the dot product with the vector of a code that has so many `ones`.
    #[inline(always)]
    pub fn estimate(&self, words: &[u64], ones: u32, scale: f32) -> f32 {
        let [first, second, third, fourth] = self.planes.each_ref().map(|plane| &plane[..words.len()]);
        let mut levels = 0;
        for (index, word) in words.iter().enumerate() {
            let shared = |plane: &[u64]| u64::from((word & plane[index]).count_ones());
            levels += shared(first) + 2 * shared(second) + 4 * shared(third) + 8 * shared(fourth);
        }
        let where_positive = self.lowest * ones as f32 + self.step * levels as f32;
        scale * (2.0 * where_positive - self.sum)
    }
}

/// The orthogonal Walsh-Hadamard transform, of a power of two of values.
#[inline(always)]
fn hadamard(values: &mut [f32]) {
    let mut length = 2;
    while length < values.len() {
        for block in values.chunks_exact_mut(length) {
            butterfly(block, 1.0);
        }
        length *= 2;
    }
    butterfly(values, (values.len() as f32).sqrt().recip());
}

/// Replaces the two halves by their sum and their difference, times `factor`.
#[inline(always)]
fn butterfly(values: &mut [f32], factor: f32) {
    let (low, high) = values.split_at_mut(values.len() / 2);
    for (low, high) in low.iter_mut().zip(high) {
        (*low, *high) = (factor * (*low + *high), factor * (*low - *high));
    }
}

fn pack<T>(values: &[T], is_set: impl Fn(&T) -> bool) -> Vec<u64> {
    let word =
        |chunk: &[T]| chunk.iter().enumerate().map(|(bit, value)| u64::from(is_set(value)) << bit).sum();
    values.chunks_exact(WORD_BITS).map(word).collect()
}

#[cfg(test)]
mod tests {
    use chessprint_nn::simd::normalise;
    use rand::Rng;

    use super::*;

    /// With nearly all its length on a few axes, as a repertoire has.
    fn sparse_vector(width: usize, rng: &mut impl Rng) -> Vec<f32> {
        let mut vector = vec![0.0; width];
        for _ in 0..20 {
            let axis = if rng.random() { rng.random_range(0..8) } else { rng.random_range(0..width) };
            vector[axis] += rng.random::<f32>();
        }
        normalise(&mut vector);
        vector
    }

    #[test]
    fn estimates_have_no_bias_and_at_most_the_stated_error() {
        let mut rng = Seed(1).rng();
        for width in [16, 512, 2560, 4864] {
            let quantiser = Quantiser::new(width);
            let mut errors = Vec::new();
            for _ in 0..400 {
                let stored = sparse_vector(width, &mut rng);
                let asked = sparse_vector(width, &mut rng);
                let Code { words, scale } = quantiser.encode(&stored);
                let ones = words.iter().map(|word| word.count_ones()).sum();
                errors.push(
                    (quantiser.query(&asked).estimate(&words, ones, scale) - dot(&stored, &asked))
                        / quantiser.error(),
                );
            }
            let mean = errors.iter().sum::<f32>() / 400.0;
            let deviation = (dot(&errors, &errors) / 400.0).sqrt();
            assert!(mean.abs() < 0.3, "{width}: {mean}");
            assert!((0.3..1.05).contains(&deviation), "{width}: {deviation}");
        }
    }

    #[test]
    fn the_codes_are_those_that_galleries_have_stored() {
        let vector: Vec<_> = (0..2560).map(|axis| (axis % 7) as f32 - 3.25).collect();
        assert_eq!(
            Quantiser::new(2560).encode(&vector).words[..2],
            [8_182_822_864_060_543_819, 3_603_447_494_178_112_917]
        );
    }
}
