#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/comm/world.h"
#include "lib/core/clock.h"
#include "lib/train/settings.h"

namespace lockstep {

struct Stop {
  std::string reason;
  bool is_by_file = false;  ///< The user created the STOP file, so the job script must not restart the run.
};

/// Watches everything that can ask a run to pause: signals, the STOP file and the time limit. Main thread only.
class StopRequests {
 public:
  /// `world` must outlive this object.
  StopRequests(const TrainSettings& settings, Path stop_file, World& world);

  struct Result {
    std::optional<Stop> stop;
    bool saves = false;
  };
  /// Lets all ranks agree whether to stop; call it after each step and validation. `next_seconds` is how long the work
  /// before the next vote may take. The ranks' clocks differ, so they also agree here on a timed checkpoint.
  /// Collective.
  Result vote(int64_t step, double next_seconds, bool wants_to_save);

  /// Whether this rank already knows that the next vote will stop the run. The time limit counts only with
  /// `heeds_clock`.
  bool is_coming(bool heeds_clock);

 private:
  class FileWatch;

  void look(double next_seconds);

  Path stop_file_;
  World& world_;
  Stopwatch clock_;
  std::optional<double> deadline_;  // In seconds of clock_.
  std::string deadline_reason_;
  std::optional<Stop> mine_;
  std::shared_ptr<FileWatch> file_watch_;  // On rank 0, from the first look on.
};

}  // namespace lockstep
