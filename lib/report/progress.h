#pragma once

#include <cstdint>
#include <string>

#include "lib/core/clock.h"
#include "lib/report/log.h"

namespace lockstep {

/// Shows the progress of work that is counted in samples: on a terminal as a bar with throughput and time left, and
/// otherwise as an occasional log line.
class Progress {
 public:
  /// `done` is the work finished before a resume; it does not count towards the throughput.
  Progress(Log& log, std::string label, int64_t total, int64_t done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Cheap enough to call for every batch.
  void update(int64_t done) { update_partly(static_cast<double>(done)); }
  /// The same, for samples that take so long that fractions of one are worth showing.
  void update_partly(double done);

  /// Logs `line` and the time left through Log::routine(), and changes the bar's label to `label`.
  void report(const std::string& line, std::string label);

 private:
  double rate() const;
  std::string time_left() const;

  Log& log_;
  std::string label_;
  double total_;
  double first_;
  double done_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace lockstep
