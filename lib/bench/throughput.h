#pragma once

#include <functional>

#include "lib/bench/settings.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

// Both are collective and return all ranks' measurements. They call `before_timing` once the job's
// settings are resolved.

/// Real training steps, loading included, without validation, logs or checkpoints.
Json bench_training(RunSettings& job, const BenchSettings& settings, World& world, Log& log,
                    const std::function<void()>& before_timing);

/// The loader with the family's training transforms, and the reader alone.
Json bench_data(RunSettings& job, const BenchSettings& settings, World& world, Log& log,
                const std::function<void()>& before_timing);

}  // namespace lockstep
