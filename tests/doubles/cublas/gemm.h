// Batched matrix products in cuBLAS's terms: C = alpha op(A) op(B) + beta C, with column-major matrices.
#pragma once

#include <cstdint>

namespace doubles {

enum class Element { F32, Bf16 };

// A batch of matrices, as they are stored. Counts are in elements.
struct Matrices {
  uintptr_t address;
  Element element;
  bool is_transposed;
  int64_t rows;
  int64_t columns;
  // From one column to the next.
  int64_t leading;
  // From one matrix to the next.
  int64_t stride;

  int64_t element_bytes() const { return element == Element::F32 ? 4 : 2; }
};

struct Gemm {
  Matrices a;
  Matrices b;
  Matrices c;
  int64_t batches;
  float alpha;
  float beta;
};

// Sums in f32, and rounds once. C is not read if beta is 0.
void multiply(const Gemm &gemm);

}  // namespace doubles
