// What NVRTC's double hands to the driver's in place of PTX: this prefix, then the path of a shared object.
#pragma once

#include <string_view>

namespace doubles {

constexpr std::string_view PTX_PREFIX = "// CUDA double: ";

}  // namespace doubles
