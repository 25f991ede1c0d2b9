#pragma once

#include <functional>

#include "lib/bench/settings.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

// Both benchmarks are collective and return all ranks' measurements. They call `before_timing` once the job's settings
// are resolved.

/// Times real training steps, including data loading but without validation, logging or checkpoints.
Json bench_training(RunSettings& job, const BenchSettings& given, World& world, Log& log,
                    const std::function<void()>& before_timing);

/// Times the data loader with the family's training transforms, and the shard reader on its own.
Json bench_data(RunSettings& job, const BenchSettings& settings, World& world, Log& log,
                const std::function<void()>& before_timing);

}  // namespace lockstep
