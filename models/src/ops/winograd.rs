//! The transforms of Winograd's F(4 x 4, 3 x 3), as Lavin and Gray (2016) give them.
//!
//! A board is four tiles. Each becomes 36 points, at which a convolution is a plain product over channels:
//! a quarter of the multiplications. Every function works on `L` channels at a time, 8 or 16, and gives the
//! same bits for either.

pub const POINTS: usize = 36;
pub const TILES: usize = 4;

type Grid<const N: usize, const L: usize> = [[[f32; L]; N]; N];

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

/// `(matrix grid)ᵀ`. The matrix is a constant, so its zeros cost nothing.
#[inline(always)]
fn half<const R: usize, const C: usize, const N: usize, const L: usize>(
    matrix: &[[f32; C]; R],
    grid: &[[[f32; L]; N]; C],
) -> [[[f32; L]; R]; N] {
    let mut result = [[[0.0; L]; R]; N];
    for (column, result) in result.iter_mut().enumerate() {
        unrolled!(row < R => {
            // Adding to minus zero changes nothing, so the compiler drops the first addition.
            let mut sum = [-0.0; L];
            unrolled!(inner < C => if matrix[row][inner] != 0.0 {
                for lane in 0..L {
                    sum[lane] += matrix[row][inner] * grid[inner][column][lane];
                }
            });
            result[row] = sum;
        });
    }
    result
}

/// `matrix grid matrixᵀ`.
#[inline(always)]
fn sandwich<const R: usize, const C: usize, const L: usize>(
    matrix: &[[f32; C]; R],
    grid: &Grid<C, L>,
) -> Grid<R, L> {
    half(matrix, &half(matrix, grid))
}

/// The grid whose cells lie `strides` (down, across) apart from `start`, counted in lanes.
#[inline(always)]
fn load<const N: usize, const L: usize>(
    values: &[[f32; L]],
    start: usize,
    strides: [usize; 2],
) -> Grid<N, L> {
    let mut grid = [[[0.0; L]; N]; N];
    for (row, cells) in grid.iter_mut().enumerate() {
        for (column, cell) in cells.iter_mut().enumerate() {
            *cell = values[start + row * strides[0] + column * strides[1]];
        }
    }
    grid
}

#[inline(always)]
fn store<const N: usize, const L: usize>(
    grid: &Grid<N, L>,
    values: &mut [[f32; L]],
    start: usize,
    strides: [usize; 2],
) {
    for (row, cells) in grid.iter().enumerate() {
        for (column, cell) in cells.iter().enumerate() {
            values[start + row * strides[0] + column * strides[1]] = *cell;
        }
    }
}

/// How boards (count, 64, channels) map to points (36, count x 4, channels).
#[derive(Clone, Copy)]
pub struct Layout {
    pub channels: usize,
    /// Values from one point to the next.
    pub stride: usize,
}

/// Each tile and group of channels of a board: its first square's rank and file, its group, and its first point.
#[inline(always)]
fn tiles(board: usize, groups: usize) -> impl Iterator<Item = (usize, usize, usize, usize)> {
    (0..TILES * groups).map(move |at| {
        let tile = at / groups;
        (tile / 2 * 4, tile % 2 * 4, at % groups, board * TILES * groups + at)
    })
}

impl Layout {
    /// For up to `boards` boards.
    pub fn new(boards: usize, channels: usize) -> Self {
        // A stride that is a power of two would put all 36 points into one set of the cache.
        Self { channels, stride: boards * TILES * channels + 16 }
    }

    #[inline(always)]
    fn strides<const L: usize>(self) -> [usize; 2] {
        [6 * (self.stride / L), self.stride / L]
    }

