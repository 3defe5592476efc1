//! Loops that the compiler can vectorise, and sums whose order is fixed whatever runs them.

use pulp::Arch;
use rayon::prelude::*;

/// Independent partial sums: enough for the widest vectors, and the same on every processor.
const LANES: usize = 16;
/// Values in one task of an elementwise operation.
pub const CHUNK: usize = 1 << 15;

/// The bound makes the closure one that is only ever called once. Any other is called through a shim, which
/// is not inlined and so is compiled without the wider instructions.
#[doc(hidden)]
#[inline(always)]
pub fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

/// Compiles an expression for each set of vector instructions, and runs the best that the processor has.
/// What it calls must be `#[inline(always)]` to share in that.
#[macro_export]
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

/// The sum of `term` over two slices of equal length.
#[inline(always)]
pub fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let quarters: [f32; 4] =
        std::array::from_fn(|lane| (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]));
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

/// The sum, in the order of [`sum_of`].
#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_of(values, values, |value, _| value)
}

/// The dot product.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

/// `target += scale * source`.
#[inline(always)]
pub fn add_scaled(target: &mut [f32], scale: f32, source: &[f32]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// The exponential, to a few parts in ten million, without a call that would stop vectorisation.
/// Below -60 it stays at 1e-26, so that no product with it becomes a slow subnormal number.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which is then the low bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    let x = x.clamp(-60.0, 88.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUND;
    let power = rounded - ROUND;
    // The remainder, x - power ln 2, with ln 2 in two parts, the first of which multiplies exactly.
    let r = x - power * (355.0 / 512.0) + power * 2.121_944_4e-4;
    let series = 1.0
        + r * (1.0
            + r * (1.0 / 2.0 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    let two_to_the_power = f32::from_bits((rounded.to_bits() << 23).wrapping_add(1.0_f32.to_bits()));
    series * two_to_the_power
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x.clamp(-60.0, 60.0)))
}

/// To within 1e-7, which for a small `x` is few of its digits.
#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

/// Turns logits into probabilities, and returns the logarithm of the sum of their exponentials.
pub fn softmax(values: &mut [f32]) -> f32 {
    let max = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for value in values.iter_mut() {
        *value = exp(*value - max);
    }
    let total: f32 = values.iter().sum();
    for value in values {
        *value /= total;
    }
    max + total.ln()
}

/// Scales a vector to unit length, and returns the length that it had. Zero stays zero.
#[inline(always)]
pub fn normalise(vector: &mut [f32]) -> f32 {
    let length = (dot(vector, vector) + 1e-12).sqrt();
    for value in vector {
        *value /= length;
    }
    length
}

/// `target += source`, on every core.
pub fn add(target: &mut [f32], source: &[f32]) {
    let tasks = target.par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK));
    tasks.for_each(|(target, source)| vectorised!(add_scaled(target, 1.0, source)));
}

/// The sum of squares, on every core.
pub fn sum_of_squares(values: &[f32]) -> f64 {
    let sums: Vec<f32> = values.par_chunks(CHUNK).map(|chunk| vectorised!(dot(chunk, chunk))).collect();
    sums.into_iter().map(f64::from).sum()
}

/// Adds up, in order, the rows of a matrix (rows, `width`).
#[inline(always)]
pub(crate) fn sum_rows(values: &[f32], width: usize) -> Vec<f32> {
    let mut total = vec![0.0; width];
    for row in values.chunks_exact(width) {
        add_scaled(&mut total, 1.0, row);
    }
    total
}

/// Adds up, in order, the `width` sums that each task of an operation took over its own rows.
pub(crate) fn sum_tasks(partial_sums: Vec<Vec<f32>>, width: usize) -> Vec<f32> {
    let mut total = vec![0.0; width];
    for sums in &partial_sums {
        add_scaled(&mut total, 1.0, sums);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_accurate_and_keeps_a_nan() {
        for hundredths in -6000..8800 {
            let x = hundredths as f32 / 100.0;
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 4e-7, "{x}");
        }
        assert!(exp(f32::NAN).is_nan());
    }
}
