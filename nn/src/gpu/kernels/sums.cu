// Sums down columns. A long one takes two rounds, each in a fixed order, so no result depends on the schedule.

// The first round: row r of `partial_sums` is the sum of every `rows`-th row of `x`, from r on.
KERNEL(partial_column_sums, IN(Reals) x, OUT(Floats) partial_sums, u32 all_rows, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats sum = splat(0.0f);
  UNROLL_4 for (u32 item = index; item < all_rows * columns; item += rows * columns) sum += load(x, item);
  store(partial_sums, index, sum);
}

// In the second round a block takes a strip of so many values across...
constexpr u32 STRIP = 32;
// ...and its threads take turns at the rows.
constexpr u32 STRIP_PACKS = STRIP / LANES;
constexpr u32 STRIP_TURNS = BLOCK / STRIP_PACKS;

struct StripSums {
  Floats by_turn[STRIP_TURNS][STRIP_PACKS];
};

// Sums the rows from `begin` to `end` of a strip. Each of the first STRIP threads gets one column's sum.
FUNCTION float strip_sum(StripSums &sums, const Floats *x, u32 width, u32 strip, u32 begin, u32 end) {
  u32 columns = width / LANES;
  u32 turn = threadIdx.x / STRIP_PACKS;
  u32 pack = threadIdx.x % STRIP_PACKS;
  u32 column = strip * STRIP_PACKS + pack;
  Floats sum = splat(0.0f);
  if (column < columns) {
    UNROLL_4 for (u32 row = begin + turn; row < end; row += STRIP_TURNS) sum += load(x, row * columns + column);
  }
  sums.by_turn[turn][pack] = sum;
  __syncthreads();

  float total = 0.0f;
  if (threadIdx.x < STRIP) {
    for (turn = 0; turn < STRIP_TURNS; turn++) total += sums.by_turn[turn][threadIdx.x / LANES][threadIdx.x % LANES];
  }
  return total;
}

// A row of `sums` for each segment of the rows of `x`.
KERNEL(segment_sums, IN(Floats) x, IN(u32) starts, OUT(float) sums, u32 width) {
  SHARED(StripSums, shared);
  u32 strips = (width + STRIP - 1) / STRIP;
  u32 segment = blockIdx.x / strips;
  u32 strip = blockIdx.x % strips;
  float sum = strip_sum(shared, x, width, strip, starts[segment], starts[segment + 1]);
  u32 column = strip * STRIP + threadIdx.x;
  if (threadIdx.x < STRIP && column < width) sums[segment * width + column] = sum;
}

// Adds the column sums of `x` (rows, parts, part_width) to an optional vector for each of its up to three parts.
KERNEL(add_column_sums, IN(Floats) x, OUT(float) first, OUT(float) second, OUT(float) third, u32 rows, u32 parts,
       u32 part_width) {
  SHARED(StripSums, shared);
  float sum = strip_sum(shared, x, parts * part_width, blockIdx.x, 0, rows);
  u32 column = blockIdx.x * STRIP + threadIdx.x;
  u32 part = column / part_width;
  float *target = part == 0 ? first : part == 1 ? second : third;
  if (threadIdx.x < STRIP && part < parts && target) target[column % part_width] += sum;
}

struct WarpSums {
  float by_warp[BLOCK / WARP];
};

// Each block's share of the sum of the squares of `count` values.
KERNEL(partial_square_sums, IN(Floats) x, OUT(float) partial_sums, u32 count) {
  SHARED(WarpSums, shared);
  Floats squares = splat(0.0f);
  UNROLL_4 for (u32 item = blockIdx.x * BLOCK + threadIdx.x; item < count / LANES; item += gridDim.x * BLOCK) {
    Floats values = load(x, item);
    squares += values * values;
  }
  float sum = team_sum(sum_of_lanes(squares), WARP);
  if (threadIdx.x % WARP == 0) shared.by_warp[threadIdx.x / WARP] = sum;
  __syncthreads();

  if (threadIdx.x == 0) {
    for (u32 warp = 1; warp < BLOCK / WARP; warp++) sum += shared.by_warp[warp];
    partial_sums[blockIdx.x] = sum;
  }
}

// The mean of each segment of the rows of `x`.
KERNEL(mean_pool, IN(Reals) x, IN(u32) starts, OUT(Reals) means, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 begin = starts[row];
  u32 end = starts[row + 1];
  Floats sum = splat(0.0f);
  UNROLL_4 for (u32 item = begin; item < end; item++) sum += load(x, item * columns + column);
  store(means, index, sum * (end > begin ? 1.0f / (end - begin) : 0.0f));
}

KERNEL(mean_pool_backward, IN(Reals) grad_means, IN(u32) starts, OUT(Reals) grad_x, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 begin = starts[row];
  u32 end = starts[row + 1];
  Floats share = load(grad_means, index) * (1.0f / (end - begin));
  for (u32 item = begin; item < end; item++) store(grad_x, item * columns + column, share);
}
