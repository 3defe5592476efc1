// What every kernel shares. The kernels are in the part of CUDA that is also C, and no thread talks to
// another, so the tests can compile the same text for the host and run the threads one by one.
//
// The compiler is given BF16 (0 or 1), which is the type of activations, and LANES (1 or 8), which is how
// many neighbouring values a thread takes at once. Arithmetic is always in f32.

typedef unsigned int u32;

#ifdef __CUDACC__
#define FUNCTION static __device__ __forceinline__
#define ALIGNED(bytes) __align__(bytes)
#define ENTRY(name)                                                                                  \
  extern "C" __global__ void name(const name##_arguments in) {                                       \
    u32 at = blockIdx.x * blockDim.x + threadIdx.x;                                                  \
    if (at < in.rows * in.columns) name##_thread(in, at, at / in.columns, at % in.columns);          \
  }
#endif

// Declares a kernel with its arguments: pointers, then 4-byte scalars. One thread runs for each `row`
// and `column` of a grid, whose columns count packs. `at` is its place in row-major order.
#define KERNEL(name, ...)                                                                            \
  typedef struct { __VA_ARGS__ u32 rows, columns; } name##_arguments;                                \
  FUNCTION void name##_thread(const name##_arguments in, u32 at, u32 row, u32 column);               \
  ENTRY(name)                                                                                        \
  FUNCTION void name##_thread(const name##_arguments in, u32 at, u32 row, u32 column)

#define EACH(i) for (u32 i = 0; i < LANES; i++)
#define EPSILON 1e-5f

#if BF16
typedef unsigned short Real;
FUNCTION float to_float(Real value) { return __uint_as_float((u32)value << 16); }
// To the nearest, ties to even. A NaN stays one.
FUNCTION Real to_real(float value) {
  u32 bits = __float_as_uint(value);
  return (Real)(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#else
typedef float Real;
FUNCTION float to_float(Real value) { return value; }
FUNCTION Real to_real(float value) { return value; }
#endif

#if LANES == 8
#define PACKED ALIGNED(16)
#else
#define PACKED
#endif
typedef struct PACKED { Real lane[LANES]; } Reals;
typedef struct PACKED { float lane[LANES]; } Floats;

FUNCTION Floats widen(const Reals reals) {
  Floats floats;
  EACH(i) floats.lane[i] = to_float(reals.lane[i]);
  return floats;
}

FUNCTION Reals narrow(const Floats floats) {
  Reals reals;
  EACH(i) reals.lane[i] = to_real(floats.lane[i]);
  return reals;
}

FUNCTION Floats zeros(void) {
  Floats floats;
  EACH(i) floats.lane[i] = 0.0f;
  return floats;
}

FUNCTION Floats plus(Floats a, const Floats b) {
  EACH(i) a.lane[i] += b.lane[i];
  return a;
}

FUNCTION Floats times(Floats a, float factor) {
  EACH(i) a.lane[i] *= factor;
  return a;
}

FUNCTION float logistic(float x) { return 1.0f / (1.0f + expf(-x)); }

// Not fmaxf, which would hide a NaN.
FUNCTION float relu(float x) { return x < 0.0f ? 0.0f : x; }

// The gradient before a ReLU, from that of its output `y`.
FUNCTION Floats before_relu(Floats gradient, const Floats y) {
  EACH(i) gradient.lane[i] = y.lane[i] > 0.0f ? gradient.lane[i] : 0.0f;
  return gradient;
}
