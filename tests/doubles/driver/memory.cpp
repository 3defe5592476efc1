// Allocating, setting and copying device memory. Host memory is taken to be pageable.
#include <algorithm>
#include <atomic>
#include <vector>

#include "context.h"
#include "fault.h"
#include "options.h"
#include "pool.h"
#include "stream.h"

using namespace doubles;

struct CUmemPoolHandle_st {
  std::atomic<size_t> used_bytes{0};
};

namespace {

CUmemoryPool pool_of(int device) {
  static CUmemoryPool pools = new CUmemPoolHandle_st[options().devices];
  return pools + device;
}

bool reserve(int device, size_t bytes) {
  std::atomic<size_t> &used = pool_of(device)->used_bytes;
  size_t before = used;
  do {
    if (bytes > options().memory_bytes - before) return false;
  } while (!used.compare_exchange_weak(before, before + bytes));
  return true;
}

char *on_host(CUdeviceptr address) { return reinterpret_cast<char *>(address); }

}  // namespace

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  if (device < 0 || device >= options().devices) refuse("%s: there is no device %d", __func__, device);
  *pool = pool_of(device);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  if (!pool || !value) refuse("%s: an argument is null", __func__);
  bool is_known = attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ||
                  attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
  if (!is_known) refuse("%s: attribute %d is not implemented", __func__, attribute);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream handle) {
  Stream &stream = Stream::current(__func__, handle);
  *address = 0;
  if (bytes == 0) return CUDA_SUCCESS;
  if (!reserve(stream.device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  char *block = take_block(bytes);
  stream.queue_allocation(block, bytes);
  *address = reinterpret_cast<CUdeviceptr>(block);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  Stream &stream = Stream::current(__func__, handle);
  if (address != 0) pool_of(stream.device)->used_bytes -= stream.queue_free(address);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream handle) {
  auto set = [=] { std::fill_n(on_host(target), bytes, value); };
  Stream::current(__func__, handle).queue({__func__, {{target, bytes, Mode::Write}}, set});
  return CUDA_SUCCESS;
}

// The source is staged at once, so the caller may reuse it, but the target is written later.
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream handle) {
  Stream &stream = Stream::current(__func__, handle);
  const char *first = static_cast<const char *>(source);
  auto copy = [target, staged = std::vector<char>(first, first + bytes)] {
    std::copy(staged.begin(), staged.end(), on_host(target));
  };
  stream.has_uploaded = true;
  stream.queue({__func__, {{target, bytes, Mode::Write}}, std::move(copy)});
  return CUDA_SUCCESS;
}

// A copy to pageable memory returns only when it is complete.
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream handle) {
  auto copy = [=] { std::copy_n(on_host(source), bytes, static_cast<char *>(target)); };
  Marker marker = Stream::current(__func__, handle).queue({__func__, {{source, bytes, Mode::Read}}, copy});
  wait_on_host(marker);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream handle) {
  Stream &stream = Stream::current(__func__, handle);
  if (target < source + bytes && source < target + bytes) refuse("%s: the two ranges overlap", __func__);
  auto copy = [=] { std::copy_n(on_host(source), bytes, on_host(target)); };
  stream.queue({__func__, {{source, bytes, Mode::Read}, {target, bytes, Mode::Write}}, copy});
  return CUDA_SUCCESS;
}
