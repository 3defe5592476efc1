// A thread that runs jobs in order, and only as far as somebody has asked for them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <set>

namespace doubles {

// Its thread is detached, so it must never be destroyed.
class Executor {
 public:
  Executor();

  // Returns the job's tick, counted from 1. An empty job only takes a place in the order.
  uint64_t push(std::function<void()> job);
  // Lets the jobs up to `tick` run, without waiting for them.
  void start(uint64_t tick);
  // Returns when the jobs up to `tick` have run.
  void finish(uint64_t tick);
  // The same for every job so far.
  void drain();
  // Lets every job run, after which the thread ends.
  void close();
  // How many jobs have yet to run.
  size_t backlog();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_progressed_;
  std::deque<std::function<void()>> jobs_;
  // The ticks that threads are waiting for, so that they are not woken after every job.
  std::multiset<uint64_t> awaited_;
  uint64_t pushed_ = 0;
  uint64_t allowed_ = 0;
  uint64_t finished_ = 0;
  bool is_closed_ = false;
};

}  // namespace doubles
