#pragma once

#include <deque>
#include <vector>

#include "lib/comm/communicator.h"
#include "lib/data/batch.h"

namespace lockstep {

/// Pads ragged batches to a few sets of capacities, each of which gets a CUDA graph. A batch that fits in no class
/// starts a new one, which has some room to spare and holds all that the earlier classes hold. All ranks use the same
/// class in a step, because NCCL requires that they replay graphs from the same capture.
class SizeClasses {
 public:
  /// When there would be more classes than this, the smallest one is dropped.
  static constexpr int64_t kMost = 8;

  /// Pads this rank's batches of a step, which may be none, and returns the number of their class. Collective.
  int64_t pad(std::vector<Batch>& batches, Communicator& host, int64_t step);

 private:
  using Sizes = std::vector<int64_t>;

  void add_class(const Sizes& needed, Communicator& host, Label label);

  std::deque<Sizes> classes_;
  int64_t dropped_ = 0;
};

}  // namespace lockstep
