#include "communicator.h"

#include <sys/socket.h>
#include <unistd.h>

#include <set>

#include "driver/fault.h"
#include "socket.h"

namespace doubles {

Communicator::Communicator(const std::string &id, Member own) : own(own) {
  bool has_joined = own.rank == 0 ? admit_peers(id) : join_root(id);
  if (!has_joined) hang();
}

bool Communicator::admit_peers(const std::string &id) {
  int listener = listen_at(id);
  std::set<int> devices = {own.device};
  peers_.assign(own.ranks - 1, -1);
  for (int joined = 1; joined < own.ranks; ++joined) {
    int socket = accept_from(listener);
    Member peer;
    if (!receive_all(socket, &peer, sizeof peer)) return false;
    if (peer.ranks != own.ranks) {
      refuse("NCCL's ranks disagree on their number: %d and %d", own.ranks, peer.ranks);
    }
    if (peers_[peer.rank - 1] >= 0) refuse("two of NCCL's processes are rank %d", peer.rank);
    if (!devices.insert(peer.device).second) refuse("two of NCCL's ranks are on device %d", peer.device);
    peers_[peer.rank - 1] = socket;
  }
  close(listener);
  for (int socket : peers_) {
    if (!send_all(socket, &own, sizeof own)) return false;
  }
  return true;
}

bool Communicator::join_root(const std::string &id) {
  int socket = connect_to(id);
  peers_.push_back(socket);
  Member root;
  return send_all(socket, &own, sizeof own) && receive_all(socket, &root, sizeof root);
}

void Communicator::all_reduce(float *values, Bucket bucket) {
  bool has_summed = own.rank == 0 ? sum_at_root(values, bucket) : ask_root(values, bucket);
  if (!has_summed) hang();
}

bool Communicator::sum_at_root(float *values, Bucket bucket) {
  size_t bytes = bucket.count * sizeof(float);
  std::vector<float> addend(bucket.count);
  for (int socket : peers_) {
    Bucket theirs;
    if (!receive_all(socket, &theirs, sizeof theirs)) return false;
    if (theirs.count != bucket.count || theirs.offset != bucket.offset) {
      refuse("NCCL's ranks disagree on an all-reduce: %zu values at offset %zu, and %zu at %zu", bucket.count,
             bucket.offset, theirs.count, theirs.offset);
    }
    if (!receive_all(socket, addend.data(), bytes)) return false;
    for (size_t index = 0; index < bucket.count; ++index) values[index] += addend[index];
  }
  for (int socket : peers_) {
    if (!send_all(socket, values, bytes)) return false;
  }
  return true;
}

bool Communicator::ask_root(float *values, Bucket bucket) {
  size_t bytes = bucket.count * sizeof(float);
  int root = peers_.front();
  if (!send_all(root, &bucket, sizeof bucket)) return false;
  return send_all(root, values, bytes) && receive_all(root, values, bytes);
}

void Communicator::hang() {
  std::unique_lock lock(mutex_);
  on_abort_.wait(lock, [&] { return is_aborted(); });
}

void Communicator::abort() {
  std::lock_guard lock(mutex_);
  is_aborted_ = true;
  for (int socket : peers_) shutdown(socket, SHUT_RDWR);
  on_abort_.notify_all();
}

}  // namespace doubles
