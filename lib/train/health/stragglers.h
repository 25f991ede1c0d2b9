#pragma once

#include <optional>
#include <span>
#include <string>

#include "lib/comm/world.h"

namespace lockstep {

/// How one rank has spent its time in training steps, in seconds.
struct TimeSpent {
  double total = 0;
  double data = 0;     ///< Waiting for the loader.
  double waiting = 0;  ///< Waiting for other ranks.
  int64_t samples = 0;
  double loading = 0;  ///< Making batches, on the loader's threads; it is not part of `total`.
  /// The optimiser's work that the ranks divide, with the wait for its end. Their parts of it are unequal by design.
  double shared_work = 0;

  double computing() const { return total - data - waiting - shared_work; }
  TimeSpent operator-(const TimeSpent& earlier) const {
    return {total - earlier.total,     data - earlier.data,       waiting - earlier.waiting,
            samples - earlier.samples, loading - earlier.loading, shared_work - earlier.shared_work};
  }
};

struct Straggler {
  int rank = 0;
  double slowdown = 1;  ///< Its time per sample, divided by the median rank's.
  bool lacks_data = false;

  std::string describe(const Topology& topology) const;
};

/// The rank that is clearly slower than the rest, if any. On GPUs, the host can measure only the wait for data.
std::optional<Straggler> find_straggler(std::span<const TimeSpent> by_rank, bool on_gpus);

/// The times of all ranks, by rank. Collective.
std::vector<TimeSpent> gather_time_spent(const TimeSpent& mine, Communicator& comm);

/// Distinguishes a rank that stays slow from one that is slow for a moment.
class StragglerWatch {
 public:
  /// `mine` is this rank's running total. Returns a warning once each time that a rank falls behind. Collective.
  std::optional<std::string> update(const TimeSpent& mine, World& world);

 private:
  TimeSpent at_window_start_;
  int suspect_ = -1;
  int windows_ = 0;
};

}  // namespace lockstep
