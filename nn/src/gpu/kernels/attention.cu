// Self-attention. A block of one warp takes one head of one window, straight from the packed rows of
// (queries, keys, values), and adds their bias as it reads them. Any length and head size is cut into tiles.

constexpr u32 TILE = 32;
// Each thread keeps this much of a tile of a product in registers.
constexpr u32 OWN_ROWS = 4;
constexpr u32 OWN_COLUMNS = 8;

// Part of a factor, as [depth][row or column of the product]. The padding staggers its rows over the banks.
struct alignas(16) Tile {
  float at[TILE][TILE + 4];
};

struct Tiles {
  Tile left;
  Tile right;
};

// Row-major. If `columns` ends inside a pack, the rest of that pack holds zeros.
template <class Pack>
struct Matrix {
  Pack *packs;
  const Floats *bias;
  u32 rows;
  u32 columns;
  // Packs from one row to the next.
  u32 stride;
};

// Copies a tile of `matrix` to shared memory, with zeros past its edges.
template <bool DEPTH_IS_DOWN, class Pack>
FUNCTION void stage(Tile &tile, const Matrix<Pack> &matrix, u32 first_depth, u32 first_side) {
  u32 first_row = DEPTH_IS_DOWN ? first_depth : first_side;
  u32 first_column = DEPTH_IS_DOWN ? first_side : first_depth;
  UNROLL_4 for (u32 round = 0; round < TILE / LANES; round++) {
    u32 item = (round * WARP + threadIdx.x) * LANES;
    // Where the tile is transposed each thread keeps to one row, so that the warp's stores meet in no bank.
    u32 row = DEPTH_IS_DOWN ? item / TILE : threadIdx.x;
    u32 column = DEPTH_IS_DOWN ? item % TILE : round * LANES;
    Floats values = splat(0.0f);
    if (first_row + row < matrix.rows && first_column + column < matrix.columns) {
      u32 pack = (first_column + column) / LANES;
      values = load(matrix.packs, (first_row + row) * matrix.stride + pack) + load_or_zeros(matrix.bias, pack);
    }
    EACH(lane) (DEPTH_IS_DOWN ? tile.at[row][column + lane] : tile.at[column + lane][row]) = values[lane];
  }
}

// One tile of product = left x right.
template <bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED, class Product, class Left, class Right>
FUNCTION void multiply_tile(Tiles &tiles, const Matrix<Product> &product, const Matrix<Left> &left,
                            const Matrix<Right> &right, u32 first_row, u32 first_column) {
  u32 own_row = threadIdx.x / (TILE / OWN_COLUMNS) * OWN_ROWS;
  u32 own_column = threadIdx.x % (TILE / OWN_COLUMNS) * OWN_COLUMNS;
  u32 depth = LEFT_TRANSPOSED ? left.rows : left.columns;
  float sums[OWN_ROWS][OWN_COLUMNS] = {};
  for (u32 first_depth = 0; first_depth < depth; first_depth += TILE) {
    stage<LEFT_TRANSPOSED>(tiles.left, left, first_depth, first_row);
    stage<!RIGHT_TRANSPOSED>(tiles.right, right, first_depth, first_column);
    __syncthreads();
    UNROLL_4 for (u32 inner = 0; inner < TILE; inner++) {
      UNROLL for (u32 row = 0; row < OWN_ROWS; row++) {
        UNROLL for (u32 column = 0; column < OWN_COLUMNS; column++) {
          sums[row][column] += tiles.left.at[inner][own_row + row] * tiles.right.at[inner][own_column + column];
        }
      }
    }
    __syncthreads();
  }

  UNROLL for (u32 row = 0; row < OWN_ROWS; row++) {
    UNROLL for (u32 column = 0; column < OWN_COLUMNS; column += LANES) {
      u32 product_row = first_row + own_row + row;
      u32 product_column = first_column + own_column + column;
      Floats values;
      EACH(lane) values[lane] = sums[row][column + lane];
      if (product_row < product.rows && product_column < product.columns) {
        store(product.packs, product_row * product.stride + product_column / LANES, values);
      }
    }
  }
}

// product = left x right. Afterwards the whole block may read it.
template <bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED, class Product, class Left, class Right>
FUNCTION void multiply(Tiles &tiles, const Matrix<Product> &product, const Matrix<Left> &left, const Matrix<Right> &right) {
  for (u32 first_row = 0; first_row < product.rows; first_row += TILE) {
    for (u32 first_column = 0; first_column < product.columns; first_column += TILE) {
      multiply_tile<LEFT_TRANSPOSED, RIGHT_TRANSPOSED>(tiles, product, left, right, first_row, first_column);
    }
  }
  __syncthreads();
}

enum Part : u32 { QUERIES, KEYS, VALUES };

// The head and window of this block.
struct Head {
  u32 heads;
  u32 size;
  // The rows and columns that are set aside for each head's scores: a multiple of 8.
  u32 pitch;
  u32 first_move;
  u32 length;

