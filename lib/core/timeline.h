#pragma once

// A small profiler that records named intervals on each thread while a benchmark is running. When it is not recording,
// a Scope costs one atomic load.

#include <cstdint>
#include <functional>
#include <vector>

namespace lockstep::timeline {

struct Interval {
  const char* name = "";
  double start = 0;  ///< Seconds since the recording began.
  double seconds = 0;
  int64_t bytes = 0;
  bool is_on_main_thread = true;
};

/// Starts recording. Call it on the main thread. If `settle` is set, each Scope on that thread calls it before it ends,
/// for example to wait for the GPU.
void start_recording(std::function<void()> settle = {});
std::vector<Interval> stop_recording();

class Scope {
 public:
  /// Records the interval from construction to destruction. `name` must be a string literal.
  explicit Scope(const char* name, int64_t bytes = 0);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Interval interval_;
  bool is_recorded_;
};

/// Records an event without a duration.
void mark(const char* name, int64_t bytes);

}  // namespace lockstep::timeline
