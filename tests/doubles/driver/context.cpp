#include "context.h"

#include <cuda.h>

#include <atomic>
#include <cstdio>

#include "fault.h"
#include "options.h"

using namespace doubles;

struct CUctx_st {
  std::atomic<int> references{0};
};

namespace {

std::atomic<bool> is_initialised{false};
thread_local CUcontext bound = nullptr;

// Indexed by device.
CUcontext contexts() {
  static CUcontext all = new CUctx_st[options().devices];
  return all;
}

void require_init(const char *call) {
  if (!is_initialised) refuse("%s before cuInit", call);
}

CUcontext context_of(const char *call, CUdevice device) {
  require_init(call);
  if (device < 0 || device >= options().devices) refuse("%s: there is no device %d", call, device);
  return contexts() + device;
}

}  // namespace

int doubles::current_device(const char *call) {
  if (!bound) refuse("%s: no context is bound to this thread", call);
  if (bound->references == 0) refuse("%s: this thread's context has been released", call);
  return static_cast<int>(bound - contexts());
}

void doubles::require_device(const char *call, const char *object, int device) {
  int current = current_device(call);
  if (current != device) {
    refuse("%s: the %s is of device %d, but device %d is current", call, object, device, current);
  }
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) refuse("cuInit: the flags must be 0");
  if (options().devices == 0) return CUDA_ERROR_NO_DEVICE;
  is_initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  require_init(__func__);
  *count = options().devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  require_init(__func__);
  if (ordinal < 0 || ordinal >= options().devices) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  context_of(__func__, device);
  std::snprintf(name, length, "Test double");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  context_of(__func__, device);
  *bytes = options().memory_bytes;
  return CUDA_SUCCESS;
}

// The answers are those of an H100.
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  context_of(__func__, device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    default: refuse("cuDeviceGetAttribute: attribute %d is not implemented", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = context_of(__func__, device);
  ++(*context)->references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  if (--context_of(__func__, device)->references < 0) refuse("%s: the context is not retained", __func__);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  require_init(__func__);
  *context = bound;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  require_init(__func__);
  if (context && context->references == 0) refuse("cuCtxSetCurrent: the context has been released");
  bound = context;
  return CUDA_SUCCESS;
}
