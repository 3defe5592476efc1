#include "options.h"

#include <cstdlib>

#include "fault.h"

namespace doubles {
namespace {

std::string text(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

size_t number(const char *variable, size_t otherwise) {
  std::string value = text(variable);
  if (value.empty()) return otherwise;
  if (value.size() > 9 || value.find_first_not_of("0123456789") != std::string::npos) {
    refuse("%s=%s is not a count", variable, value.c_str());
  }
  return std::stoul(value);
}

Plant plant() {
  std::string name = text("CUDA_DOUBLE_PLANT");
  if (name.empty()) return Plant::None;
  if (name == "nvrtc-fails") return Plant::NvrtcFails;
  if (name == "no-upload-sync") return Plant::NoUploadSync;
  if (name == "no-wait-event") return Plant::NoWaitEvent;
  if (name == "early-free") return Plant::EarlyFree;
  refuse("CUDA_DOUBLE_PLANT=%s is not a known fault", name.c_str());
}

Options read_options() {
  Options read;
  read.devices = static_cast<int>(number("CUDA_DOUBLE_DEVICES", 4));
  read.memory_bytes = number("CUDA_DOUBLE_MEMORY_MIB", 8192) << 20;
  read.checks_alignment = number("CUDA_DOUBLE_CHECK_ALIGNMENT", 1) != 0;
  read.plant = plant();
  read.trace = text("CUDA_DOUBLE_TRACE");
  return read;
}

}  // namespace

const Options &options() {
  // The doubles' globals are never destroyed, since other threads go on calling while the process exits.
  static const Options &once = *new Options(read_options());
  return once;
}

}  // namespace doubles
