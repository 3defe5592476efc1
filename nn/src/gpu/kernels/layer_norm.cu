// A team of up to a warp takes each row. It reads the row more than once, but only the first time from main memory.

struct alignas(8) RowMoments {
  float mean;
  float inverse_std;
};

// y = LayerNorm(x). With a `branch`, sum = x + branch + branch_bias and y = LayerNorm(sum).
KERNEL(layer_norm, IN(Reals) x, IN(Reals) branch, IN(Floats) branch_bias, IN(Floats) gain, IN(Floats) bias,
       OUT(Reals) sum, OUT(Reals) y, OUT(RowMoments) moments, u32 rows, u32 width, u32 team) {
  u32 row = blockIdx.x * (BLOCK / team) + threadIdx.x / team;
  u32 member = threadIdx.x % team;
  // Threads past the last row have nothing to read, but stay for their warp's shuffles.
  u32 columns = row < rows ? width / LANES : 0;
  u32 first = row * columns;

  float total = 0.0f;
  UNROLL_4 for (u32 column = member; column < columns; column += team) {
    Floats values = load(x, first + column);
    if (branch) {
      values += load(branch, first + column) + load_or_zeros(branch_bias, column);
      store(sum, first + column, values);
      values = widen(narrow(values));
    }
    total += sum_of_lanes(values);
  }
  float mean = team_sum(total, team) / width;

  const Reals *input = branch ? sum : x;
  float squares = 0.0f;
  UNROLL_4 for (u32 column = member; column < columns; column += team) {
    Floats centred = load(input, first + column) - mean;
    squares += sum_of_lanes(centred * centred);
  }
  float inverse_std = rsqrtf(team_sum(squares, team) / width + EPSILON);

  UNROLL_4 for (u32 column = member; column < columns; column += team) {
    Floats standard = (load(input, first + column) - mean) * inverse_std;
    store(y, first + column, standard * load(gain, column) + load(bias, column));
  }
  if (row < rows && member == 0) moments[row] = {mean, inverse_std};
}

// For each row of a tile, the means of gain * grad_y, and of that times the standardised row.
struct RowProjections {
  float on_ones[BLOCK];
  float on_row[BLOCK];
};

// grad_x = the gradient through the norm, plus the optional `grad_sum` that passes it by.
//
// A block takes `tiles` tiles of a row for each team, and a slice of `span` columns. For each tile the teams first
// project their rows. Then each thread keeps to one column, taking turns at the rows with BLOCK / span others, so that
// it can sum down that column. `partial_sums` is (turns of all blocks, 3, width): for the gain, for the bias, and of
// grad_x itself, which is the gradient of the branch's bias.
KERNEL(layer_norm_backward, IN(Reals) x, IN(RowMoments) moments, IN(Floats) gain, IN(Reals) grad_y, IN(Reals) grad_sum,
       OUT(Reals) grad_x, OUT(Floats) partial_sums, u32 rows, u32 width, u32 team, u32 tiles, u32 span) {
  SHARED(RowProjections, projections);
  u32 columns = width / LANES;
  u32 slices = (columns + span - 1) / span;
  u32 row_block = blockIdx.x / slices;
  u32 tile_rows = BLOCK / team;
  u32 turns = BLOCK / span;
  u32 turn = threadIdx.x / span;
  u32 own_column = blockIdx.x % slices * span + threadIdx.x % span;
  bool has_column = turn < turns && own_column < columns;

  Floats own_gain = has_column ? load(gain, own_column) : splat(0.0f);
  Floats grad_gain = splat(0.0f);
  Floats grad_bias = splat(0.0f);
  Floats grad_branch_bias = splat(0.0f);
  u32 end = min(rows, (row_block + 1) * tiles * tile_rows);
  for (u32 first_row = row_block * tiles * tile_rows; first_row < end; first_row += tile_rows) {
    u32 row = first_row + threadIdx.x / team;
    float on_ones = 0.0f;
    float on_row = 0.0f;
    if (row < end) {
      RowMoments own = moments[row];
      UNROLL_4 for (u32 column = threadIdx.x % team; column < columns; column += team) {
        Floats standard = (load(x, row * columns + column) - own.mean) * own.inverse_std;
        Floats grad_standard = load(grad_y, row * columns + column) * load(gain, column);
        on_ones += sum_of_lanes(grad_standard);
        on_row += sum_of_lanes(grad_standard * standard);
      }
    }
    on_ones = team_sum(on_ones, team);
    on_row = team_sum(on_row, team);
    if (threadIdx.x % team == 0) {
      projections.on_ones[threadIdx.x / team] = on_ones / width;
      projections.on_row[threadIdx.x / team] = on_row / width;
    }
    __syncthreads();

    u32 rows_here = has_column ? min(tile_rows, end - first_row) : 0;
    for (u32 tile_row = turn; tile_row < rows_here; tile_row += turns) {
      u32 item = (first_row + tile_row) * columns + own_column;
      RowMoments own = moments[first_row + tile_row];
      Floats standard = (load(x, item) - own.mean) * own.inverse_std;
      Floats gradient = load(grad_y, item);
      grad_gain += gradient * standard;
      grad_bias += gradient;
      Floats through_moments = projections.on_ones[tile_row] + standard * projections.on_row[tile_row];
      Floats total = (gradient * own_gain - through_moments) * own.inverse_std + load_or_zeros(grad_sum, item);
      store(grad_x, item, total);
      grad_branch_bias += total;
    }
    __syncthreads();
  }

  if (has_column) {
    u32 first = (row_block * turns + turn) * 3 * columns + own_column;
    store(partial_sums, first, grad_gain);
    store(partial_sums, first + columns, grad_bias);
    store(partial_sums, first + 2 * columns, grad_branch_bias);
  }
}
