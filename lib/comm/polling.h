#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace lockstep {

/// Paces a thread that polls inside MPI, which calls sched_yield() after each look at the network. On a core that
/// also computes, every such call gives away a whole time slice, and the link runs dry. So this file defines
/// sched_yield(): within run() it goes on while there is work and else naps, since a sleeper gets the core back at
/// once. On a core of its own, while its result is awaited, and on all other threads, it is the system's.
class Polling {
 public:
  /// On the polling thread.
  void run(const std::function<void()>& collective);
  /// On any other: the core is free while `wait` blocks.
  void await(const std::function<void()>& wait);
  /// For sched_yield().
  void pause();

 private:
  using Clock = std::chrono::steady_clock;

  bool nap_unless_awaited();

  std::mutex mutex_;
  std::condition_variable awaited_;
  int waiters_ = 0;
  // The polling thread's alone.
  bool shares_core_ = false;
  Clock::time_point resumed_;
};

}  // namespace lockstep
