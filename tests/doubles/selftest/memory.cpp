// Allocations, their lifetimes, and the devices that they belong to.
#include <cmath>
#include <cstdlib>
#include <thread>

#include "scaling.h"

namespace {

void defer_and_poison() {
  Gpu gpu;
  CUdeviceptr address = gpu.allocate(4);
  const float *on_host = reinterpret_cast<float *>(address);
  CHECK(address % 256 == 0);
  float value = 1;
  cuMemcpyHtoDAsync(address, &value, 4, gpu.compute);
  value = 2;
  CHECK(std::isnan(*on_host));
  cuStreamSynchronize(gpu.compute);
  CHECK(*on_host == 1);
  cuMemFreeAsync(address, gpu.compute);
  cuCtxSynchronize();
  CHECK(std::isnan(*on_host));
}

void run_out_of_memory() {
  setenv("CUDA_DOUBLE_MEMORY_MIB", "1", 1);
  Gpu gpu;
  CUdeviceptr all = gpu.allocate(1 << 20);
  CUdeviceptr more;
  CHECK(cuMemAllocAsync(&more, 1, gpu.compute) == CUDA_ERROR_OUT_OF_MEMORY);
  cuMemFreeAsync(all, gpu.compute);
  CHECK(cuMemAllocAsync(&more, 1 << 20, gpu.compute) == CUDA_SUCCESS);
}

void count_devices() {
  setenv("CUDA_DOUBLE_DEVICES", "2", 1);
  cuInit(0);
  int count;
  cuDeviceGetCount(&count);
  CHECK(count == 2);
  CUdevice device;
  CHECK(cuDeviceGet(&device, 2) == CUDA_ERROR_INVALID_DEVICE);
}

void test_lifetimes() {
  refuses_scaling("use after free: scale", [](Scaling &scaling, Gpu &gpu) {
    cuMemFreeAsync(scaling.source, gpu.compute);
    cuStreamSynchronize(gpu.compute);
    gpu.allocate(8);
    scaling.launch(gpu.compute);
  });
  refuses_scaling("double free", [](Scaling &scaling, Gpu &gpu) {
    cuMemFreeAsync(scaling.source, gpu.compute);
    cuMemFreeAsync(scaling.source, gpu.compute);
  });
  refuses_scaling("invalid free",
                  [](Scaling &scaling, Gpu &gpu) { cuMemFreeAsync(scaling.source + 4, gpu.compute); });
}

void test_bounds() {
  refuses_scaling("out of bounds", [](Scaling &scaling, Gpu &gpu) { gpu.get(scaling.source + 4, 2); });
  refuses_scaling("invalid pointer", [](Scaling &scaling, Gpu &gpu) { gpu.get(scaling.source + 8, 1); });
  refuses_scaling("wrote past the end", [](Scaling &scaling, Gpu &gpu) {
    scaling.target = gpu.allocate(4);
    scaling.launch(gpu.compute);
    cuMemFreeAsync(scaling.target, gpu.compute);
    cuStreamSynchronize(gpu.compute);
  });
  refuses_scaling("ranges overlap", [](Scaling &scaling, Gpu &gpu) {
    cuMemcpyDtoDAsync(scaling.source, scaling.source + 2, 4, gpu.compute);
  });
}

void test_contexts() {
  refuses_scaling("cuMemFreeAsync: no context", [](Scaling &scaling, Gpu &gpu) {
    std::thread([&] { cuMemFreeAsync(scaling.source, gpu.compute); }).join();
  });
  refuses_scaling("wrong device", [](Scaling &scaling, Gpu &) { Gpu(1).get(scaling.source, 2); });
  refuses_scaling("device 1 is current", [](Scaling &, Gpu &gpu) {
    Gpu other(1);
    gpu.allocate(4);
  });
}

}  // namespace

void test_memory() {
  accepts("work is deferred, and unused memory is poisoned", defer_and_poison);
  accepts("memory runs out", run_out_of_memory);
  accepts("there are as many devices as were asked for", count_devices);
  test_lifetimes();
  test_bounds();
  test_contexts();
}