  METHOD Head(const u32 *starts, u32 heads, u32 size, u32 pitch) : heads(heads), size(size), pitch(pitch) {
    first_move = starts[blockIdx.x / heads];
    length = starts[blockIdx.x / heads + 1] - first_move;
  }

  // Its share of (moves, parts, heads, size).
  template <class Pack>
  METHOD Matrix<Pack> of_rows(Pack *rows, u32 parts, u32 part, const Floats *bias) const {
    u32 stride = parts * heads * size / LANES;
    u32 offset = (part * heads + blockIdx.x % heads) * size / LANES;
    return {rows + first_move * stride + offset, bias ? bias + offset : nullptr, length, size, stride};
  }

  // Its share of (windows x heads, pitch, pitch).
  template <class Pack>
  METHOD Matrix<Pack> of_scores(Pack *scores) const {
    return {scores + blockIdx.x * pitch * (pitch / LANES), nullptr, length, length, pitch / LANES};
  }
};

// Turns a row of scores into weights, in place.
FUNCTION void softmax(Floats *scores, u32 length, float scale) {
  u32 packs = (length + LANES - 1) / LANES;
  float top = -3e38f;
  for (u32 pack = 0; pack < packs; pack++) {
    Floats values = load(scores, pack);
    EACH(lane) if (pack * LANES + lane < length) top = fmaxf(top, values[lane]);
  }
  float total = 0.0f;
  for (u32 pack = 0; pack < packs; pack++) {
    Floats values = load(scores, pack);
    EACH(lane) values[lane] = pack * LANES + lane < length ? expf((values[lane] - top) * scale) : 0.0f;
    total += sum_of_lanes(values);
    store(scores, pack, values);
  }
  for (u32 pack = 0; pack < packs; pack++) store(scores, pack, load(scores, pack) * (1.0f / total));
}

// Turns the gradient of a row of weights into that of their scores, in place.
FUNCTION void softmax_backward(Floats *gradient, const Floats *weights, u32 length, float scale) {
  u32 packs = (length + LANES - 1) / LANES;
  float mean = 0.0f;
  for (u32 pack = 0; pack < packs; pack++) mean += sum_of_lanes(load(gradient, pack) * load(weights, pack));
  for (u32 pack = 0; pack < packs; pack++) {
    store(gradient, pack, (load(gradient, pack) - mean) * load(weights, pack) * scale);
  }
}

KERNEL(attention, IN(Reals) qkv, IN(Floats) bias, IN(u32) starts, EXCHANGED(Floats) all_weights, OUT(Reals) y,
       u32 heads, u32 size, u32 pitch) {
  SHARED(Tiles, tiles);
  Head head(starts, heads, size, pitch);
  Matrix<Floats> weights = head.of_scores(all_weights);
  multiply<false, true>(tiles, weights, head.of_rows(qkv, 3, QUERIES, bias), head.of_rows(qkv, 3, KEYS, bias));
  for (u32 row = threadIdx.x; row < head.length; row += WARP) {
    softmax(weights.packs + row * weights.stride, head.length, rsqrtf((float)size));
  }
  __syncthreads();
  multiply<false, false>(tiles, head.of_rows(y, 1, 0, nullptr), weights, head.of_rows(qkv, 3, VALUES, bias));
}

// `scratch` is as large as `all_weights`.
KERNEL(attention_backward, IN(Reals) qkv, IN(Floats) bias, IN(u32) starts, IN(Floats) all_weights, IN(Reals) grad_y,
       EXCHANGED(Floats) scratch, OUT(Reals) grad_qkv, u32 heads, u32 size, u32 pitch) {
  SHARED(Tiles, tiles);
  Head head(starts, heads, size, pitch);
  Matrix<const Floats> weights = head.of_scores(all_weights);
  Matrix<const Reals> grad_mixed = head.of_rows(grad_y, 1, 0, nullptr);
  multiply<true, false>(tiles, head.of_rows(grad_qkv, 3, VALUES, nullptr), weights, grad_mixed);

  Matrix<Floats> grad_scores = head.of_scores(scratch);
  multiply<false, true>(tiles, grad_scores, grad_mixed, head.of_rows(qkv, 3, VALUES, bias));
  for (u32 row = threadIdx.x; row < head.length; row += WARP) {
    u32 first = row * weights.stride;
    softmax_backward(grad_scores.packs + first, weights.packs + first, head.length, rsqrtf((float)size));
  }
  __syncthreads();
  multiply<false, false>(tiles, head.of_rows(grad_qkv, 3, QUERIES, nullptr), grad_scores, head.of_rows(qkv, 3, KEYS, bias));
  multiply<true, false>(tiles, head.of_rows(grad_qkv, 3, KEYS, nullptr), grad_scores, head.of_rows(qkv, 3, QUERIES, bias));
}
