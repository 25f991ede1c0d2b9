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

/// From this size on, a collective takes long enough for its bandwidth to matter more than its latency.
constexpr size_t kLargeMessageBytes = size_t{256} << 10;

/// Blocks until the requests are complete, and polls at the pace of lib/comm/polling.h.
void wait_for_all(std::span<MPI_Request> requests, std::string_view doing);

/// Starts all sends and receives, and blocks until they are complete.
void exchange_messages(MPI_Comm comm, const std::vector<Message>& sends, const std::vector<Message>& receives);

/// An all-reduce for large buffers, by recursive halving and doubling (or in thirds, fifths and so on, if the number of
/// ranks has such factors). It moves as many bytes as MPI_Allreduce, but keeps both directions of a link busy when
/// ranks arrive at different times, and reuses its receive buffer.
class HalvingSum {
 public:
  explicit HalvingSum(MPI_Comm comm);

  /// Throws an InputError if LOCKSTEP_ALL_REDUCE has an invalid value.
  static void check_choice();

  /// Whether it is the chosen method, and the buffer is large.
  bool serves(size_t bytes) const;
  /// Sums `values` in place. Collective and blocking. The result is bitwise identical on every rank, because only one
  /// rank computes the final sum of each element.
  void operator()(std::span<std::byte> values, MPI_Datatype type);

 private:
  void sum(std::span<std::byte> values, MPI_Datatype type);

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
  std::vector<std::byte> received_;
};

}  // namespace lockstep
