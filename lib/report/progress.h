#pragma once

#include <cstdint>
#include <string>

#include "lib/core/clock.h"
#include "lib/report/log.h"

namespace lockstep {

/// Work counted in samples: a bar with rate and time left on a terminal, and an occasional plain line elsewhere.
class Progress {
 public:
  /// `done` is what earlier attempts did; it does not count towards the rate.
  Progress(Log& log, std::string label, int64_t total, int64_t done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Cheap enough to call for every batch.
  void update(int64_t done);

  /// Logs `line` with the time left as routine, and shows `label` on the bar from now on.
  void report(const std::string& line, std::string label);

 private:
  double rate() const;
  std::string time_left() const;

  Log& log_;
  std::string label_;
  int64_t total_;
  int64_t first_;
  int64_t done_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace lockstep
