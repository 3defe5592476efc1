// Events, which order one stream after another and time work.
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>

#include "context.h"
#include "fault.h"
#include "options.h"
#include "stream.h"

using namespace doubles;

namespace {

using Time = std::chrono::steady_clock::time_point;

struct Recording {
  Marker marker;
  // Set when the stream gets there.
  std::shared_ptr<Time> time;
};

}  // namespace

struct CUevent_st {
  int device;
  bool is_timed;
  std::mutex mutex;
  std::optional<Recording> latest;
};

namespace {

std::optional<Recording> latest_recording(const char *call, CUevent event) {
  require_device(call, "event", event->device);
  std::lock_guard lock(event->mutex);
  return event->latest;
}

Time time_of(CUevent event) {
  const char *call = "cuEventElapsedTime";
  std::optional<Recording> recording = latest_recording(call, event);
  if (!event->is_timed) refuse("%s: the event was created with CU_EVENT_DISABLE_TIMING", call);
  if (!recording) refuse("%s: the event has not been recorded", call);
  if (!host_has_waited_for(recording->marker)) {
    refuse("missing synchronisation: %s is given an event that nothing has waited for", call);
  }
  return *recording->time;
}

}  // namespace

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = new CUevent_st;
  (*event)->device = current_device(__func__);
  (*event)->is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  require_device(__func__, "event", event->device);
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  require_device(__func__, "event", event->device);
  auto time = std::make_shared<Time>();
  auto stamp = [time] { *time = std::chrono::steady_clock::now(); };
  Marker marker = Stream::current(__func__, handle).queue({__func__, {}, stamp});
  std::lock_guard lock(event->mutex);
  event->latest = Recording{marker, time};
  return CUDA_SUCCESS;
}

// Here and below, an event that has never been recorded counts as complete, as the driver documents.
CUresult cuEventSynchronize(CUevent event) {
  if (auto recording = latest_recording(__func__, event)) wait_on_host(recording->marker);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  Stream &stream = Stream::current(__func__, handle);
  if (options().plant == Plant::NoWaitEvent) return CUDA_SUCCESS;
  if (auto recording = latest_recording(__func__, event)) stream.queue_wait(recording->marker);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  *milliseconds = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  return CUDA_SUCCESS;
}
