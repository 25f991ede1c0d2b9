#pragma once

#include <memory>

#include "lib/comm/communicator.h"
#include "lib/device/device.h"

namespace lockstep {

/// Creates a communicator for GPU tensors that copies them to pinned memory and uses MPI. It is slower than NCCL, and
/// wait() blocks the host, but ranks may share a GPU and MPI need not be CUDA-aware. Collective; `device` must outlive
/// the result.
std::unique_ptr<Communicator> make_staged_communicator(const Device& device);

/// Creates the communicator for a job with a single rank, on any device. It sends nothing.
std::unique_ptr<Communicator> make_lone_communicator();

}  // namespace lockstep
