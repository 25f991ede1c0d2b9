#pragma once

#include <memory>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Over all ranks, for CPU tensors. A thread of its own makes the MPI calls, because MPI's non-blocking collectives
/// advance only while someone is inside MPI. Collective; MPI must be running.
std::unique_ptr<Communicator> make_mpi_communicator();

/// The same, but each call blocks its caller: for small sums that are needed at once, it saves two changes of thread.
std::unique_ptr<Communicator> make_blocking_mpi_communicator();

}  // namespace lockstep
