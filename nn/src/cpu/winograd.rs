//! The transforms of Winograd's F(4 x 4, 3 x 3), as Lavin and Gray (2016) give them.
//!
//! A board is four tiles. Each becomes 36 points, at which a convolution is a plain product over channels:
//! a quarter of the multiplications. Every function works on a vector of channels at a time. The vectors are
//! spelled out, because the compiler left to itself vectorises across tiles, with gathers, at half the speed.

use pulp::{Arch, Simd, WithSimd};

use crate::ops::SQUARES;

/// Of a tile, once it is transformed.
pub(super) const POINTS: usize = 36;
/// In a board.
pub(super) const TILES: usize = 4;

/// Squares along a board.
const SIDE: usize = 8;
/// The same with a border of zeros.
const PADDED_SIDE: usize = SIDE + 2;

type Grid<S, const N: usize> = [[<S as Simd>::f32s; N]; N];

/// The paper's Bᵀ.
const INPUT: [[f32; 6]; 6] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
/// The paper's G.
const FILTER: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
/// The paper's Aᵀ.
const OUTPUT: [[f32; 6]; 4] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

const fn transposed<const R: usize, const C: usize>(matrix: [[f32; C]; R]) -> [[f32; R]; C] {
    let mut result = [[0.0; R]; C];
    let mut index = 0;
    while index < R * C {
        let row = index / C;
        let column = index % C;
        result[column][row] = matrix[row][column];
        index += 1;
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

/// Where the cells of a grid lie in a slice of vectors.
#[derive(Clone, Copy)]
struct GridPlace {
    start: usize,
    row_stride: usize,
    column_stride: usize,
}

impl GridPlace {
    /// In rows of `side` cells, which lie `stride` apart.
    #[inline(always)]
    fn new(start: usize, side: usize, stride: usize) -> Self {
        Self { start, row_stride: side * stride, column_stride: stride }
    }

    #[inline(always)]
    fn index(self, row: usize, column: usize) -> usize {
        self.start + row * self.row_stride + column * self.column_stride
    }
}

/// `(matrix grid)ᵀ`. The matrix is a constant, so its zeros and ones cost no multiplication.
#[inline(always)]
fn transposed_product<S: Simd, const R: usize, const C: usize, const N: usize>(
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

/// `matrix grid matrixᵀ`, of the grid at `place` in `values`.
#[inline(always)]
fn transform_grid<S: Simd, const R: usize, const C: usize>(
    simd: S,
    matrix: &[[f32; C]; R],
    values: &[S::f32s],
    place: GridPlace,
) -> Grid<S, R> {
    let mut grid = [[simd.splat_f32s(0.0); C]; C];
    unrolled!(row < C => unrolled!(column < C => grid[row][column] = values[place.index(row, column)]));
    transposed_product(simd, matrix, &transposed_product(simd, matrix, &grid))
}

#[inline(always)]
fn store_grid<V: Copy, const N: usize>(grid: [[V; N]; N], values: &mut [V], place: GridPlace) {
    unrolled!(row < N => unrolled!(column < N => values[place.index(row, column)] = grid[row][column]));
}

/// How boards (count, 64, channels) map to points (36, count x 4, channels).
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// A multiple of 8.
    channels: usize,
    /// Values from one point to the next.
    pub stride: usize,
}

/// Each goes to points, or is the adjoint of the one before it.
#[derive(Clone, Copy)]
pub(super) enum Transform {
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
        let call = TransformCall { layout: self, transform, from, to };
        match Arch::new() {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) if !self.channels.is_multiple_of(16) => Simd::vectorize(*simd, call),
            arch => arch.dispatch(call),
        }
    }
}

/// The arguments of [`Layout::transform`], for `pulp` to dispatch.
struct TransformCall<'a> {
    layout: Layout,
    transform: Transform,
    from: &'a [f32],
    to: &'a mut [f32],
}

impl WithSimd for TransformCall<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (from, _) = S::as_simd_f32s(self.from);
        let (to, _) = S::as_mut_simd_f32s(self.to);
        let lanes = size_of::<S::f32s>() / size_of::<f32>();
        let layout =
            VectorLayout { simd, vectors: self.layout.channels / lanes, stride: self.layout.stride / lanes };
        match self.transform {
            Transform::Inputs => layout.inputs_to_points(from, to),
            Transform::InputGradients => layout.input_gradients_from_points(from, to),
            Transform::OutputGradients => layout.output_gradients_to_points(from, to),
            Transform::Outputs => layout.outputs_from_points(from, to),
            Transform::Filters => layout.transform_filters(&FILTER, from, to),
            Transform::FilterGradients => layout.transform_filters(&const { transposed(FILTER) }, from, to),
        }
    }
}

