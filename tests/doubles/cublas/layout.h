// Where a product's matrices lie, and the layouts that cuBLAS forbids.
#pragma once

#include <cstddef>

#include "gemm.h"

namespace doubles {

// The bytes from the batch's first element to its last.
size_t extent(const Matrices &matrices, int64_t batches);

// Refuses bad sizes, leading dimensions, strides and alignments, and a C that overlaps itself, A or B.
void check_layout(const char *call, const Gemm &gemm);

}  // namespace doubles
