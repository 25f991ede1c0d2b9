#pragma once

// MPI helpers that are private to lib/comm.

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <chrono>
#include <string_view>
#include <thread>

#include "lib/core/error.h"

namespace lockstep {

inline void check_mpi(int status, std::string_view doing) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("MPI failed in {}: {}", doing, text.data());
}

/// Duplicates MPI_COMM_WORLD, so that its messages stay separate from all others, and makes the duplicate return errors
/// instead of aborting. Collective.
inline MPI_Comm duplicate_world() {
  MPI_Comm comm = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &comm), "start-up");
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return comm;
}

}  // namespace lockstep
