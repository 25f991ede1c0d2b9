#pragma once

#include <optional>
#include <span>
#include <string>

#include "lib/comm/world.h"

namespace lockstep {

/// Where one rank's time in training steps has gone.
struct TimeSpent {
  double total = 0;
  double data = 0;
  double waiting = 0;  ///< For other ranks.
  int64_t samples = 0;
  double loading = 0;  ///< On the loader's threads.

  double computing() const { return total - data - waiting; }
  TimeSpent operator-(const TimeSpent& earlier) const {
    return {total - earlier.total, data - earlier.data, waiting - earlier.waiting, samples - earlier.samples,
            loading - earlier.loading};
  }
};

struct Straggler {
  int rank = 0;
  double slowdown = 1;  ///< A sample's time, over that of the typical other rank.
  bool lacks_data = false;

  std::string describe(const Topology& topology) const;
};

/// The rank that is clearly slower than the rest, if any. On GPUs the host's clock sees only the wait for data.
std::optional<Straggler> find_straggler(std::span<const TimeSpent> by_rank, bool on_gpus);

/// Collective.
std::vector<TimeSpent> gather_time_spent(const TimeSpent& mine, Communicator& comm);

/// Tells a rank that is always slow from one that has a bad moment.
class StragglerWatch {
 public:
  /// Collective; `mine` only grows. Returns a warning, once for each time that a rank falls behind.
  std::optional<std::string> update(const TimeSpent& mine, World& world);

 private:
  TimeSpent at_window_start_;
  int suspect_ = -1;
  int windows_ = 0;
};

}  // namespace lockstep
