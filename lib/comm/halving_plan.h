#pragma once

// Who exchanges what in an all-reduce by recursive halving and doubling, or in thirds, fifths and so on if the number
// of ranks has such factors. It knows no MPI.

#include <cstddef>
#include <vector>

namespace lockstep {

/// Whether the rounds of so many ranks have few enough peers.
bool suits_halving(int ranks);

/// In one round, a rank sends each peer that peer's part, and adds their values to its own part. The rounds then run
/// backwards, and carry the sums.
struct HalvingRound {
  struct Part {
    int rank = 0;
    size_t first = 0;  ///< In elements.
    size_t count = 0;
  };
  Part own;
  std::vector<Part> others;
};

std::vector<HalvingRound> plan_halving(int rank, int ranks, size_t elements);

}  // namespace lockstep
