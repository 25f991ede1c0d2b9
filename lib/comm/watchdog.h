#pragma once

#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/topology.h"
#include "lib/comm/verdict.h"

namespace lockstep {

/// Ends a job that hangs, and names the rank at fault. A thread on each rank sends heartbeats to rank 0 over a separate
/// communicator, and rank 0 decides whether the job hangs. If rank 0 goes silent, the others send their
/// heartbeats to a few deputies, and the lowest deputy that responds decides.
class Watchdog {
 public:
  /// Collective; MPI must be running. `alarm` must outlive it.
  explicit Watchdog(Alarm& alarm);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// Starts watching, or changes the deadlines. All ranks call it, on the main thread.
  void watch(const Deadlines& deadlines, const Topology& topology);

  /// Whether any rank has received a stop signal. The answer may be a second late, and so may differ between ranks.
  bool has_heard_of_signal() const;

  /// Makes has_heard_of_signal() true on all ranks, for a request to stop that is no signal. Any thread may call it.
  void announce_stop();

  /// Stops the watchdog. Collective. It must be the last call, and is skipped if the job has failed.
  void close();

 private:
  class Watch;
  std::unique_ptr<Watch> watch_;
};

}  // namespace lockstep
