// What CUDA gives a kernel, for a C compiler on the host.

#include <math.h>
#include <stddef.h>
#include <string.h>

#define FUNCTION static inline
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
// Threads run last to first, which a kernel must not notice. Arguments of the wrong size are refused.
#define ENTRY(name)                                                                                  \
  int name(const name##_arguments *in, size_t size) {                                                \
    if (size != offsetof(name##_arguments, columns) + 4) return 0;                                   \
    for (u32 at = in->rows * in->columns; at--;) name##_thread(*in, at, at / in->columns, at % in->columns); \
    return 1;                                                                                        \
  }

FUNCTION float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
FUNCTION unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
FUNCTION float rsqrtf_(float x) { return 1.0f / sqrtf(x); }
#define rsqrtf rsqrtf_
FUNCTION void atomicAdd(float *sum, float term) { *sum += term; }
