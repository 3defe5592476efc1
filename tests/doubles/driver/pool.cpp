#include "pool.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "fault.h"

namespace doubles {
namespace {

constexpr char POISON = '\xff';
constexpr size_t ALIGNMENT = 256;
constexpr size_t GUARD_BYTES = 256;
// A block rests until so many others have come back, so that a stale pointer does not soon look valid.
constexpr uint64_t QUARANTINE = 64;
// Blocks beyond this go back to the system.
constexpr size_t MOST_IDLE_BYTES = size_t{512} << 20;

struct IdleBlock {
  char *block;
  // The value of `Pool::returns` when it came back.
  uint64_t since;
};

struct Pool {
  std::mutex mutex;
  // By capacity, oldest first.
  std::map<size_t, std::deque<IdleBlock>> idle;
  size_t idle_bytes = 0;
  uint64_t returns = 0;
};

Pool &pool = *new Pool;

// Rounds up by at most a quarter, so that batches of varying shapes share blocks.
size_t capacity_for(size_t bytes) {
  size_t needed = bytes + GUARD_BYTES;
  size_t step = ALIGNMENT;
  while (8 * step < needed) step *= 2;
  return (needed + step - 1) / step * step;
}

char *take_idle(size_t capacity) {
  std::lock_guard lock(pool.mutex);
  std::deque<IdleBlock> &idle = pool.idle[capacity];
  if (idle.empty() || pool.returns - idle.front().since < QUARANTINE) return nullptr;
  char *block = idle.front().block;
  idle.pop_front();
  pool.idle_bytes -= capacity;
  return block;
}

}  // namespace

char *take_block(size_t bytes) {
  size_t capacity = capacity_for(bytes);
  if (char *idle = take_idle(capacity)) return idle;
  char *block = static_cast<char *>(std::aligned_alloc(ALIGNMENT, capacity));
  if (!block) refuse("the host has no room for %zu bytes", capacity);
  std::memset(block, POISON, capacity);
  return block;
}

void return_block(char *block, size_t bytes) {
  if (std::count(block + bytes, block + bytes + GUARD_BYTES, POISON) != GUARD_BYTES) {
    refuse("out of bounds: a kernel wrote past the end of an allocation of %zu bytes", bytes);
  }
  std::memset(block, POISON, bytes);
  size_t capacity = capacity_for(bytes);
  std::lock_guard lock(pool.mutex);
  ++pool.returns;
  if (pool.idle_bytes + capacity > MOST_IDLE_BYTES) {
    std::free(block);
    return;
  }
  pool.idle[capacity].push_back({block, pool.returns});
  pool.idle_bytes += capacity;
}

}  // namespace doubles
