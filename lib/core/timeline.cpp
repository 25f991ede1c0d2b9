#include "lib/core/timeline.h"

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "lib/core/clock.h"

namespace lockstep::timeline {
namespace {

struct Recording {
  std::mutex mutex;
  Stopwatch clock;
  std::thread::id main_thread;
  std::function<void()> settle;
  std::vector<Interval> intervals;
};

std::atomic<bool> is_recording = false;

Recording& recording() {
  static Recording instance;
  return instance;
}

void add(const Interval& interval) {
  const std::scoped_lock lock(recording().mutex);
  recording().intervals.push_back(interval);
}

}  // namespace

void start_recording(std::function<void()> settle) {
  recording().main_thread = std::this_thread::get_id();
  recording().settle = std::move(settle);
  recording().clock.restart();
  is_recording = true;
}

std::vector<Interval> stop_recording() {
  is_recording = false;
  const std::scoped_lock lock(recording().mutex);
  return std::exchange(recording().intervals, {});
}

Scope::Scope(const char* name, int64_t bytes) : is_recorded_(is_recording) {
  if (is_recorded_)
    interval_ = {name, recording().clock.seconds(), 0, bytes, std::this_thread::get_id() == recording().main_thread};
}

Scope::~Scope() {
  if (!is_recorded_ || !is_recording || std::uncaught_exceptions() > 0) return;
  if (interval_.is_on_main_thread && recording().settle) recording().settle();
  interval_.seconds = recording().clock.seconds() - interval_.start;
  add(interval_);
}

void mark(const char* name, int64_t bytes) {
  if (is_recording) add({name, recording().clock.seconds(), 0, bytes});
}

}  // namespace lockstep::timeline
