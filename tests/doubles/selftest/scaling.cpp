#include "scaling.h"

#include <nvrtc.h>

namespace {

constexpr char SOURCE[] = R"(
KERNEL(scale, const float *source, float *target, float factor, unsigned count) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) target[index] = factor * source[index];
}

struct alignas(8) Pair {
  float values[2];
};

KERNEL(copy_pair, const Pair *source, Pair *target, float, unsigned) {
  if (threadIdx.x == 0) *target = *source;
}

KERNEL(swap_neighbours, const float *source, float *target, float, unsigned count) {
  float own = threadIdx.x < count ? source[threadIdx.x] : 0;
  float neighbour = __shfl_xor_sync(~0u, own, NEIGHBOUR_MASK);
  if (threadIdx.x < count) target[threadIdx.x] = neighbour;
}

KERNEL(wait_alone, const float *, float *, float, unsigned) {
  if (threadIdx.x == 0) __syncthreads();
})";

std::vector<char> compile() {
  const char *flags[] = {"--gpu-architecture=compute_90", "-DNEIGHBOUR_MASK=1"};
  nvrtcProgram program;
  nvrtcCreateProgram(&program, SOURCE, nullptr, 0, nullptr, nullptr);
  CHECK(nvrtcCompileProgram(program, 2, flags) == NVRTC_SUCCESS);
  size_t size;
  nvrtcGetPTXSize(program, &size);
  std::vector<char> ptx(size);
  nvrtcGetPTX(program, ptx.data());
  nvrtcDestroyProgram(&program);
  return ptx;
}

}  // namespace

CUfunction load_kernel(const char *name) {
  CUmodule module;
  cuModuleLoadData(&module, compile().data());
  CUfunction function;
  cuModuleGetFunction(&function, module, name);
  return function;
}

void Scaling::launch(CUstream stream) {
  void *parameters[] = {&source, &target, &factor, &count};
  cuLaunchKernel(load_kernel(kernel), blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr);
}

void refuses_scaling(const char *fault, const std::function<void(Scaling &, Gpu &)> &mistake) {
  refuses(fault, [&] {
    Scaling scaling;
    mistake(scaling, scaling.gpu);
  });
}
