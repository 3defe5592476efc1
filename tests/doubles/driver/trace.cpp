#include "trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <mutex>
#include <string_view>

#include "fault.h"
#include "options.h"

namespace doubles {
namespace {

std::mutex mutex;
// The all-reduces since the last product.
std::vector<Position> &all_reduces = *new std::vector<Position>;

bool is_tracing() { return !options().trace.empty(); }

void append(std::string_view line) {
  const char *path = options().trace.c_str();
  static int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (write(file, line.data(), line.size()) < 0) refuse("cannot write to %s", path);
}

}  // namespace

void trace_join() {
  if (is_tracing()) append("join\n");
}

void trace_all_reduce(const Marker &marker) {
  if (!is_tracing()) return;
  std::lock_guard lock(mutex);
  all_reduces.push_back(marker.position);
  append("all-reduce\n");
}

void trace_product(const Marker &marker) {
  if (!is_tracing()) return;
  std::lock_guard lock(mutex);
  for (Position all_reduce : all_reduces) {
    if (!marker.clock.covers(all_reduce)) append("overlap\n");
  }
  all_reduces.clear();
}

}  // namespace doubles
