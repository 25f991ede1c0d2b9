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

/// A collective on a GPU whose peer or network has failed usually never ends, and the host hangs in whatever it next
/// asks of the card. This thread follows the collectives in flight, and raises the alarm instead.
class StreamWatch {
 public:
  /// Gives the transport's error, if it has one. Called on the watch's thread; it must not block.
  using Probe = std::function<std::optional<std::string>()>;

  /// `device` and `alarm` must outlive it.
  StreamWatch(const Device& device, double timeout_seconds, Probe probe, Alarm& alarm);

  /// `done` must pass within the timeout, counted from when all that were expected before it have passed.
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
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep
