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

  /// Queues a task. Any thread may call it. The future rethrows any exception of the task.
  std::shared_future<void> submit(std::function<void()> task);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::packaged_task<void()>> queue_;
  std::jthread thread_;  // Declared last, so that the thread stops before the other members are destroyed.
};

/// Sleeps for `time`, for threads that poll. Returns false immediately when a stop is requested.
bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::milliseconds time);

}  // namespace lockstep
