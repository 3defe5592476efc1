// NCCL's entry points.
#include <nccl.h>

#include <cstdio>
#include <cstring>
#include <random>

#include "communicator.h"
#include "driver/context.h"
#include "driver/fault.h"
#include "driver/stream.h"
#include "driver/trace.h"

using namespace doubles;

// Never deleted, since queued work may outlive an abort.
struct ncclComm {
  Communicator communicator;
  // Calls on two streams could cross on the sockets, so all must be on that of the first.
  std::atomic<Stream *> stream{nullptr};
};

namespace {

constexpr char ID_PREFIX[] = "nccl-double-";

Stream &stream_for(const char *call, ncclComm_t comm, cudaStream_t handle) {
  Stream &stream = Stream::from(call, handle);
  if (stream.device != comm->communicator.own.device) refuse("%s: the stream is of another device", call);
  Stream *earlier = comm->stream.exchange(&stream);
  if (earlier && earlier != &stream) refuse("%s: one communicator on two streams is not implemented", call);
  return stream;
}

}  // namespace

ncclResult_t ncclGetVersion(int *version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "an error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  std::random_device random;
  *id = {};
  std::snprintf(id->internal, sizeof id->internal, "%s%08x%08x%08x", ID_PREFIX, random(), random(), random());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
  int device = current_device(__func__);
  if (rank < 0 || rank >= ranks) refuse("%s: there is no rank %d of %d", __func__, rank, ranks);
  std::string name(id.internal, strnlen(id.internal, sizeof id.internal));
  if (name.rfind(ID_PREFIX, 0) != 0) refuse("%s: the id is not from ncclGetUniqueId", __func__);
  *comm = new ncclComm{Communicator(name, {rank, ranks, device})};
  trace_join();
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->communicator.abort();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t handle) {
  if (type != ncclFloat32 || op != ncclSum) refuse("%s: only sums of f32 are implemented", __func__);
  if (source != target) refuse("%s: only sums in place are implemented", __func__);
  if (comm->communicator.is_aborted()) refuse("%s: the communicator has been aborted", __func__);
  Stream &stream = stream_for(__func__, comm, handle);
  if (count == 0) return ncclSuccess;
  uintptr_t address = reinterpret_cast<uintptr_t>(target);
  Bucket bucket{count, address - allocation_base(__func__, address)};
  auto sum = [=] { comm->communicator.all_reduce(static_cast<float *>(target), bucket); };
  stream.has_computed = true;
  Marker marker = stream.queue({__func__, {{address, count * sizeof(float), Mode::Write}}, sum});
  // The peers wait for it, so deferring it until this process waits too could deadlock a correct program.
  stream.start(marker);
  trace_all_reduce(marker);
  return ncclSuccess;
}
