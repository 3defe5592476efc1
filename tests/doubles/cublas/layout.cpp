#include "layout.h"

#include <algorithm>
#include <vector>

#include "driver/fault.h"

namespace doubles {
namespace {

void check_matrices(const char *call, char name, const Matrices &matrices, int64_t batches) {
  if (matrices.rows < 0 || matrices.columns < 0) refuse("%s: %c has a negative size", call, name);
  if (matrices.leading < std::max<int64_t>(1, matrices.rows)) {
    refuse("%s: the leading dimension of %c is %ld, for %ld rows", call, name, matrices.leading,
           matrices.rows);
  }
  if (batches > 1 && matrices.stride <= 0) {
    refuse("%s: the stride of %c is %ld, in a batch of %ld", call, name, matrices.stride, batches);
  }
  if (matrices.address % matrices.element_bytes() != 0) refuse("%s: %c is misaligned", call, name);
}

size_t column_bytes(const Matrices &matrices) { return matrices.rows * matrices.element_bytes(); }

// The address of every column, in ascending order.
std::vector<uintptr_t> column_addresses(const Matrices &matrices, int64_t batches) {
  std::vector<uintptr_t> addresses;
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t column = 0; column < matrices.columns; ++column) {
      int64_t offset = batch * matrices.stride + column * matrices.leading;
      addresses.push_back(matrices.address + offset * matrices.element_bytes());
    }
  }
  std::sort(addresses.begin(), addresses.end());
  return addresses;
}

bool overlaps_itself(const Matrices &matrices, int64_t batches) {
  size_t stride_bytes = matrices.stride * matrices.element_bytes();
  if (batches <= 1 || stride_bytes >= extent(matrices, 1)) return false;
  std::vector<uintptr_t> columns = column_addresses(matrices, batches);
  auto collide = [&](uintptr_t one, uintptr_t next) { return next - one < column_bytes(matrices); };
  return std::adjacent_find(columns.begin(), columns.end(), collide) != columns.end();
}

// Matrices that interleave without sharing an element do not overlap.
bool overlap(const Matrices &one, const Matrices &other, int64_t batches) {
  if (one.address + extent(one, batches) <= other.address) return false;
  if (other.address + extent(other, batches) <= one.address) return false;
  std::vector<uintptr_t> others = column_addresses(other, batches);
  for (uintptr_t column : column_addresses(one, batches)) {
    auto first_to_reach = std::upper_bound(others.begin(), others.end(), column - column_bytes(other));
    if (first_to_reach != others.end() && *first_to_reach < column + column_bytes(one)) return true;
  }
  return false;
}

}  // namespace

size_t extent(const Matrices &matrices, int64_t batches) {
  if (batches == 0 || matrices.rows == 0 || matrices.columns == 0) return 0;
  int64_t last_column = (batches - 1) * matrices.stride + (matrices.columns - 1) * matrices.leading;
  return (last_column + matrices.rows) * matrices.element_bytes();
}

void check_layout(const char *call, const Gemm &gemm) {
  if (gemm.batches < 0) refuse("%s: the batch has a negative size", call);
  check_matrices(call, 'A', gemm.a, gemm.batches);
  check_matrices(call, 'B', gemm.b, gemm.batches);
  check_matrices(call, 'C', gemm.c, gemm.batches);
  if (overlaps_itself(gemm.c, gemm.batches)) refuse("%s: the matrices of C overlap each other", call);
  if (overlap(gemm.c, gemm.a, gemm.batches)) refuse("%s: C overlaps A", call);
  if (overlap(gemm.c, gemm.b, gemm.batches)) refuse("%s: C overlaps B", call);
}

}  // namespace doubles