    /// Inputs to points, through a board with a border of zeros.
    #[inline(always)]
    pub fn spread_inputs<const L: usize>(self, boards: &[f32], points: &mut [f32]) {
        let (groups, points) = (self.channels / L, points.as_chunks_mut::<L>().0);
        let mut padded = vec![[0.0; L]; 100 * groups];
        for (index, board) in boards.as_chunks().0.chunks_exact(64 * groups).enumerate() {
            for (rank, squares) in board.chunks_exact(8 * groups).enumerate() {
                padded[(10 * rank + 11) * groups..][..8 * groups].copy_from_slice(squares);
            }
            for (rank, file, group, first) in tiles(index, groups) {
                let tile = load(&padded, (10 * rank + file) * groups + group, [10 * groups, groups]);
                store(&sandwich(&INPUT, &tile), points, first, self.strides::<L>());
            }
        }
    }

    /// The adjoint of [`spread_inputs`](Self::spread_inputs). Tiles overlap, so their gradients add.
    #[inline(always)]
    pub fn gather_input_gradients<const L: usize>(self, points: &[f32], boards: &mut [f32]) {
        let (groups, points) = (self.channels / L, points.as_chunks::<L>().0);
        let mut padded = vec![[0.0; L]; 100 * groups];
        for (index, board) in boards.as_chunks_mut().0.chunks_exact_mut(64 * groups).enumerate() {
            padded.fill([0.0; L]);
            for (rank, file, group, first) in tiles(index, groups) {
                let tile = sandwich(&const { transposed(INPUT) }, &load(points, first, self.strides::<L>()));
                for (row, cells) in tile.iter().enumerate() {
                    for (column, cell) in cells.iter().enumerate() {
                        let sum = &mut padded[(10 * (rank + row) + file + column) * groups + group];
                        for lane in 0..L {
                            sum[lane] += cell[lane];
                        }
                    }
                }
            }
            for (rank, squares) in board.chunks_exact_mut(8 * groups).enumerate() {
                squares.copy_from_slice(&padded[(10 * rank + 11) * groups..][..8 * groups]);
            }
        }
    }

    /// Points to outputs.
    #[inline(always)]
    pub fn gather_outputs<const L: usize>(self, points: &[f32], boards: &mut [f32]) {
        let (groups, points) = (self.channels / L, points.as_chunks::<L>().0);
        for (index, board) in boards.as_chunks_mut().0.chunks_exact_mut(64 * groups).enumerate() {
            for (rank, file, group, first) in tiles(index, groups) {
                let tile = sandwich(&OUTPUT, &load(points, first, self.strides::<L>()));
                store(&tile, board, (8 * rank + file) * groups + group, [8 * groups, groups]);
            }
        }
    }

    /// The adjoint of [`gather_outputs`](Self::gather_outputs).
    #[inline(always)]
    pub fn spread_output_gradients<const L: usize>(self, boards: &[f32], points: &mut [f32]) {
        let (groups, points) = (self.channels / L, points.as_chunks_mut::<L>().0);
        for (index, board) in boards.as_chunks().0.chunks_exact(64 * groups).enumerate() {
            for (rank, file, group, first) in tiles(index, groups) {
                let tile = load(board, (8 * rank + file) * groups + group, [8 * groups, groups]);
                store(&sandwich(&const { transposed(OUTPUT) }, &tile), points, first, self.strides::<L>());
            }
        }
    }
}

/// Filters (9, n) to points (36, n), where n is a multiple of 8.
#[inline(always)]
pub fn spread_filters(taps: &[f32]) -> Vec<f32> {
    through(&FILTER, taps)
}

/// The adjoint of [`spread_filters`].
#[inline(always)]
pub fn gather_filter_gradients(points: &[f32]) -> Vec<f32> {
    through(&const { transposed(FILTER) }, points)
}

#[inline(always)]
fn through<const R: usize, const C: usize>(matrix: &[[f32; C]; R], values: &[f32]) -> Vec<f32> {
    let (values, count) = (values.as_chunks().0, values.len() / 8 / (C * C));
    let mut result = vec![[0.0; 8]; R * R * count];
    for at in 0..count {
        store(&sandwich(matrix, &load(values, at, [C * count, count])), &mut result, at, [R * count, count]);
    }
    result.into_flattened()
}
