// The host memory that stands in for the device's.
//
// Unused memory is filled with 0xff, which is a NaN in f32 and in bf16. So is a guard after each allocation.
#pragma once

#include <cstddef>

namespace doubles {

// At least `bytes` of poisoned memory, aligned to 256.
char *take_block(size_t bytes);

// Refuses a block whose guard has been written, and poisons it for its next use.
void return_block(char *block, size_t bytes);

}  // namespace doubles
