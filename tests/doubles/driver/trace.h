// What a test can learn of NCCL's use. Every process adds lines to the file in CUDA_DOUBLE_TRACE:
//
//   join        a rank has joined a complete communicator
//   all-reduce  one has been queued
//   overlap     a matrix product has been queued after an all-reduce, and is free to run beside it;
//               written at most once for each all-reduce
#pragma once

#include "stream.h"

namespace doubles {

void trace_join();
void trace_all_reduce(const Marker &marker);
void trace_product(const Marker &marker);

}  // namespace doubles
