// A device with the three streams that chessprint uses.
#pragma once

#include <cuda.h>

#include <vector>

#include "harness.h"

using Floats = std::vector<float>;

struct Gpu {
  CUstream compute;
  CUstream upload;
  CUstream communicate;

  explicit Gpu(int device = 0) {
    CUcontext context;
    CHECK(cuInit(0) == CUDA_SUCCESS);
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    for (CUstream *stream : {&compute, &upload, &communicate}) cuStreamCreate(stream, CU_STREAM_NON_BLOCKING);
  }

  CUdeviceptr allocate(size_t bytes) const {
    CUdeviceptr address;
    CHECK(cuMemAllocAsync(&address, bytes, compute) == CUDA_SUCCESS);
    return address;
  }

  // Copies on the upload stream, and waits.
  template <typename Value>
  CUdeviceptr put(const std::vector<Value> &values) const {
    CUdeviceptr address;
    size_t bytes = values.size() * sizeof(Value);
    CHECK(cuMemAllocAsync(&address, bytes, upload) == CUDA_SUCCESS);
    cuMemcpyHtoDAsync(address, values.data(), bytes, upload);
    cuStreamSynchronize(upload);
    return address;
  }

  template <typename Value = float>
  std::vector<Value> get(CUdeviceptr address, size_t count) const {
    std::vector<Value> values(count);
    cuMemcpyDtoHAsync(values.data(), address, count * sizeof(Value), compute);
    return values;
  }
};

// Makes later work on `follower` wait for the work so far on `leader`.
inline void order(CUstream leader, CUstream follower) {
  CUevent event;
  cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  cuEventRecord(event, leader);
  cuStreamWaitEvent(follower, event, 0);
  cuEventDestroy(event);
}
