#pragma once

// One sample can take minutes, as a sliding window over a CT scan does. The code that works on it reports here, so that
// the watchdog sees progress, the progress bar moves, and a stop request need not wait for the sample's end.

#include <cstdint>
#include <exception>
#include <functional>

namespace lockstep {

/// Thrown by report_long_work() to abandon the sample.
class Interrupted : public std::exception {};

/// Says that the fraction `done` of the current batch is finished. May throw Interrupted.
void report_long_work(double done);

/// While it exists, the fractions that this thread reports are those of part `number` of `parts`, counted from 0.
class PartOfLongWork {
 public:
  PartOfLongWork(int64_t number, int64_t parts);
  ~PartOfLongWork();
  PartOfLongWork(const PartOfLongWork&) = delete;
  PartOfLongWork& operator=(const PartOfLongWork&) = delete;

 private:
  std::function<bool(double)> outer_;
};

/// While it exists, it receives the reports of the thread that created it.
class LongWorkListener {
 public:
  /// `should_stop` is given the fraction done, and returns true to interrupt the work.
  explicit LongWorkListener(std::function<bool(double done)> should_stop);
  ~LongWorkListener();
  LongWorkListener(const LongWorkListener&) = delete;
  LongWorkListener& operator=(const LongWorkListener&) = delete;

 private:
  std::function<bool(double)> outer_;
};

}  // namespace lockstep
