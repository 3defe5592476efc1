// Which device memory is live, and which streams have touched it. This is where races are found.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "clock.h"

namespace doubles {

enum class Mode { Read, Write };

// Some bytes that a piece of work touches. A kernel's extents are unknown, so only the first byte of each of
// its operands is given. Pointers that it reads from device memory are not checked.
struct Access {
  uintptr_t address;
  size_t bytes;
  Mode mode;
};

// The work that is being queued.
struct Actor {
  // A call or a kernel. It must outlive the process's last call.
  const char *name;
  int device;
  Position position;
  // What happens before it.
  const Clock &clock;
  // What the host has waited for, which happens before all later work.
  const Clock &host_clock;
};

// Not thread-safe. Each method refuses what it finds wrong.
class Allocations {
 public:
  void add(const Actor &actor, uintptr_t address, size_t bytes);
  void touch(const Actor &actor, const Access &access);
  // Returns the allocation's size.
  size_t free(const Actor &actor, uintptr_t address);
  // Where the live allocation that holds `address` begins.
  uintptr_t base_of(const char *call, uintptr_t address);

 private:
  struct Use {
    const char *name;
    uint64_t tick;
    Access access;
  };

  struct Allocation {
    uintptr_t base;
    size_t bytes;
    int device;
    bool is_freed;
    // For each stream, oldest first. Allocating counts as a write of every byte.
    std::map<size_t, std::vector<Use>> uses;
  };

  Allocation *find(uintptr_t address);
  Allocation &find_live(const char *name, uintptr_t address);
  static void check_order(const Actor &actor, const Access &access, const Allocation &allocation);
  static void record(const Actor &actor, const Access &access, Allocation &allocation);

  // By base. A freed one stays until its memory is used again, so that a use after free is named as such.
  std::map<uintptr_t, Allocation> all_;
};

}  // namespace doubles
