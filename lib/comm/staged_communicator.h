#pragma once

#include <memory>

#include "lib/comm/communicator.h"
#include "lib/device/device.h"

namespace lockstep {

/// For GPU tensors, over MPI by way of pinned memory. Slower than NCCL, and wait() blocks the host, but ranks may
/// share a card and MPI need know nothing of CUDA. Collective; `device` must outlive it.
std::unique_ptr<Communicator> make_staged_communicator(const Device& device);

/// For the only rank of a job, on any device: there is nothing to send.
std::unique_ptr<Communicator> make_lone_communicator();

}  // namespace lockstep
