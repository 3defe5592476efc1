// Compiles kernels for the host, once for each distinct text.
#pragma once

#include <string>
#include <vector>

namespace doubles {

struct Compiled {
  // The path of the shared object, or empty if the compiler failed.
  std::string object;
  std::string log;
};

// `definitions` are flags such as -DWIDTH=4. Many threads and processes may call this at once.
Compiled compile_for_host(const std::string &source, const std::vector<std::string> &definitions);

}  // namespace doubles