/// A [`Layout`] counted in vectors.
#[derive(Clone, Copy)]
struct VectorLayout<S> {
    simd: S,
    /// Vectors of channels in a square.
    vectors: usize,
    /// Vectors from one point to the next.
    stride: usize,
}

/// Where one vector of channels of one tile lies.
struct TilePlace {
    in_board: GridPlace,
    in_points: GridPlace,
}

impl<S: Simd> VectorLayout<S> {
    /// Each tile and vector of channels of the board at index `board`, which is `side` squares wide.
    #[inline(always)]
    fn tiles(self, board: usize, side: usize) -> impl Iterator<Item = TilePlace> {
        let Self { vectors, stride, .. } = self;
        (0..TILES * vectors).map(
            #[inline(always)]
            move |index| {
                let tile = index / vectors;
                let vector = index % vectors;
                let corner = tile / 2 * 4 * side + tile % 2 * 4;
                TilePlace {
                    in_board: GridPlace::new(corner * vectors + vector, side, vectors),
                    in_points: GridPlace::new(board * TILES * vectors + index, 6, stride),
                }
            },
        )
    }

    /// Where a rank's first square lies in a board with a border.
    #[inline(always)]
    fn padded_rank_start(self, rank: usize) -> usize {
        (PADDED_SIDE * (rank + 1) + 1) * self.vectors
    }

    /// Through a board with a border of zeros.
    #[inline(always)]
    fn inputs_to_points(self, boards: &[S::f32s], points: &mut [S::f32s]) {
        let Self { simd, vectors, .. } = self;
        let mut padded = vec![simd.splat_f32s(0.0); PADDED_SIDE * PADDED_SIDE * vectors];
        for (index, board) in boards.chunks_exact(SQUARES * vectors).enumerate() {
            for (rank, squares) in board.chunks_exact(SIDE * vectors).enumerate() {
                padded[self.padded_rank_start(rank)..][..SIDE * vectors].copy_from_slice(squares);
            }
            for tile in self.tiles(index, PADDED_SIDE) {
                let grid = transform_grid(simd, &INPUT, &padded, tile.in_board);
                store_grid(grid, points, tile.in_points);
            }
        }
    }

    /// Tiles overlap, so their gradients add.
    #[inline(always)]
    fn input_gradients_from_points(self, points: &[S::f32s], boards: &mut [S::f32s]) {
        let Self { simd, vectors, .. } = self;
        let mut padded = vec![simd.splat_f32s(0.0); PADDED_SIDE * PADDED_SIDE * vectors];
        for (index, board) in boards.chunks_exact_mut(SQUARES * vectors).enumerate() {
            padded.fill(simd.splat_f32s(0.0));
            for tile in self.tiles(index, PADDED_SIDE) {
                let grid = transform_grid(simd, &const { transposed(INPUT) }, points, tile.in_points);
                unrolled!(row < 6 => unrolled!(column < 6 => {
                    let sum = &mut padded[tile.in_board.index(row, column)];
                    *sum = simd.add_f32s(*sum, grid[row][column]);
                }));
            }
            for (rank, squares) in board.chunks_exact_mut(SIDE * vectors).enumerate() {
                squares.copy_from_slice(&padded[self.padded_rank_start(rank)..][..SIDE * vectors]);
            }
        }
    }

    #[inline(always)]
    fn output_gradients_to_points(self, boards: &[S::f32s], points: &mut [S::f32s]) {
        for (index, board) in boards.chunks_exact(SQUARES * self.vectors).enumerate() {
            for tile in self.tiles(index, SIDE) {
                let grid = transform_grid(self.simd, &const { transposed(OUTPUT) }, board, tile.in_board);
                store_grid(grid, points, tile.in_points);
            }
        }
    }

    #[inline(always)]
    fn outputs_from_points(self, points: &[S::f32s], boards: &mut [S::f32s]) {
        for (index, board) in boards.chunks_exact_mut(SQUARES * self.vectors).enumerate() {
            for tile in self.tiles(index, SIDE) {
                let grid = transform_grid(self.simd, &OUTPUT, points, tile.in_points);
                store_grid(grid, board, tile.in_board);
            }
        }
    }

    /// From (`C`, `C`, channels) to (`R`, `R`, channels).
    #[inline(always)]
    fn transform_filters<const R: usize, const C: usize>(
        self,
        matrix: &[[f32; C]; R],
        from: &[S::f32s],
        to: &mut [S::f32s],
    ) {
        for vector in 0..self.vectors {
            let grid = transform_grid(self.simd, matrix, from, GridPlace::new(vector, C, self.vectors));
            store_grid(grid, to, GridPlace::new(vector, R, self.vectors));
        }
    }
}
