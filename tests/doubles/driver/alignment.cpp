// A GPU faults at a misaligned load or store, where the host would let it pass. So kernels are compiled with
// -fsanitize=alignment, and this takes the place of the sanitiser's own report.
#include <cstdint>

#include "fault.h"

// How GCC and Clang begin their description of a check.
struct SourceLocation {
  const char *file;
  uint32_t line;
};

extern "C" void __ubsan_handle_type_mismatch_v1_abort(const SourceLocation *location, uintptr_t address) {
  doubles::refuse("misaligned address: a kernel uses %#zx at %s:%u", address, location->file, location->line);
}
