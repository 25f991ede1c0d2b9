#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace lockstep {

/// A thread that runs tasks one after another, in the order in which they were submitted.
class Worker {
 public:
  Worker();

  /// Any thread may call. The future throws what the task threw.
  std::shared_future<void> submit(std::function<void()> task);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::packaged_task<void()>> queue_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

/// For threads that poll. Returns false, at once, when a stop is requested.
bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::milliseconds time);

}  // namespace lockstep
