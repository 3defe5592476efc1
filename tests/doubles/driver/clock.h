// Vector clocks, which say what is guaranteed to happen before what.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace doubles {

// One piece of queued work: the `tick`th of its stream, counted from 1.
struct Position {
  size_t stream = 0;
  uint64_t tick = 0;
};

// For each stream, how much of its work is known to have finished.
class Clock {
 public:
  uint64_t of(size_t stream) const { return stream < ticks_.size() ? ticks_[stream] : 0; }

  bool covers(Position position) const { return position.tick <= of(position.stream); }

  void advance_to(Position position) {
    if (ticks_.size() <= position.stream) ticks_.resize(position.stream + 1);
    ticks_[position.stream] = std::max(ticks_[position.stream], position.tick);
  }

  void join(const Clock &other) {
    for (size_t stream = 0; stream < other.ticks_.size(); ++stream) advance_to({stream, other.of(stream)});
  }

 private:
  std::vector<uint64_t> ticks_;
};

}  // namespace doubles
