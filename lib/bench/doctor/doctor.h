#pragma once

#include "lib/bench/settings.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep::doctor {

struct Request {
  bool trains = false;  ///< Also time some of the job's training steps.
  double minutes = 0;   ///< How long to run the compute probe, to detect throttling.
  Path folder = ".";    ///< Where the storage probe writes, if the job has no packed data.
  Json baseline;
};

/// Measures the launch and the hardware, prints the findings, and returns the full report, whose fields are described
/// in docs/benchmarking.md. Collective.
Json examine(const Request& request, RunSettings& job, const BenchSettings& settings, World& world, Log& log);

}  // namespace lockstep::doctor
