#include "stream.h"

#include <mutex>

#include "context.h"
#include "fault.h"
#include "options.h"
#include "pool.h"

namespace doubles {
namespace {

// Past either limit a stream's work is run unasked, which the checks do not count as a synchronisation.
constexpr size_t MOST_JOBS = 8192;
constexpr size_t MOST_HELD_BYTES = size_t{64} << 20;

struct Ordering {
  // Guards these and every stream's clock. It is never held while waiting for work.
  std::mutex mutex;
  std::vector<Stream *> streams;
  Clock host_clock;
  Allocations allocations;
};

Ordering &ordering = *new Ordering;

}  // namespace

Stream &Stream::create(int device) {
  std::lock_guard lock(ordering.mutex);
  ordering.streams.push_back(new Stream(device, ordering.streams.size()));
  return *ordering.streams.back();
}

Stream &Stream::from(const char *call, CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    refuse("%s: a default stream is used", call);
  }
  Stream &stream = *reinterpret_cast<Stream *>(handle);
  if (stream.is_destroyed_) refuse("%s: the stream has been destroyed", call);
  return stream;
}

Stream &Stream::current(const char *call, CUstream handle) {
  Stream &stream = from(call, handle);
  require_device(call, "stream", stream.device);
  return stream;
}

std::vector<Stream *> Stream::all_of(int device) {
  std::lock_guard lock(ordering.mutex);
  std::vector<Stream *> found;
  for (Stream *stream : ordering.streams) {
    if (stream->device == device) found.push_back(stream);
  }
  return found;
}

// The caller holds the lock, and pushes exactly one job, so that the clock's ticks are the executor's.
Actor Stream::next_actor(const char *name) {
  Position position{index_, clock_.of(index_) + 1};
  clock_.join(ordering.host_clock);
  clock_.advance_to(position);
  return {name, device, position, clock_, ordering.host_clock};
}

void Stream::limit_backlog() {
  if (held_bytes_ > MOST_HELD_BYTES || executor_.backlog() > MOST_JOBS) executor_.drain();
}

Marker Stream::queue(Work work) {
  limit_backlog();
  std::lock_guard lock(ordering.mutex);
  Actor actor = next_actor(work.name);
  for (const Access &access : work.accesses) ordering.allocations.touch(actor, access);
  executor_.push(std::move(work.run));
  return {this, actor.position, clock_};
}

void Stream::queue_allocation(char *block, size_t bytes) {
  limit_backlog();
  std::lock_guard lock(ordering.mutex);
  ordering.allocations.add(next_actor("cuMemAllocAsync"), reinterpret_cast<uintptr_t>(block), bytes);
  executor_.push(nullptr);
}

size_t Stream::queue_free(uintptr_t address) {
  std::lock_guard lock(ordering.mutex);
  size_t bytes = ordering.allocations.free(next_actor("cuMemFreeAsync"), address);
  held_bytes_ += bytes;
  executor_.push([this, address, bytes] {
    return_block(reinterpret_cast<char *>(address), bytes);
    held_bytes_ -= bytes;
  });
  return bytes;
}

void Stream::queue_wait(const Marker &marker) {
  std::lock_guard lock(ordering.mutex);
  next_actor("cuStreamWaitEvent");
  clock_.join(marker.clock);
  executor_.push([other = marker.stream, tick = marker.position.tick] { other->executor_.finish(tick); });
}

void Stream::start(const Marker &marker) { executor_.start(marker.position.tick); }

void Stream::synchronise() {
  std::unique_lock lock(ordering.mutex);
  Marker last{this, {index_, clock_.of(index_)}, clock_};
  lock.unlock();
  wait_on_host(last);
}

void Stream::destroy() {
  is_destroyed_ = true;
  executor_.close();
}

void wait_on_host(const Marker &marker) {
  marker.stream->executor_.finish(marker.position.tick);
  std::lock_guard lock(ordering.mutex);
  ordering.host_clock.join(marker.clock);
}

bool host_has_waited_for(const Marker &marker) {
  std::lock_guard lock(ordering.mutex);
  return ordering.host_clock.covers(marker.position);
}

uintptr_t allocation_base(const char *call, uintptr_t address) {
  std::lock_guard lock(ordering.mutex);
  return ordering.allocations.base_of(call, address);
}

}  // namespace doubles

using namespace doubles;

CUresult cuStreamCreate(CUstream *handle, unsigned) {
  *handle = reinterpret_cast<CUstream>(&Stream::create(current_device(__func__)));
  return CUDA_SUCCESS;
}

// A priority changes only timing.
CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int) {
  return cuStreamCreate(handle, flags);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  current_device(__func__);
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  Stream::current(__func__, handle).destroy();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  Stream &stream = Stream::current(__func__, handle);
  bool only_uploads = stream.has_uploaded && !stream.has_computed;
  if (options().plant == Plant::NoUploadSync && only_uploads) return CUDA_SUCCESS;
  stream.synchronise();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  for (Stream *stream : Stream::all_of(current_device(__func__))) stream->synchronise();
  return CUDA_SUCCESS;
}
