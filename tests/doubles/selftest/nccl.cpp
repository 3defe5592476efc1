// All-reduce between processes.
#include <nccl.h>

#include <atomic>
#include <thread>

#include "gpu.h"

namespace {

// Values in a bucket: more than a socket's buffer holds.
constexpr size_t BUCKET = 100'000;
constexpr size_t BUCKET_BYTES = BUCKET * sizeof(float);

// A member of a team, with two buckets of gradients that are all its rank plus one.
struct Rank {
  int index;
  Gpu gpu;
  CUdeviceptr gradients;
  ncclComm_t comm;

  Rank(ncclUniqueId id, int index, int ranks, int device)
      : index(index), gpu(device), gradients(gpu.put(Floats(2 * BUCKET, index + 1))) {
    ncclCommInitRank(&comm, ranks, id, index);
  }

  CUdeviceptr bucket(int number) const { return gradients + number * BUCKET_BYTES; }

  void all_reduce(int number, size_t count = BUCKET) {
    void *values = reinterpret_cast<void *>(bucket(number));
    ncclAllReduce(values, values, count, ncclFloat32, ncclSum, comm, gpu.communicate);
  }
};

ncclUniqueId new_id() {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  return id;
}

// This process is rank 0, which is the one that finds a disagreement.
void as_team(int ranks, const std::function<void(Rank &)> &body) {
  ncclUniqueId id = new_id();
  auto work = [&](int index) {
    Rank rank(id, index, ranks, index);
    body(rank);
  };
  std::vector<pid_t> peers;
  for (int index = 1; index < ranks; ++index) peers.push_back(spawn([&] { work(index); }));
  work(0);
  for (pid_t peer : peers) CHECK(wait_for(peer) == 0);
}

void sum_one_bucket_while_writing_the_other(Rank &rank) {
  Gpu &gpu = rank.gpu;
  for (int round = 0; round < 2; ++round) {
    order(gpu.compute, gpu.communicate);
    rank.all_reduce(0);
    cuMemsetD8Async(rank.bucket(1), 0, BUCKET_BYTES, gpu.compute);
  }
  order(gpu.communicate, gpu.compute);
  CHECK(gpu.get(rank.bucket(0), BUCKET) == Floats(BUCKET, 3 * (1 + 2 + 3)));
  CHECK(gpu.get(rank.bucket(1), BUCKET) == Floats(BUCKET, 0));
}

void outlive_a_peer(Rank &rank) {
  if (rank.index == 1) return;
  Gpu &gpu = rank.gpu;
  rank.all_reduce(0);
  CUcontext context;
  cuCtxGetCurrent(&context);
  std::atomic<bool> has_returned{false};
  std::thread waiter([&] {
    cuCtxSetCurrent(context);
    cuStreamSynchronize(gpu.communicate);
    has_returned = true;
  });
  for (float round = 0; round < 1000; ++round) CHECK(gpu.get(gpu.put(Floats{round}), 1) == Floats{round});
  CHECK(!has_returned);
  ncclCommAbort(rank.comm);
  waiter.join();
}

void write_a_bucket_in_flight(Rank &rank) {
  rank.all_reduce(0);
  cuMemsetD8Async(rank.bucket(1) - 1, 0, 1, rank.gpu.compute);
}

void disagree_on_size(Rank &rank) {
  rank.all_reduce(0, BUCKET - rank.index);
  cuStreamSynchronize(rank.gpu.communicate);
}

void disagree_on_order(Rank &rank) {
  rank.all_reduce(rank.index);
  rank.all_reduce(1 - rank.index);
  cuStreamSynchronize(rank.gpu.communicate);
}

void share_a_device() {
  ncclUniqueId id = new_id();
  spawn([&] { Rank peer(id, 1, 2, 0); });
  Rank root(id, 0, 2, 0);
}

}  // namespace

void test_nccl() {
  accepts("three ranks sum", [] { as_team(3, sum_one_bucket_while_writing_the_other); });
  accepts("a dead peer blocks only the all-reduce, until an abort", [] { as_team(2, outlive_a_peer); });
  refuses("races with ncclAllReduce", [] { as_team(1, write_a_bucket_in_flight); });
  refuses("and 99999 at 0", [] { as_team(2, disagree_on_size); });
  refuses("and 100000 at 400000", [] { as_team(2, disagree_on_order); });
  refuses("ranks are on device 0", share_a_device);
}
