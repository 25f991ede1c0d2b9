#pragma once

// The measurements of the suite. Each is collective, adds one repeat to its figures, and notes any wrong result.

#include "lib/bench/settings.h"
#include "lib/report/suite_result.h"
#include "lib/train/run_settings.h"

namespace lockstep::suite {

void measure_compute(int threads, World& world, SuiteResult& result);
void measure_memory(World& world, SuiteResult& result);
/// These two need several ranks.
void measure_links(World& world, SuiteResult& result);
void measure_collectives(World& world, SuiteResult& result);
void measure_storage(const Path& folder, World& world, SuiteResult& result);

class Training {
 public:
  Training(Config settings, BenchSettings bench, Families families)
      : settings_(std::move(settings)), bench_(std::move(bench)), families_(families) {}

  void operator()(World& world, SuiteResult& result);

 private:
  void check(const Json& by_rank, const std::string& name, const World& world, SuiteResult& result);

  Config settings_;
  BenchSettings bench_;
  Families families_;
  std::string first_hash_;
  Measured joules_;
};

}  // namespace lockstep::suite
