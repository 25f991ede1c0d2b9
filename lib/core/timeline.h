#pragma once

// What each thread did when, while a benchmark asks for it. At other times a scope costs one load.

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

/// On the main thread. There, each scope calls `settle` before it ends, if that is set: it may wait for a GPU.
void start_recording(std::function<void()> settle = {});
std::vector<Interval> stop_recording();

class Scope {
 public:
  /// `name` must be a literal.
  explicit Scope(const char* name, int64_t bytes = 0);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Interval interval_;
  bool is_recorded_;
};

/// A moment.
void mark(const char* name, int64_t bytes);

}  // namespace lockstep::timeline
