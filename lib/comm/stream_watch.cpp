#include "lib/comm/stream_watch.h"

#include <c10/util/Exception.h>

#include "lib/core/pulse.h"
#include "lib/core/worker.h"

namespace lockstep {

StreamWatch::StreamWatch(const Device& device, double timeout_seconds, Probe probe, Alarm& alarm)
    : device_(device),
      timeout_seconds_(timeout_seconds),
      probe_(std::move(probe)),
      alarm_(alarm),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void StreamWatch::expect(Event done, Label label) {
  const std::scoped_lock lock(mutex_);
  if (expected_.empty()) since_progress_.restart();
  expected_.push_back({std::move(done), label});
}

void StreamWatch::watch(const std::stop_token& stop) {
  try {
    device_.enter_on_this_thread();
    while (sleep_unless_stopped(stop, std::chrono::milliseconds(100))) check();
    pulse::set_awaited_on_gpu(std::nullopt);
  } catch (const c10::Error& error) {
    alarm_.raise(ExitStatus::failed, error.what_without_backtrace());
  } catch (const std::exception& error) {
    alarm_.raise(ExitStatus::failed, error.what());
  }
}

void StreamWatch::check() {
  const std::optional<std::string> error = probe_();
  const std::scoped_lock lock(mutex_);
  for (; !expected_.empty() && expected_.front().done.has_passed(); expected_.pop_front()) {
    since_progress_.restart();
    pulse::beat();
  }
  pulse::set_awaited_on_gpu(
      expected_.empty() ? std::nullopt
                        : std::optional(pulse::Activity{expected_.front().label.phase, expected_.front().label.step}));
  if (error) fail("{}{}", expected_.empty() ? "" : expected_.front().label.text() + ": ", *error);
  // If a watchdog is running, leave the timeout to it: it knows whether other ranks are merely slow, and can name one.
  if (!expected_.empty() && since_progress_.seconds() > timeout_seconds_ && !pulse::read().is_watched) {
    fail(
        "{} has not ended within train.timeout_seconds={}: a rank is stalled or unreachable. NCCL_DEBUG=INFO shows how "
        "the ranks connect; if the hang is always in the CUDA graph, try train.graph=false",
        expected_.front().label.text(), timeout_seconds_);
  }
}

}  // namespace lockstep
