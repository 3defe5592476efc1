// Sums between processes. Rank 0 adds up what the others send, in order of rank, and sends the result back.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

namespace doubles {

struct Member {
  int rank;
  int ranks;
  int device;
};

// What every rank must agree on in one all-reduce.
struct Bucket {
  size_t count;
  // Bytes from the start of its allocation. It tells buckets of one size apart, and so shows their order.
  size_t offset;
};

// As with NCCL, nothing reports a dead peer: the call never returns, unless `abort` ends it.
class Communicator {
 public:
  // Returns when every rank has joined.
  Communicator(const std::string &id, Member own);

  void all_reduce(float *values, Bucket bucket);
  void abort();
  bool is_aborted() const { return is_aborted_; }

  const Member own;

 private:
  // Each returns false if a peer has gone.
  bool admit_peers(const std::string &id);
  bool join_root(const std::string &id);
  bool sum_at_root(float *values, Bucket bucket);
  bool ask_root(float *values, Bucket bucket);

  void hang();

  // Rank 0 has a socket to each other rank, in order. The others have one, to rank 0.
  std::vector<int> peers_;
  std::mutex mutex_;
  std::condition_variable on_abort_;
  std::atomic<bool> is_aborted_{false};
};

}  // namespace doubles
