//! The transforms of Winograd's F(4 x 4, 3 x 3), as Lavin and Gray (2016) give them.
//!
//! A board is four tiles. Each becomes 36 points, at which a convolution is a plain product over channels:
//! a quarter of the multiplications. Every function works on a vector of channels at a time. The vectors are
//! spelled out, because the compiler left to itself vectorises across tiles, with gathers, at half the speed.

use pulp::{Arch, Simd, WithSimd};

pub const POINTS: usize = 36;
pub const TILES: usize = 4;

type Grid<S, const N: usize> = [[<S as Simd>::f32s; N]; N];

const INPUT: [[f32; 6]; 6] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
const FILTER: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
const OUTPUT: [[f32; 6]; 4] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

const fn transposed<const R: usize, const C: usize>(matrix: [[f32; C]; R]) -> [[f32; R]; C] {
    let (mut result, mut at) = ([[0.0; R]; C], 0);
    while at < R * C {
        result[at % C][at / C] = matrix[at / C][at % C];
        at += 1;
    }
    result
}

/// Repeats a statement for each index below a bound of at most six, so that constants are folded into it.
macro_rules! unrolled {
    ($index:ident < $bound:expr => $body:expr) => { unrolled!($index, $bound, $body, 0 1 2 3 4 5) };
    ($index:ident, $bound:expr, $body:expr, $($value:literal)+) => {$({
        let $index = $value % $bound;
        if $value < $bound { $body; }
    })+};
}

/// `(matrix grid)ᵀ`. The matrix is a constant, so its zeros and ones cost no multiplication.
#[inline(always)]
fn half<S: Simd, const R: usize, const C: usize, const N: usize>(
    simd: S,
    matrix: &[[f32; C]; R],
    grid: &[[S::f32s; N]; C],
) -> [[S::f32s; R]; N] {
    let mut result = [[simd.splat_f32s(0.0); R]; N];
    unrolled!(column < N => unrolled!(row < R => {
        let mut sum = None;
        unrolled!(inner < C => {
            let cell = grid[inner][column];
            sum = match (matrix[row][inner], sum) {
                (0.0, _) => sum,
                (1.0, None) => Some(cell),
                (1.0, Some(sum)) => Some(simd.add_f32s(sum, cell)),
                (-1.0, Some(sum)) => Some(simd.sub_f32s(sum, cell)),
                (factor, None) => Some(simd.mul_f32s(simd.splat_f32s(factor), cell)),
                (factor, Some(sum)) => Some(simd.mul_add_e_f32s(simd.splat_f32s(factor), cell, sum)),
            };
        });
        result[column][row] = sum.unwrap_or(result[column][row]);
    }));
    result
}

/// `matrix grid matrixᵀ`, of the grid whose cells lie `strides` (down, across) apart from `start`.
#[inline(always)]
fn sandwich<S: Simd, const R: usize, const C: usize>(
    simd: S,
    matrix: &[[f32; C]; R],
    values: &[S::f32s],
    start: usize,
    strides: [usize; 2],
) -> Grid<S, R> {
    let mut grid = [[simd.splat_f32s(0.0); C]; C];
    unrolled!(row < C => unrolled!(column < C => grid[row][column] = values[start + row * strides[0] + column * strides[1]]));
    half(simd, matrix, &half(simd, matrix, &grid))
}

#[inline(always)]
fn store<V: Copy, const N: usize>(grid: [[V; N]; N], values: &mut [V], start: usize, strides: [usize; 2]) {
    unrolled!(row < N => unrolled!(column < N => values[start + row * strides[0] + column * strides[1]] = grid[row][column]));
}

/// How boards (count, 64, channels) map to points (36, count x 4, channels).
#[derive(Clone, Copy)]
pub struct Layout {
    /// A multiple of 8.
    channels: usize,
    /// Values from one point to the next.
    pub stride: usize,
}

/// Each goes to points, or is the adjoint of the one before it.
#[derive(Clone, Copy)]
pub enum Transform {
    Inputs,
    InputGradients,
    OutputGradients,
    Outputs,
    /// From (9, channels) to (36, channels).
    Filters,
    FilterGradients,
}

impl Layout {
    /// For up to `boards` boards.
    pub fn new(boards: usize, channels: usize) -> Self {
        // A stride that is a power of two would put all 36 points into one set of the cache.
        Self { channels, stride: boards * TILES * channels + 16 }
    }

    /// With the widest vectors that the processor has and that divide the channels.
    pub fn transform(self, transform: Transform, from: &[f32], to: &mut [f32]) {
        let job = Job { layout: self, transform, from, to };
        match Arch::new() {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) if !self.channels.is_multiple_of(16) => Simd::vectorize(*simd, job),
            arch => arch.dispatch(job),
        }
    }
}

