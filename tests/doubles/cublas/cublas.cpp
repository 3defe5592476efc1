// cuBLAS's entry points.
#include <cublas_v2.h>

#include "driver/context.h"
#include "driver/fault.h"
#include "driver/stream.h"
#include "driver/trace.h"
#include "gemm.h"
#include "layout.h"

using namespace doubles;

struct cublasContext {
  int device;
  CUstream stream = nullptr;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

namespace {

// One matrix argument, as the caller gives it.
struct Operand {
  const void *address;
  cudaDataType type;
  cublasOperation_t operation;
  int leading;
  long long stride;
};

Element element_of(const char *call, cudaDataType type) {
  if (type == CUDA_R_32F) return Element::F32;
  if (type == CUDA_R_16BF) return Element::Bf16;
  refuse("%s: data type %d is not implemented", call, type);
}

// `rows` and `columns` are those after the operation.
Matrices stored(const char *call, const Operand &operand, int rows, int columns) {
  if (operand.operation != CUBLAS_OP_N && operand.operation != CUBLAS_OP_T) {
    refuse("%s: operation %d is not implemented", call, operand.operation);
  }
  Matrices matrices;
  matrices.address = reinterpret_cast<uintptr_t>(operand.address);
  matrices.element = element_of(call, operand.type);
  matrices.is_transposed = operand.operation == CUBLAS_OP_T;
  matrices.rows = matrices.is_transposed ? columns : rows;
  matrices.columns = matrices.is_transposed ? rows : columns;
  matrices.leading = operand.leading;
  matrices.stride = operand.stride;
  return matrices;
}

void check_types(const char *call, const Gemm &gemm, cublasMath_t math_mode) {
  if (gemm.a.element != gemm.b.element) refuse("%s: A and B differ in type", call);
  if (gemm.a.element == Element::F32 && gemm.c.element != Element::F32) {
    refuse("%s: f32 factors need a C of type f32", call);
  }
  bool reduces_in_f32 = (math_mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != 0;
  if (gemm.a.element == Element::Bf16 && !reduces_in_f32) {
    refuse("%s: a bf16 product without CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION", call);
  }
}

void check_method(const char *call, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (compute != CUBLAS_COMPUTE_32F) refuse("%s: compute type %d is not implemented", call, compute);
  if (algorithm != CUBLAS_GEMM_DEFAULT && algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP) {
    refuse("%s: algorithm %d is not implemented", call, algorithm);
  }
}

float factor(const char *call, const void *value) {
  if (!value) refuse("%s: alpha or beta is null", call);
  return *static_cast<const float *>(value);
}

void queue_product(const char *call, cublasHandle_t handle, const Gemm &gemm) {
  require_device(call, "handle", handle->device);
  Stream &stream = Stream::current(call, handle->stream);
  check_types(call, gemm, handle->math_mode);
  check_layout(call, gemm);
  std::vector<Access> accesses = {
      {gemm.a.address, extent(gemm.a, gemm.batches), Mode::Read},
      {gemm.b.address, extent(gemm.b, gemm.batches), Mode::Read},
      {gemm.c.address, extent(gemm.c, gemm.batches), Mode::Write},
  };
  stream.has_computed = true;
  trace_product(stream.queue({call, std::move(accesses), [gemm] { multiply(gemm); }}));
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  *handle = new cublasContext{current_device(__func__)};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType property, int *value) {
  switch (property) {
    case MAJOR_VERSION: *value = CUBLAS_VER_MAJOR; break;
    case MINOR_VERSION: *value = CUBLAS_VER_MINOR; break;
    case PATCH_LEVEL: *value = CUBLAS_VER_PATCH; break;
    default: refuse("%s: there is no property %d", __func__, property);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
    int m, int n, int k, const void *alpha,
    const void *a, cudaDataType a_type, int a_leading, long long a_stride,
    const void *b, cudaDataType b_type, int b_leading, long long b_stride, const void *beta,
    void *c, cudaDataType c_type, int c_leading, long long c_stride,
    int batches, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const char *call = "cublasGemm";
  check_method(call, compute, algorithm);
  Gemm gemm;
  gemm.a = stored(call, {a, a_type, a_operation, a_leading, a_stride}, m, k);
  gemm.b = stored(call, {b, b_type, b_operation, b_leading, b_stride}, k, n);
  gemm.c = stored(call, {c, c_type, CUBLAS_OP_N, c_leading, c_stride}, m, n);
  gemm.batches = batches;
  gemm.alpha = factor(call, alpha);
  gemm.beta = factor(call, beta);
  queue_product(call, handle, gemm);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
    int m, int n, int k, const void *alpha,
    const void *a, cudaDataType a_type, int a_leading,
    const void *b, cudaDataType b_type, int b_leading, const void *beta,
    void *c, cudaDataType c_type, int c_leading,
    cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_leading, 0,
                                    b, b_type, b_leading, 0, beta, c, c_type, c_leading, 0, 1, compute,
                                    algorithm);
}
