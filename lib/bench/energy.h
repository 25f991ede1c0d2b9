#pragma once

// Reads the hardware's energy counters.

#include <optional>
#include <string>
#include <vector>

#include "lib/comm/communicator.h"
#include "lib/core/files.h"

namespace lockstep {

/// Measures one rank's part of the job's energy from its construction on. Cray's counter covers a whole node. Without
/// it, RAPL covers the processors and their memory, and NVML the GPUs.
class EnergyMeter {
 public:
  /// One rank of a host reads the host's counters. `gpu_uuid` is empty on CPUs. Tests pass another `sysfs`.
  EnergyMeter(bool reads_host, const std::string& gpu_uuid, const Path& sysfs = "/sys");

  /// Call it at least once a minute, because RAPL's counters wrap around.
  void update();
  /// Returns "joules" by source, and the reason for each source that is "missing".
  Json read();

 private:
  struct Counter {
    std::string source;
    std::function<double()> joules;
    double wraps_at = 0;
    double last = 0;
    double total = 0;
  };

  void add(std::string source, std::function<double()> joules, double wraps_at = 0);
  void find_rapl(const Path& folder);
  void find_nvml(const std::string& uuid);

  std::vector<Counter> counters_;
  Json missing_ = Json::object();
};

/// Sums all ranks' EnergyMeter::read(). Returns "joules_per_sample", its "sources", and the "reason" for what it leaves
/// out. A source counts only if no rank lacks it, and without any the figure is null.
Json energy_per_sample(const std::vector<Json>& by_rank, int64_t samples);

}  // namespace lockstep
