#pragma once

#include <memory>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Creates a communicator over all ranks, for CPU tensors. A dedicated thread makes the MPI calls, because MPI's
/// non-blocking collectives progress only while some thread is inside MPI. Collective; MPI must be running.
std::unique_ptr<Communicator> make_mpi_communicator();

/// Like make_mpi_communicator(), but each collective blocks and runs on the calling thread. That saves two thread
/// switches for small all-reduces whose result is needed immediately.
std::unique_ptr<Communicator> make_blocking_mpi_communicator();

}  // namespace lockstep
