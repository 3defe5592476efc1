//! The transforms of Winograd's F(4 x 4, 3 x 3), as Lavin and Gray (2016) give them.
//!
//! A board is four tiles. Each becomes 36 points, at which a convolution is a plain product over channels:
//! a quarter of the multiplications. Every function works on eight channels at a time.

pub const LANES: usize = 8;
pub const POINTS: usize = 36;
pub const TILES: usize = 4;

type Lanes = [f32; LANES];
type Grid<const N: usize> = [[Lanes; N]; N];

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
fn half<const R: usize, const C: usize, const N: usize>(
    matrix: &[[f32; C]; R],
    grid: &[[Lanes; N]; C],
) -> [[Lanes; R]; N] {
    let mut result = [[[0.0; LANES]; R]; N];
    for (column, result) in result.iter_mut().enumerate() {
        unrolled!(row < R => {
            // Adding to minus zero changes nothing, so the compiler drops the first addition.
            let mut sum = [-0.0; LANES];
            unrolled!(inner < C => if matrix[row][inner] != 0.0 {
                for lane in 0..LANES {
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
fn sandwich<const R: usize, const C: usize>(matrix: &[[f32; C]; R], grid: &Grid<C>) -> Grid<R> {
    half(matrix, &half(matrix, grid))
}

/// The grid whose cells lie `strides` (down, across) apart from `start`, counted in lanes.
#[inline(always)]
fn load<const N: usize>(values: &[Lanes], start: usize, strides: [usize; 2]) -> Grid<N> {
    let mut grid = [[[0.0; LANES]; N]; N];
    for (row, cells) in grid.iter_mut().enumerate() {
        for (column, cell) in cells.iter_mut().enumerate() {
            *cell = values[start + row * strides[0] + column * strides[1]];
        }
    }
    grid
}

#[inline(always)]
fn store<const N: usize>(grid: &Grid<N>, values: &mut [Lanes], start: usize, strides: [usize; 2]) {
    for (row, cells) in grid.iter().enumerate() {
        for (column, cell) in cells.iter().enumerate() {
            values[start + row * strides[0] + column * strides[1]] = *cell;
        }
    }
}

/// How boards (count, 64, channels) map to points (36, count x 4, channels).
#[derive(Clone, Copy)]
pub struct Layout {
    /// Channels, in lanes.
    groups: usize,
    /// From one point to the next, in lanes.
    stride: usize,
}

impl Layout {
    /// For up to `boards` boards.
    pub fn new(boards: usize, channels: usize) -> Self {
        // A stride that is a power of two would put all 36 points into one set of the cache.
        Self { groups: channels / LANES, stride: boards * TILES * channels / LANES + 2 }
    }

    /// From one point to the next, in values.
    pub fn stride(self) -> usize {
        self.stride * LANES
    }

    /// Each tile and group of channels of a board: its first square's rank and file, its group, and its first point.
    #[inline(always)]
    fn tiles(self, board: usize) -> impl Iterator<Item = (usize, usize, usize, usize)> {
        (0..TILES * self.groups).map(move |at| {
            let tile = at / self.groups;
            (tile / 2 * 4, tile % 2 * 4, at % self.groups, board * TILES * self.groups + at)
        })
    }

    /// Inputs to points, through a board with a border of zeros.
    #[inline(always)]
    pub fn spread_inputs(self, boards: &[f32], points: &mut [f32]) {
        let (groups, points) = (self.groups, points.as_chunks_mut().0);
        let mut padded = vec![[0.0; LANES]; 100 * groups];
        for (index, board) in boards.as_chunks().0.chunks_exact(64 * groups).enumerate() {
            for (rank, squares) in board.chunks_exact(8 * groups).enumerate() {
                padded[(10 * rank + 11) * groups..][..8 * groups].copy_from_slice(squares);
            }
            for (rank, file, group, first) in self.tiles(index) {
                let tile = load(&padded, (10 * rank + file) * groups + group, [10 * groups, groups]);
                store(&sandwich(&INPUT, &tile), points, first, [6 * self.stride, self.stride]);
            }
        }
    }

    /// The adjoint of [`spread_inputs`](Self::spread_inputs). Tiles overlap, so their gradients add.
    #[inline(always)]
    pub fn gather_input_gradients(self, points: &[f32], boards: &mut [f32]) {
        let (groups, points) = (self.groups, points.as_chunks().0);
        let mut padded = vec![[0.0; LANES]; 100 * groups];
        for (index, board) in boards.as_chunks_mut().0.chunks_exact_mut(64 * groups).enumerate() {
            padded.fill([0.0; LANES]);
            for (rank, file, group, first) in self.tiles(index) {
                let tile = sandwich(
                    &const { transposed(INPUT) },
                    &load(points, first, [6 * self.stride, self.stride]),
                );
                for (row, cells) in tile.iter().enumerate() {
                    for (column, cell) in cells.iter().enumerate() {
                        let sum = &mut padded[(10 * (rank + row) + file + column) * groups + group];
                        for lane in 0..LANES {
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
    pub fn gather_outputs(self, points: &[f32], boards: &mut [f32]) {
        let (groups, points) = (self.groups, points.as_chunks().0);
        for (index, board) in boards.as_chunks_mut().0.chunks_exact_mut(64 * groups).enumerate() {
            for (rank, file, group, first) in self.tiles(index) {
                let tile = sandwich(&OUTPUT, &load(points, first, [6 * self.stride, self.stride]));
                store(&tile, board, (8 * rank + file) * groups + group, [8 * groups, groups]);
            }
        }
    }

    /// The adjoint of [`gather_outputs`](Self::gather_outputs).
    #[inline(always)]
    pub fn spread_output_gradients(self, boards: &[f32], points: &mut [f32]) {
        let (groups, points) = (self.groups, points.as_chunks_mut().0);
        for (index, board) in boards.as_chunks().0.chunks_exact(64 * groups).enumerate() {
            for (rank, file, group, first) in self.tiles(index) {
                let tile = load(board, (8 * rank + file) * groups + group, [8 * groups, groups]);
                store(
                    &sandwich(&const { transposed(OUTPUT) }, &tile),
                    points,
                    first,
                    [6 * self.stride, self.stride],
                );
            }
        }
    }
}

/// Filters (9, n) to points (36, n), where n is a multiple of [`LANES`].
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
    let (values, count) = (values.as_chunks().0, values.len() / LANES / (C * C));
    let mut result = vec![[0.0; LANES]; R * R * count];
    for at in 0..count {
        store(&sandwich(matrix, &load(values, at, [C * count, count])), &mut result, at, [R * count, count]);
    }
    result.into_flattened()
}
