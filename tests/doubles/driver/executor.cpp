#include "executor.h"

#include <thread>

namespace doubles {

Executor::Executor() { std::thread(&Executor::run, this).detach(); }

uint64_t Executor::push(std::function<void()> job) {
  std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  return ++pushed_;
}

void Executor::start(uint64_t tick) {
  std::lock_guard lock(mutex_);
  if (tick <= allowed_) return;
  allowed_ = tick;
  has_work_.notify_one();
}

void Executor::finish(uint64_t tick) {
  start(tick);
  std::unique_lock lock(mutex_);
  auto entry = awaited_.insert(tick);
  has_progressed_.wait(lock, [&] { return finished_ >= tick; });
  awaited_.erase(entry);
}

void Executor::drain() {
  std::unique_lock lock(mutex_);
  uint64_t last = pushed_;
  lock.unlock();
  finish(last);
}

void Executor::close() {
  std::lock_guard lock(mutex_);
  allowed_ = pushed_;
  is_closed_ = true;
  has_work_.notify_one();
}

size_t Executor::backlog() {
  std::lock_guard lock(mutex_);
  return pushed_ - finished_;
}

void Executor::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return finished_ < allowed_ || is_closed_; });
    if (finished_ == allowed_) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    if (job) job();
    lock.lock();
    ++finished_;
    if (awaited_.count(finished_) > 0) has_progressed_.notify_all();
  }
}

}  // namespace doubles
