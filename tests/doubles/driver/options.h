// The environment variables that steer the doubles. Each is read once.
#pragma once

#include <cstddef>
#include <string>

namespace doubles {

// A fault that is injected between the program and the checks.
enum class Plant {
  None,
  // "nvrtc-fails": every compilation fails.
  NvrtcFails,
  // "no-upload-sync": cuStreamSynchronize is dropped on a stream that has uploaded and never computed.
  NoUploadSync,
  // "no-wait-event": cuStreamWaitEvent is dropped.
  NoWaitEvent,
  // "early-free": a kernel's first input is freed just before its launch.
  EarlyFree,
};

struct Options {
  // CUDA_DOUBLE_DEVICES: how many GPUs there are. The default is 4.
  int devices;
  // CUDA_DOUBLE_MEMORY_MIB: what one process may allocate on one device. The default is 8192.
  size_t memory_bytes;
  // CUDA_DOUBLE_CHECK_ALIGNMENT: 0 lets kernels use misaligned addresses, and makes them about twice as fast.
  bool checks_alignment;
  // CUDA_DOUBLE_PLANT: one of the names above.
  Plant plant;
  // CUDA_DOUBLE_TRACE: the file that trace.h describes, or empty.
  std::string trace;
};

const Options &options();

}  // namespace doubles
