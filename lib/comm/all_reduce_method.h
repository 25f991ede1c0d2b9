#pragma once

// Which algorithm sums large buffers over MPI: "mpi" for MPI_Allreduce, or "halving" for Lockstep's own. The two add in
// different orders. The choice holds for all of the process's MPI communicators.

#include "lib/comm/communicator.h"

namespace lockstep {

/// The method in use. Halving serves only rank counts without a prime factor above 32, so others report "mpi".
std::string all_reduce_method();
/// The same for results, in which it is "nccl" if that is the communicator's transport.
std::string all_reduce_method(const Communicator& comm);

/// Whether MPI's messages between hosts travel over TCP, as choose_all_reduce_method() has found.
bool is_mpi_over_tcp();

/// Continues with the method that a run began with, unless LOCKSTEP_ALL_REDUCE forces one. All ranks call it, while no
/// collective is in flight.
void keep_all_reduce_method(const std::string& method);

/// Takes the method from rank 0's LOCKSTEP_ALL_REDUCE, or else chooses halving where MPI's messages between hosts
/// travel over TCP. On any other network, the site's tuned collectives are the better choice. Collective.
void choose_all_reduce_method(int hosts);

}  // namespace lockstep
