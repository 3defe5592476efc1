// cuBLAS's products, against sums taken one at a time.
#include <cublas_v2.h>

#include <cmath>
#include <cstring>
#include <random>

#include "gpu.h"

namespace {

// Rounds to bf16's eight bits by arithmetic, where the double works on the bits.
float round_to_bf16(float value) {
  int exponent;
  float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

// A batch of small integers, whose sums are exact in f32, with gaps between columns and between matrices.
struct Operand {
  cudaDataType type;
  cublasOperation_t operation;
  int leading;
  long long stride;
  Floats values;
  CUdeviceptr address = 0;

  Operand(cudaDataType type, cublasOperation_t operation, int rows, int columns, int batches)
      : type(type), operation(operation) {
    static std::minstd_rand random;
    if (operation == CUBLAS_OP_T) std::swap(rows, columns);
    leading = rows + 3;
    stride = leading * columns + 5;
    values.resize(stride * batches);
    for (float &value : values) value = static_cast<int>(random() % 31) - 15;
  }

  float &at(int batch, int row, int column) {
    if (operation == CUBLAS_OP_T) std::swap(row, column);
    return values[batch * stride + column * leading + row];
  }

  void upload(const Gpu &gpu) {
    std::vector<uint16_t> halves(2 * values.size());
    std::memcpy(halves.data(), values.data(), sizeof(float) * values.size());
    if (type == CUDA_R_16BF) {
      for (size_t index = 0; index < values.size(); ++index) halves[index] = halves[2 * index + 1];
      halves.resize(values.size());
    }
    address = gpu.put(halves);
  }

  Floats download(const Gpu &gpu) const {
    if (type == CUDA_R_32F) return gpu.get(address, values.size());
    Floats wide;
    for (uint32_t half : gpu.get<uint16_t>(address, values.size())) {
      uint32_t bits = half << 16;
      std::memcpy(&wide.emplace_back(), &bits, sizeof bits);
    }
    return wide;
  }

  void *pointer() const { return reinterpret_cast<void *>(address); }
};

struct Shape {
  int m;
  int n;
  int k;
  int batches;
};

struct Kind {
  cudaDataType factors = CUDA_R_16BF;
  cudaDataType result = CUDA_R_32F;
  cublasOperation_t a_operation = CUBLAS_OP_N;
  cublasOperation_t b_operation = CUBLAS_OP_N;
  float beta = 0;
};

struct Product {
  Gpu gpu;
  Shape shape;
  float beta;
  Operand a;
  Operand b;
  Operand c;
  cublasMath_t math_mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;

  Product(Shape shape, Kind kind)
      : shape(shape),
        beta(kind.beta),
        a(kind.factors, kind.a_operation, shape.m, shape.k, shape.batches),
        b(kind.factors, kind.b_operation, shape.k, shape.n, shape.batches),
        c(kind.result, CUBLAS_OP_N, shape.m, shape.n, shape.batches) {
    // It would spread if C were read.
    if (beta == 0) c.at(0, 0, 0) = NAN;
    for (Operand *operand : {&a, &b, &c}) operand->upload(gpu);
  }

  void queue() {
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSetStream(handle, gpu.compute);
    cublasSetMathMode(handle, math_mode);
    float alpha = 1;
    cublasGemmStridedBatchedEx(handle, a.operation, b.operation, shape.m, shape.n, shape.k, &alpha,
                               a.pointer(), a.type, a.leading, a.stride,
                               b.pointer(), b.type, b.leading, b.stride, &beta,
                               c.pointer(), c.type, c.leading, c.stride,
                               shape.batches, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    cublasDestroy(handle);
  }

  float naive(int batch, int row, int column) {
    float sum = beta == 0 ? 0 : c.at(batch, row, column);
    for (int at = 0; at < shape.k; ++at) sum += a.at(batch, row, at) * b.at(batch, at, column);
    return c.type == CUDA_R_32F ? sum : round_to_bf16(sum);
  }

  // The gaps in C must stay as they were.
  void compare() {
    queue();
    for (int batch = 0; batch < shape.batches; ++batch) {
      for (int column = 0; column < shape.n; ++column) {
        for (int row = 0; row < shape.m; ++row) c.at(batch, row, column) = naive(batch, row, column);
      }
    }
    CHECK(c.download(gpu) == c.values);
  }
};

void compare_every_kind(Shape shape) {
  Kind kinds[] = {{CUDA_R_32F, CUDA_R_32F}, {CUDA_R_16BF, CUDA_R_32F}, {CUDA_R_16BF, CUDA_R_16BF}};
  for (Kind kind : kinds) {
    for (int choice = 0; choice < 8; ++choice) {
      kind.a_operation = choice & 1 ? CUBLAS_OP_T : CUBLAS_OP_N;
      kind.b_operation = choice & 2 ? CUBLAS_OP_T : CUBLAS_OP_N;
      kind.beta = choice & 4 ? 1 : 0;
      Product(shape, kind).compare();
    }
  }
}

void interleave_batches() {
  Product product({2, 4, 3, 2}, Kind{});
  product.a.stride = 1;
  product.b.stride = 2;
  product.c.stride = 2;
  product.compare();
}

void refuses_with(const char *fault, const std::function<void(Product &)> &mistake) {
  refuses(fault, [&] {
    Product product({4, 4, 4, 2}, Kind{});
    mistake(product);
    product.queue();
  });
}

}  // namespace

void test_products() {
  accepts("products of one element", [] { compare_every_kind({1, 1, 1, 1}); });
  accepts("batches of ragged tiles", [] { compare_every_kind({19, 13, 7, 3}); });
  accepts("products of several blocks", [] { compare_every_kind({261, 197, 259, 1}); });
  accepts("batches that interleave", interleave_batches);
  refuses_with("leading dimension of A", [](Product &product) { product.a.leading = 3; });
  refuses_with("stride of B is 0", [](Product &product) { product.b.stride = 0; });
  refuses_with("negative size", [](Product &product) { product.shape.k = -1; });
  refuses_with("C is misaligned", [](Product &product) { product.c.address += 2; });
  refuses_with("overlap each other", [](Product &product) { product.c.stride = 3; });
  refuses_with("C overlaps A", [](Product &product) { product.a.address = product.c.address + 4; });
  refuses_with("differ in type", [](Product &product) { product.a.type = CUDA_R_32F; });
  refuses_with("need a C of type f32", [](Product &product) {
    product.a.type = CUDA_R_32F;
    product.b.type = CUDA_R_32F;
    product.c.type = CUDA_R_16BF;
  });
  refuses_with("out of bounds", [](Product &product) { product.shape.batches = 3; });
  refuses_with("REDUCED_PRECISION", [](Product &product) { product.math_mode = CUBLAS_DEFAULT_MATH; });
}
