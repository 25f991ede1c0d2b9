#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/core/clock.h"
#include "lib/device/device.h"

namespace lockstep {

/// A thread that monitors the collectives queued on the GPU, and aborts the job if one fails or times out. Without it,
/// a collective whose peer or network has failed usually never ends, and the host hangs when it next waits for the GPU.
class StreamWatch {
 public:
  /// Returns the transport's error, if there is one. It is called on the monitoring thread and must not block.
  using Probe = std::function<std::optional<std::string>()>;

  /// `device` and `alarm` must outlive it.
  StreamWatch(const Device& device, double timeout_seconds, Probe probe, Alarm& alarm);

  /// Requires the event `done` to complete within the timeout, counted from when all earlier events have completed.
  void expect(Event done, Label label);

 private:
  struct Expected {
    Event done;
    Label label;
  };

  void watch(const std::stop_token& stop);
  void check();

  const Device& device_;
  double timeout_seconds_;
  Probe probe_;
  Alarm& alarm_;
  std::mutex mutex_;
  std::deque<Expected> expected_;
  Stopwatch since_progress_;
  std::jthread thread_;  // Declared last, so that the thread stops before the other members are destroyed.
};

}  // namespace lockstep
