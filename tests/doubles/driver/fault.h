// How every double reports a mistake of the program that it serves.
#pragma once

namespace doubles {

// Prints one line that starts with "CUDA double:", and aborts.
[[noreturn]] void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace doubles

// The body of each generated stub.
extern "C" [[noreturn]] void doubles_unimplemented(const char *symbol);
