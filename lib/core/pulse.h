#pragma once

// What this process is doing, for the watchdog to read. Any thread may call these.

#include <cstdint>
#include <optional>

#include "lib/core/clock.h"

namespace lockstep::pulse {

/// `what` must be a literal.
struct Activity {
  const char* what = "";
  std::optional<int64_t> step;  ///< The steps taken before the one that it is part of.
};

/// Work that is slow by nature has a deadline of its own.
enum class Pace { brisk, slow };

void enter(Activity activity, Pace pace);

/// Something has got done. Cheap.
void beat();

/// While it lives, the process waits for other ranks.
class Waiting {
 public:
  explicit Waiting(Activity collective);
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Stopwatch stopwatch_;
};

/// The oldest collective that the GPU has yet to finish, if any.
void set_awaited_on_gpu(std::optional<Activity> collective);

/// A watchdog reads the pulse from now on.
void set_watched();

struct Reading {
  Activity activity{"starting"};
  Pace pace = Pace::slow;
  std::optional<Activity> awaited;
  uint64_t beats = 0;
  bool is_watched = false;
  double seconds_waited = 0;  ///< By the host, in all.
};

Reading read();

}  // namespace lockstep::pulse
