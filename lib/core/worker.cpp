#include "lib/core/worker.h"

namespace lockstep {

Worker::Worker() : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::shared_future<void> Worker::submit(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  queued_.notify_one();
  return queue_.emplace_back(std::move(task)).get_future().share();
}

void Worker::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    std::packaged_task<void()> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::milliseconds time) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  return !std::condition_variable_any().wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
}

}  // namespace lockstep
