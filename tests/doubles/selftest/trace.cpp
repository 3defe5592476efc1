// What the trace says of all-reduces.
#include <cublas_v2.h>
#include <nccl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

#include "gpu.h"

namespace {

void square_three(const Gpu &gpu) {
  void *factor = reinterpret_cast<void *>(gpu.put(Floats{3}));
  CUdeviceptr square = gpu.allocate(4);
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSetStream(handle, gpu.compute);
  float alpha = 1;
  float beta = 0;
  cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &alpha,
               factor, CUDA_R_32F, 1,
               factor, CUDA_R_32F, 1, &beta,
               reinterpret_cast<void *>(square), CUDA_R_32F, 1,
               CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  CHECK(gpu.get(square, 1) == Floats{9});
}

// The trace of an all-reduce and then a product, which may first wait for it.
std::string trace_a_step(bool waits) {
  std::string path = "/proc/self/fd/" + std::to_string(memfd_create("trace", 0));
  setenv("CUDA_DOUBLE_TRACE", path.c_str(), 1);
  Gpu gpu;
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  ncclComm_t comm;
  ncclCommInitRank(&comm, 1, id, 0);
  void *bucket = reinterpret_cast<void *>(gpu.put(Floats{1}));
  ncclAllReduce(bucket, bucket, 1, ncclFloat32, ncclSum, comm, gpu.communicate);
  if (waits) order(gpu.communicate, gpu.compute);
  square_three(gpu);
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

void test_trace() {
  accepts("a product overlaps a sum", [] { CHECK(trace_a_step(false) == "join\nall-reduce\noverlap\n"); });
  accepts("one that waits does not", [] { CHECK(trace_a_step(true) == "join\nall-reduce\n"); });
}