struct Job<'a> {
    layout: Layout,
    transform: Transform,
    from: &'a [f32],
    to: &'a mut [f32],
}

impl WithSimd for Job<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (from, to) = (S::as_simd_f32s(self.from).0, S::as_mut_simd_f32s(self.to).0);
        let lanes = size_of::<S::f32s>() / size_of::<f32>();
        let tiling =
            Tiling { simd, groups: self.layout.channels / lanes, stride: self.layout.stride / lanes };
        match self.transform {
            Transform::Inputs => tiling.spread_inputs(from, to),
            Transform::InputGradients => tiling.gather_input_gradients(from, to),
            Transform::OutputGradients => tiling.spread_output_gradients(from, to),
            Transform::Outputs => tiling.gather_outputs(from, to),
            Transform::Filters => tiling.through(&FILTER, from, to),
            Transform::FilterGradients => tiling.through(&const { transposed(FILTER) }, from, to),
        }
    }
}

/// A layout counted in vectors.
#[derive(Clone, Copy)]
struct Tiling<S> {
    simd: S,
    groups: usize,
    stride: usize,
}

impl<S: Simd> Tiling<S> {
    /// For each tile and group of channels: where it starts in a board `width` squares wide, and its first point.
    #[inline(always)]
    fn tiles(self, board: usize, width: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..TILES * self.groups).map(move |at| {
            let (tile, group) = (at / self.groups, at % self.groups);
            ((tile / 2 * 4 * width + tile % 2 * 4) * self.groups + group, board * TILES * self.groups + at)
        })
    }

    /// Through a board with a border of zeros.
    #[inline(always)]
    fn spread_inputs(self, boards: &[S::f32s], points: &mut [S::f32s]) {
        let Self { simd, groups, stride } = self;
        let mut padded = vec![simd.splat_f32s(0.0); 100 * groups];
        for (index, board) in boards.chunks_exact(64 * groups).enumerate() {
            for (rank, squares) in board.chunks_exact(8 * groups).enumerate() {
                padded[(10 * rank + 11) * groups..][..8 * groups].copy_from_slice(squares);
            }
            for (corner, first) in self.tiles(index, 10) {
                store(
                    sandwich(simd, &INPUT, &padded, corner, [10 * groups, groups]),
                    points,
                    first,
                    [6 * stride, stride],
                );
            }
        }
    }

    /// Tiles overlap, so their gradients add.
    #[inline(always)]
    fn gather_input_gradients(self, points: &[S::f32s], boards: &mut [S::f32s]) {
        let Self { simd, groups, stride } = self;
        let mut padded = vec![simd.splat_f32s(0.0); 100 * groups];
        for (index, board) in boards.chunks_exact_mut(64 * groups).enumerate() {
            padded.fill(simd.splat_f32s(0.0));
            for (corner, first) in self.tiles(index, 10) {
                let tile = sandwich(simd, &const { transposed(INPUT) }, points, first, [6 * stride, stride]);
                unrolled!(row < 6 => unrolled!(column < 6 => {
                    let sum = &mut padded[corner + (10 * row + column) * groups];
                    *sum = simd.add_f32s(*sum, tile[row][column]);
                }));
            }
            for (rank, squares) in board.chunks_exact_mut(8 * groups).enumerate() {
                squares.copy_from_slice(&padded[(10 * rank + 11) * groups..][..8 * groups]);
            }
        }
    }

    #[inline(always)]
    fn spread_output_gradients(self, boards: &[S::f32s], points: &mut [S::f32s]) {
        let Self { simd, groups, stride } = self;
        for (index, board) in boards.chunks_exact(64 * groups).enumerate() {
            for (corner, first) in self.tiles(index, 8) {
                let tile = sandwich(simd, &const { transposed(OUTPUT) }, board, corner, [8 * groups, groups]);
                store(tile, points, first, [6 * stride, stride]);
            }
        }
    }

    #[inline(always)]
    fn gather_outputs(self, points: &[S::f32s], boards: &mut [S::f32s]) {
        let Self { simd, groups, stride } = self;
        for (index, board) in boards.chunks_exact_mut(64 * groups).enumerate() {
            for (corner, first) in self.tiles(index, 8) {
                store(
                    sandwich(simd, &OUTPUT, points, first, [6 * stride, stride]),
                    board,
                    corner,
                    [8 * groups, groups],
                );
            }
        }
    }

    #[inline(always)]
    fn through<const R: usize, const C: usize>(
        self,
        matrix: &[[f32; C]; R],
        from: &[S::f32s],
        to: &mut [S::f32s],
    ) {
        let count = self.groups;
        for at in 0..count {
            store(sandwich(self.simd, matrix, from, at, [C * count, count]), to, at, [R * count, count]);
        }
    }
}
