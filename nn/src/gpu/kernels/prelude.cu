// What every kernel shares. The tests compile the same text for the host, behind ../emulator.h.
//
// The compiler is given BF16 (0 or 1), which is the type of activations, and LANES (1 or 8), which is how many
// neighbouring values make a pack. A thread loads and stores whole packs, and computes in f32. An optional
// operand is a null pointer when it is absent.

typedef unsigned int u32;

#ifdef __CUDACC__
#define FUNCTION static __device__ __forceinline__
#define METHOD __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_4 _Pragma("unroll 4")
#define SHARED(Type, name) __shared__ Type name
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#endif

// No two operands of a launch overlap, unless both are only read.
#define IN(Type) const Type *__restrict__
#define OUT(Type) Type *__restrict__
// What one thread writes and another reads after a barrier.
#define EXCHANGED(Type) Type *

constexpr u32 WARP = 32;
// Threads in a block, for every kernel but attention's.
constexpr u32 BLOCK = 256;
// Added to a variance.
constexpr float EPSILON = 1e-5f;

#define EACH(lane) UNROLL for (u32 lane = 0; lane < LANES; lane++)

// Begins a kernel that has a thread for each pack of `rows` rows of `width` values. `index` is row-major.
#define FOR_EACH_PACK(rows, width)                        \
  const u32 columns = (width) / LANES;                    \
  const u32 index = blockIdx.x * BLOCK + threadIdx.x;     \
  if (index >= (rows) * columns) return;                  \
  [[maybe_unused]] const u32 row = index / columns;       \
  [[maybe_unused]] const u32 column = index % columns

// A pack of f32.
struct alignas(LANES == 8 ? 16 : 4) Floats {
  float lanes[LANES];

  METHOD float &operator[](u32 lane) { return lanes[lane]; }
  METHOD float operator[](u32 lane) const { return lanes[lane]; }
};

FUNCTION Floats splat(float value) {
  Floats pack;
  EACH(lane) pack[lane] = value;
  return pack;
}

#define LANEWISE(op)                                                        \
  FUNCTION Floats operator op(Floats a, const Floats b) {                   \
    EACH(lane) a[lane] = a[lane] op b[lane];                                \
    return a;                                                               \
  }                                                                         \
  FUNCTION Floats operator op(Floats a, float b) { return a op splat(b); }  \
  FUNCTION Floats operator op(float a, Floats b) { return splat(a) op b; }
LANEWISE(+)
LANEWISE(-)
LANEWISE(*)

FUNCTION void operator+=(Floats &sum, const Floats term) { sum = sum + term; }

FUNCTION float sum_of_lanes(const Floats pack) {
  float sum = 0.0f;
  EACH(lane) sum += pack[lane];
  return sum;
}

// Two values as bf16, rounded to the nearest with ties to even. A NaN stays one.
FUNCTION u32 to_bf16_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  auto rounded = [](float value) {
    u32 bits = __float_as_uint(value);
    return value != value ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return rounded(high) << 16 | rounded(low);
#endif
}

// `Reals` is a pack of activations.
#if !BF16
struct Reals {
  Floats floats;
};
FUNCTION Floats widen(const Reals reals) { return reals.floats; }
FUNCTION Reals narrow(const Floats floats) { return {floats}; }
#elif LANES == 1
struct Reals {
  unsigned short bits;
};
FUNCTION Floats widen(const Reals reals) { return {{__uint_as_float((u32)reals.bits << 16)}}; }
FUNCTION Reals narrow(const Floats floats) { return {(unsigned short)to_bf16_pair(floats[0], 0.0f)}; }
#else
struct alignas(16) Reals {
  u32 pairs[4];
};
FUNCTION Floats widen(const Reals reals) {
  Floats floats;
  UNROLL for (u32 pair = 0; pair < 4; pair++) {
    floats[2 * pair] = __uint_as_float(reals.pairs[pair] << 16);
    floats[2 * pair + 1] = __uint_as_float(reals.pairs[pair] & 0xffff0000u);
  }
  return floats;
}
FUNCTION Reals narrow(const Floats floats) {
  Reals reals;
  UNROLL for (u32 pair = 0; pair < 4; pair++) reals.pairs[pair] = to_bf16_pair(floats[2 * pair], floats[2 * pair + 1]);
  return reals;
}
#endif

FUNCTION Floats load(const Floats *packs, u32 index) { return packs[index]; }
FUNCTION Floats load(const Reals *packs, u32 index) { return widen(packs[index]); }
FUNCTION void store(Floats *packs, u32 index, const Floats pack) { packs[index] = pack; }
FUNCTION void store(Reals *packs, u32 index, const Floats pack) { packs[index] = narrow(pack); }

template <class Pack>
FUNCTION Floats load_or_zeros(const Pack *optional, u32 index) {
  return optional ? load(optional, index) : splat(0.0f);
}

// The sum over a team of neighbouring threads, whose size is a power of two. The whole warp must call it.
FUNCTION float team_sum(float value, u32 team) {
  for (u32 distance = team / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

FUNCTION float warp_max(float value) {
  for (u32 distance = WARP / 2; distance > 0; distance /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

FUNCTION Floats sigmoid(Floats x) {
  EACH(lane) x[lane] = 1.0f / (1.0f + expf(-x[lane]));
  return x;
}

FUNCTION Floats hyperbolic_tangent(Floats x) {
  EACH(lane) x[lane] = tanhf(x[lane]);
  return x;
}

// Not fmaxf, which would hide a NaN.
FUNCTION Floats relu(Floats x) {
  EACH(lane) x[lane] = x[lane] < 0.0f ? 0.0f : x[lane];
  return x;
}

// The gradient of a ReLU's input, given its input or its output.
FUNCTION Floats relu_backward(Floats gradient, const Floats x) {
  EACH(lane) gradient[lane] = x[lane] > 0.0f ? gradient[lane] : 0.0f;
  return gradient;
}
