#pragma once

// Records what this process is doing and whether it makes progress, for the watchdog to read. Any thread may call these
// functions.

#include <cstdint>
#include <optional>

#include "lib/core/clock.h"

namespace lockstep::pulse {

/// A phase of work, such as "validating". `what` must be a string literal.
struct Activity {
  const char* what = "";
  std::optional<int64_t> step;  ///< The training step that the work belongs to, counted from 0.
};

/// Selects the watchdog's deadline: work that is expected to be slow gets the longer one.
enum class Pace { brisk, slow };

void enter(Activity activity, Pace pace);

/// Tells the watchdog that the process has made progress. It costs one atomic increment.
void beat();

/// Marks the process as waiting for other ranks, for the lifetime of this object.
class Waiting {
 public:
  explicit Waiting(Activity collective);
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Stopwatch stopwatch_;
};

/// Records the oldest collective that the GPU has not finished yet, if there is one.
void set_awaited_on_gpu(std::optional<Activity> collective);

/// Records that a watchdog is monitoring this process.
void set_watched();

struct Reading {
  Activity activity{"starting"};
  Pace pace = Pace::slow;
  std::optional<Activity> awaited;
  uint64_t beats = 0;
  bool is_watched = false;
  double seconds_waited = 0;  ///< Total time that the host has waited in collectives.
};

Reading read();

}  // namespace lockstep::pulse
