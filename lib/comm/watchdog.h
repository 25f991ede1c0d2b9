#pragma once

#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/topology.h"
#include "lib/comm/verdict.h"

namespace lockstep {

/// Ends a job that hangs, and names the rank at fault. A thread on each rank sends the process's pulse to rank 0, on
/// a communicator of its own, and rank 0 judges. If that falls silent while others wait, they call to each other, and
/// the lowest that answers judges.
class Watchdog {
 public:
  /// Collective; MPI must be running. `alarm` must outlive it.
  explicit Watchdog(Alarm& alarm);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// Starts watching, or changes the deadlines. All ranks call it, on the main thread.
  void watch(const Deadlines& deadlines, const Topology& topology);

  /// Whether any rank has caught a stop signal. It may be a second late, and so differ between ranks.
  bool has_heard_of_signal() const;

  /// Collective, and the last call, unless the job has failed.
  void close();

 private:
  class Watch;
  std::unique_ptr<Watch> watch_;
};

}  // namespace lockstep
