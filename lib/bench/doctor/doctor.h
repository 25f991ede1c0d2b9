#pragma once

#include "lib/bench/settings.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep::doctor {

struct Request {
  bool trains = false;  ///< Also take some of the job's steps.
  double minutes = 0;   ///< Of computing, to see throttling.
  Path folder = ".";    ///< For the storage probe, if the job has no packed data.
  Json baseline;
};

/// Measures the launch and the hardware, prints what it finds, and returns it all; docs/benchmarking.md has the fields.
/// Collective.
Json examine(const Request& request, RunSettings& job, const BenchSettings& settings, World& world, Log& log);

}  // namespace lockstep::doctor
