#pragma once

// The acceptance run of a cluster.

#include "lib/bench/suite/probes.h"
#include "lib/report/log.h"

namespace lockstep::suite {

struct Request {
  int64_t repeats = 5;
  int threads = 1;
  Path folder = ".";  ///< Where the storage is measured.
  std::vector<Training> trainings;
  std::optional<SuiteResult> baseline;
};

/// Measures all figures, judges them and logs them. `result` arrives with its settings, and with the baseline's file
/// and the tolerance. The devices must be open. Collective; all ranks get the same figures.
void run(Request request, World& world, Log& log, SuiteResult& result);

}  // namespace lockstep::suite
