// The order of work on several streams, and the faults that can be planted in it.
#include <cstdlib>

#include "scaling.h"

namespace {

void use_three_streams() {
  Scaling scaling;
  Gpu &gpu = scaling.gpu;
  scaling.launch(gpu.compute);
  order(gpu.compute, gpu.communicate);
  scaling.factor = 3;
  scaling.launch(gpu.communicate);
  order(gpu.communicate, gpu.compute);
  CUdeviceptr copy = gpu.allocate(8);
  cuMemcpyDtoDAsync(copy, scaling.source, 8, gpu.compute);
  cuMemFreeAsync(scaling.source, gpu.compute);
  CHECK(gpu.get(copy, 2) == Floats({6, 12}));
}

void queue_without_waiting() {
  Gpu gpu;
  CUdeviceptr first = gpu.allocate(4);
  cuMemsetD8Async(first, 0, 4, gpu.compute);
  for (int round = 0; round < 100; ++round) cuMemFreeAsync(gpu.allocate(1 << 20), gpu.compute);
  CHECK(*reinterpret_cast<float *>(first) == 0);
}

void time_events(bool waits) {
  Gpu gpu;
  CUevent start;
  CUevent end;
  cuEventCreate(&start, CU_EVENT_DEFAULT);
  cuEventCreate(&end, CU_EVENT_DEFAULT);
  cuEventRecord(start, gpu.compute);
  cuMemsetD8Async(gpu.allocate(1 << 20), 0, 1 << 20, gpu.compute);
  cuEventRecord(end, gpu.compute);
  if (waits) cuEventSynchronize(end);
  float milliseconds = 0;
  cuEventElapsedTime(&milliseconds, start, end);
  CHECK(milliseconds > 0);
}

void test_races() {
  refuses_scaling("races with scale", [](Scaling &scaling, Gpu &gpu) {
    scaling.launch(gpu.communicate);
    gpu.get(scaling.source, 2);
  });
  refuses_scaling("missing synchronisation: cuMemFreeAsync", [](Scaling &scaling, Gpu &gpu) {
    scaling.target = gpu.allocate(8);
    scaling.launch(gpu.compute);
    cuMemFreeAsync(scaling.source, gpu.upload);
  });
  refuses_scaling("races with cuMemAllocAsync",
                  [](Scaling &, Gpu &gpu) { cuMemsetD8Async(gpu.allocate(4), 0, 4, gpu.upload); });
  // The event is recorded before the work that it was meant to follow.
  refuses_scaling("missing synchronisation: scale", [](Scaling &scaling, Gpu &gpu) {
    order(gpu.compute, gpu.communicate);
    scaling.launch(gpu.compute);
    scaling.launch(gpu.communicate);
  });
  refuses("nothing has waited for", [] { time_events(false); });
}

void refuses_planted(const char *plant, const char *fault) {
  refuses(fault, [plant] {
    setenv("CUDA_DOUBLE_PLANT", plant, 1);
    use_three_streams();
  });
}

}  // namespace

void test_streams() {
  accepts("a correct program on three streams", use_three_streams);
  accepts("a long backlog is run unasked", queue_without_waiting);
  accepts("events time work", [] { time_events(true); });
  test_races();
  refuses_scaling("a default stream", [](Scaling &scaling, Gpu &) { scaling.launch(nullptr); });
  refuses_scaling("destroyed", [](Scaling &scaling, Gpu &gpu) {
    cuStreamDestroy(gpu.compute);
    scaling.launch(gpu.compute);
  });
  refuses_planted("no-upload-sync", "races with cuMemcpyHtoDAsync");
  refuses_planted("no-wait-event", "races with scale");
  refuses_planted("early-free", "use after free");
}
