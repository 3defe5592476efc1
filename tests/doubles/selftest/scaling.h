// A kernel that goes through NVRTC and the emulator, for the cases that need some work on a stream.
#pragma once

#include "gpu.h"

// One of the kernels in scaling.cpp.
CUfunction load_kernel(const char *name);

// Two values on the device, and the launch that would double them in place.
struct Scaling {
  Gpu gpu;
  const char *kernel = "scale";
  CUdeviceptr source = gpu.put(Floats{1, 2});
  CUdeviceptr target = source;
  float factor = 2;
  unsigned count = 2;
  unsigned blocks = 1;
  unsigned threads = 32;

  void launch(CUstream stream);
};

// The doubles must abort the mistake with a line that holds `fault`.
void refuses_scaling(const char *fault, const std::function<void(Scaling &, Gpu &)> &mistake);
