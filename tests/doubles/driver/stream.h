// Streams. Work is checked when it is queued, so a race is found whatever the timing, and is run only when
// something waits for it.
//
// The host's threads synchronise in ways that cannot be seen from here, so what one has waited for counts as
// known to all.
#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>
#include <vector>

#include "allocations.h"
#include "clock.h"
#include "executor.h"

namespace doubles {

struct Work {
  // A call or a kernel. It must outlive the process's last call.
  const char *name;
  std::vector<Access> accesses;
  std::function<void()> run;
};

class Stream;

// A place in a stream, with all that happens before it.
struct Marker {
  Stream *stream = nullptr;
  Position position;
  Clock clock;
};

// Never destroyed, so that a handle that is used too late is refused.
class Stream {
 public:
  static Stream &create(int device);
  // Refuses a default or destroyed stream.
  static Stream &from(const char *call, CUstream handle);
  // The same, and refuses one whose context is not bound to this thread.
  static Stream &current(const char *call, CUstream handle);
  static std::vector<Stream *> all_of(int device);

  Marker queue(Work work);
  void queue_allocation(char *block, size_t bytes);
  // Returns the allocation's size.
  size_t queue_free(uintptr_t address);
  // Later work on this stream follows the marker.
  void queue_wait(const Marker &marker);
  // Lets the work up to the marker run, without waiting for it.
  void start(const Marker &marker);
  void synchronise();
  void destroy();

  const int device;
  // These two tell an upload stream from the others.
  std::atomic<bool> has_uploaded{false};
  std::atomic<bool> has_computed{false};

 private:
  friend void wait_on_host(const Marker &marker);

  Stream(int device, size_t index) : device(device), index_(index) {}
  Actor next_actor(const char *name);
  void limit_backlog();

  const size_t index_;
  Clock clock_;
  Executor executor_;
  // Freed by the program, but still needed by work that has not run.
  std::atomic<size_t> held_bytes_{0};
  std::atomic<bool> is_destroyed_{false};
};

// Returns when the work up to the marker has run. It holds no lock meanwhile.
void wait_on_host(const Marker &marker);
bool host_has_waited_for(const Marker &marker);
// Where the live allocation that holds `address` begins.
uintptr_t allocation_base(const char *call, uintptr_t address);

}  // namespace doubles
