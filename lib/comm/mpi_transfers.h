#pragma once

// Operations that the MPI communicator builds from point-to-point messages. Private to lib/comm.

#include <span>
#include <vector>

#include "lib/comm/mpi_support.h"

namespace lockstep {

/// The largest count passed to one MPI call, because MPI counts are of type int.
constexpr size_t kMostMpiCount = size_t{1} << 30;

struct Message {
  int peer = 0;
  std::span<std::byte> bytes;
};

/// Starts all sends and receives, and blocks until they are complete.
void exchange_messages(MPI_Comm comm, const std::vector<Message>& sends, const std::vector<Message>& receives);

/// An all-reduce for large buffers, by recursive halving and doubling (or in thirds, fifths and so on, if the number of
/// ranks has such factors). It moves as many bytes as MPI_Allreduce, but keeps both directions of a link busy when
/// ranks arrive at different times, and reuses its receive buffer.
class HalvingSum {
 public:
  /// Collective. The value of LOCKSTEP_ALL_REDUCE on rank 0 decides whether this algorithm is used at all.
  explicit HalvingSum(MPI_Comm comm);

  /// Throws an InputError if LOCKSTEP_ALL_REDUCE has an invalid value.
  static void check_choice();

  bool serves(size_t bytes) const;
  /// Sums `values` in place. Collective and blocking. The result is bitwise identical on every rank, because only one
  /// rank computes the final sum of each element.
  void operator()(std::span<std::byte> values, MPI_Datatype type);

 private:
  /// Sums over the ranks whose numbers differ from this rank's by a multiple of `stride`.
  void sum(std::span<std::byte> values, MPI_Datatype type, int stride);

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
  int is_enabled_ = 0;
  std::vector<std::byte> received_;
};

}  // namespace lockstep
