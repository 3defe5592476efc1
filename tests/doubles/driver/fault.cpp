#include "fault.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

void doubles::refuse(const char *format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  // One write, since several processes may share the log.
  std::fprintf(stderr, "CUDA double: %s\n", message);
  std::abort();
}

void doubles_unimplemented(const char *symbol) { doubles::refuse("%s is not implemented", symbol); }
