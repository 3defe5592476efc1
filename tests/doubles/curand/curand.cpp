// cuRAND's entry points. candle makes a generator for each device, and nothing draws numbers from it.
#include <curand.h>

#include "driver/context.h"
#include "driver/stream.h"

using namespace doubles;

struct curandGenerator_st {};

curandStatus_t curandCreateGenerator(curandGenerator_t *generator, curandRngType_t) {
  current_device(__func__);
  *generator = new curandGenerator_st;
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t, cudaStream_t stream) {
  Stream::from(__func__, stream);
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t, unsigned long long) {
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
  delete generator;
  return CURAND_STATUS_SUCCESS;
}
