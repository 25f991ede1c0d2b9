#pragma once

#include <optional>
#include <string>

#include "lib/comm/world.h"
#include "lib/core/clock.h"
#include "lib/train/settings.h"

namespace lockstep {

struct Stop {
  std::string reason;
  bool is_by_file = false;  ///< A person wants it, so the job script does not start the run again.
};

/// All that can ask a run to pause: signals, the stop file and the clock. Main thread only.
class StopRequests {
 public:
  /// `world` must outlive it.
  StopRequests(const TrainSettings& settings, Path stop_file, World& world);

  struct Result {
    std::optional<Stop> stop;
    bool saves = false;
  };
  /// Collective, after a step or a validation. `next_seconds` is how long the work before the next vote may take.
  /// Clocks differ between ranks, so a save that is due by the clock is agreed on here too.
  Result vote(int64_t step, double next_seconds, bool wants_to_save);

  /// Between votes, whether this rank knows that the next will ask for a stop.
  bool is_coming(bool heeds_clock);

 private:
  void look(bool at_file, double next_seconds);

  Path stop_file_;
  World& world_;
  Stopwatch clock_;
  std::optional<double> deadline_;  // On that clock.
  std::string deadline_reason_;
  std::optional<Stopwatch> since_file_;
  std::optional<Stop> mine_;
};

}  // namespace lockstep
