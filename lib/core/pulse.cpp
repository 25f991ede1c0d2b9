#include "lib/core/pulse.h"

#include <atomic>
#include <mutex>

namespace lockstep::pulse {
namespace {

std::atomic<uint64_t> beats = 0;
std::mutex mutex;
Reading now;
std::optional<Activity> on_gpu;
int waiters = 0;  // One collective may wait for another, on a second thread.

}  // namespace

void beat() { beats.fetch_add(1, std::memory_order_relaxed); }

void enter(Activity activity, Pace pace) {
  const std::scoped_lock lock(mutex);
  now.activity = activity;
  now.pace = pace;
  beat();
}

Waiting::Waiting(Activity collective) {
  const std::scoped_lock lock(mutex);
  ++waiters;
  now.awaited = collective;
  beat();
}

Waiting::~Waiting() {
  const std::scoped_lock lock(mutex);
  if (--waiters == 0) now.awaited.reset();
  now.seconds_waited += stopwatch_.seconds();
  beat();
}

void set_awaited_on_gpu(std::optional<Activity> collective) {
  const std::scoped_lock lock(mutex);
  on_gpu = collective;
}

void set_watched() {
  const std::scoped_lock lock(mutex);
  now.is_watched = true;
}

Reading read() {
  const std::scoped_lock lock(mutex);
  Reading reading = now;
  if (on_gpu) reading.awaited = on_gpu;  // The host runs ahead of the GPU, so the GPU's collective is the older one.
  reading.beats = beats.load(std::memory_order_relaxed);
  return reading;
}

}  // namespace lockstep::pulse
