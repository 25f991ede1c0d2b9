#include "lib/train/threads.h"

#include <algorithm>

#include "lib/core/process.h"
#include "lib/core/text.h"

namespace lockstep {

int compute_threads(const RunSettings& settings, const World& world) {
  if (settings.train.threads) return static_cast<int>(*settings.train.threads);
  if (world.devices.device().is_gpu() || settings.train.reproducible) return 1;
  const int64_t from_environment = parse_integer(environment_variable("OMP_NUM_THREADS").value_or("")).value_or(0);
  return from_environment > 0 ? static_cast<int>(from_environment) : world.cores();
}

int loader_threads(const RunSettings& settings, const World& world) {
  constexpr int kEnoughForAnyGpu = 32;  // More would only cost memory, because each thread holds a batch.
  constexpr int kCoresForOneLoader = 8;
  if (settings.data.workers) return static_cast<int>(*settings.data.workers);
  if (world.devices.device().is_gpu()) return std::clamp(world.cores() - 1, 1, kEnoughForAnyGpu);
  return static_cast<int>(divide_up(world.cores(), kCoresForOneLoader));
}

}  // namespace lockstep
