#pragma once

// What the MPI communicator builds from single messages. For the files of this folder alone.

#include <span>
#include <vector>

#include "lib/comm/mpi_support.h"

namespace lockstep {

/// MPI counts are int.
constexpr size_t kMostMpiCount = size_t{1} << 30;

struct Message {
  int peer = 0;
  std::span<std::byte> bytes;
};

/// Blocks until all have left or arrived.
void exchange_messages(MPI_Comm comm, const std::vector<Message>& sends, const std::vector<Message>& receives);

/// An all-reduce for large buffers, by recursive halving and doubling; in thirds, fifths and so on where the number of
/// ranks has such factors. It moves the bytes that the library's would, but keeps both directions of a link busy when
/// the ranks arrive at different times, and allocates nothing.
class HalvingSum {
 public:
  /// Collective: rank 0's LOCKSTEP_ALL_REDUCE decides whether it serves at all.
  explicit HalvingSum(MPI_Comm comm);

  /// Throws an InputError if that variable has no meaning.
  static void check_choice();

  bool serves(size_t bytes) const;
  /// Collective; in place, and blocks. Every rank gets the same bits, since one alone finishes each element.
  void operator()(std::span<std::byte> values, MPI_Datatype type);

 private:
  /// Among the ranks that differ from this one by a multiple of `stride`.
  void sum(std::span<std::byte> values, MPI_Datatype type, int stride);

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
  int is_enabled_ = 0;
  std::vector<std::byte> received_;
};

}  // namespace lockstep
