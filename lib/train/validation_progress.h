#pragma once

#include <map>
#include <string>

#include "lib/family/family.h"

namespace lockstep {

/// The batches of one validation that have been scored so far, by any ranks and in any number of attempts.
struct ValidationProgress {
  struct ScoredBatch {
    at::Tensor rows;
    std::vector<std::string> names;
  };

  std::vector<int64_t> counts;             ///< The sum over `batches`. It is empty if there are none.
  std::map<int64_t, ScoredBatch> batches;  ///< By their number in the split.

  std::string to_bytes() const;
  /// Adds other batches, in the form of to_bytes().
  void add(const std::string& bytes);

  /// The totals, with the rows in the order of the split.
  MetricTotals totals() const;
};

}  // namespace lockstep
