// Blocks of A and B are packed into panels of f32, and a tile of C is summed in vector registers.
#include "gemm.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace doubles {
namespace {

constexpr int64_t LANES = 8;
using Vector = float __attribute__((vector_size(LANES * sizeof(float)), may_alias));

// A tile's twelve vectors leave four of AVX2's registers for the operands.
constexpr int64_t TILE_ROWS = 2 * LANES;
constexpr int64_t TILE_COLUMNS = 6;
constexpr int64_t BLOCK_ROWS = 16 * TILE_ROWS;
constexpr int64_t BLOCK_COLUMNS = 32 * TILE_COLUMNS;
constexpr int64_t BLOCK_DEPTH = 256;

struct alignas(64) Workspace {
  float a[BLOCK_ROWS * BLOCK_DEPTH];
  float b[BLOCK_COLUMNS * BLOCK_DEPTH];
  // Column-major, with BLOCK_ROWS from one column to the next.
  float sums[BLOCK_ROWS * BLOCK_COLUMNS];
};

struct Span {
  int64_t first;
  int64_t count;
};

struct Bf16 {
  uint16_t bits;
};

float load(float value) { return value; }

float load(Bf16 value) {
  uint32_t bits = uint32_t{value.bits} << 16;
  float wide;
  std::memcpy(&wide, &bits, sizeof wide);
  return wide;
}

void store(float value, float &target) { target = value; }

// Rounds to the nearest, and ties to even.
void store(float value, Bf16 &target) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  target.bits = value == value ? rounded : 0x7fff;
}

// One factor as lines that run along the summed dimension: the rows of op(A), or the columns of op(B).
template <typename Value>
struct Lines {
  const Value *values;
  int64_t line_step;
  int64_t depth_step;
};

template <typename Value>
Value *matrix(const Matrices &matrices, int64_t batch) {
  return reinterpret_cast<Value *>(matrices.address) + batch * matrices.stride;
}

template <typename Value>
Lines<Value> lines_of(const Matrices &matrices, int64_t batch, bool are_stored_columns) {
  const Value *values = matrix<Value>(matrices, batch);
  if (are_stored_columns) return {values, matrices.leading, 1};
  return {values, 1, matrices.leading};
}

// Writes (depth, WIDTH), with zeros in place of the lines past `count`.
template <int64_t WIDTH, typename Value>
void pack_panel(Lines<Value> from, int64_t count, int64_t depth, float *__restrict panel) {
  if (count < WIDTH) std::fill_n(panel, WIDTH * depth, 0.0f);
  if (from.line_step == 1 && count == WIDTH) {
    for (int64_t at = 0; at < depth; ++at) {
      const Value *adjacent = from.values + at * from.depth_step;
      for (int64_t line = 0; line < WIDTH; ++line) panel[at * WIDTH + line] = load(adjacent[line]);
    }
    return;
  }
  for (int64_t line = 0; line < count; ++line) {
    const Value *values = from.values + line * from.line_step;
    for (int64_t at = 0; at < depth; ++at) panel[at * WIDTH + line] = load(values[at * from.depth_step]);
  }
}

template <int64_t WIDTH, typename Value>
void pack(const Lines<Value> &all, Span lines, Span depth, float *panels) {
  for (int64_t line = 0; line < lines.count; line += WIDTH) {
    Lines<Value> from = all;
    from.values += (lines.first + line) * all.line_step + depth.first * all.depth_step;
    pack_panel<WIDTH>(from, std::min(WIDTH, lines.count - line), depth.count, panels + line * depth.count);
  }
}

void add_tile(const float *a, const float *b, int64_t depth, float *sums) {
  const Vector *a_vectors = reinterpret_cast<const Vector *>(a);
  Vector upper[TILE_COLUMNS] = {};
  Vector lower[TILE_COLUMNS] = {};
  for (int64_t at = 0; at < depth; ++at) {
#pragma GCC unroll 6
    for (int64_t column = 0; column < TILE_COLUMNS; ++column) {
      upper[column] += a_vectors[2 * at] * b[at * TILE_COLUMNS + column];
      lower[column] += a_vectors[2 * at + 1] * b[at * TILE_COLUMNS + column];
    }
  }
#pragma GCC unroll 6
  for (int64_t column = 0; column < TILE_COLUMNS; ++column) {
    Vector *target = reinterpret_cast<Vector *>(sums + column * BLOCK_ROWS);
    target[0] += upper[column];
    target[1] += lower[column];
  }
}

int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

// Leaves a block of op(A) op(B) in `work.sums`.
template <typename Value>
void sum_block(const Gemm &gemm, int64_t batch, Span rows, Span columns, Workspace &work) {
  for (int64_t column = 0; column < round_up(columns.count, TILE_COLUMNS); ++column) {
    std::fill_n(work.sums + column * BLOCK_ROWS, round_up(rows.count, TILE_ROWS), 0.0f);
  }
  Lines<Value> a = lines_of<Value>(gemm.a, batch, gemm.a.is_transposed);
  Lines<Value> b = lines_of<Value>(gemm.b, batch, !gemm.b.is_transposed);
  int64_t k = gemm.a.is_transposed ? gemm.a.rows : gemm.a.columns;
  for (int64_t first = 0; first < k; first += BLOCK_DEPTH) {
    Span depth{first, std::min(BLOCK_DEPTH, k - first)};
    pack<TILE_ROWS>(a, rows, depth, work.a);
    pack<TILE_COLUMNS>(b, columns, depth, work.b);
    for (int64_t row = 0; row < rows.count; row += TILE_ROWS) {
      for (int64_t column = 0; column < columns.count; column += TILE_COLUMNS) {
        float *sums = work.sums + column * BLOCK_ROWS + row;
        add_tile(work.a + row * depth.count, work.b + column * depth.count, depth.count, sums);
      }
    }
  }
}

template <typename Value>
void store_block(const Gemm &gemm, int64_t batch, Span rows, Span columns, const Workspace &work) {
  float alpha = gemm.alpha;
  float beta = gemm.beta;
  for (int64_t column = 0; column < columns.count; ++column) {
    Value *target = matrix<Value>(gemm.c, batch) + (columns.first + column) * gemm.c.leading + rows.first;
    const float *sums = work.sums + column * BLOCK_ROWS;
    for (int64_t row = 0; row < rows.count; ++row) {
      float earlier = beta == 0 ? 0 : beta * load(target[row]);
      store(alpha * sums[row] + earlier, target[row]);
    }
  }
}

}  // namespace

void multiply(const Gemm &gemm) {
  thread_local auto work = std::make_unique<Workspace>();
  auto sum = gemm.a.element == Element::F32 ? sum_block<float> : sum_block<Bf16>;
  auto write = gemm.c.element == Element::F32 ? store_block<float> : store_block<Bf16>;
  for (int64_t batch = 0; batch < gemm.batches; ++batch) {
    for (int64_t column = 0; column < gemm.c.columns; column += BLOCK_COLUMNS) {
      for (int64_t row = 0; row < gemm.c.rows; row += BLOCK_ROWS) {
        Span rows{row, std::min(BLOCK_ROWS, gemm.c.rows - row)};
        Span columns{column, std::min(BLOCK_COLUMNS, gemm.c.columns - column)};
        sum(gemm, batch, rows, columns, *work);
        write(gemm, batch, rows, columns, *work);
      }
    }
  }
}

}  // namespace doubles
