#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data_hdf5/batch_plan.h"
#include "lib/data/batch.h"

namespace lockstep {

/// Makes batches ahead of their use on worker threads, and hands them out in order. It has no state to save: to
/// resume, make a loader whose source starts at that step.
class Loader {
 public:
  /// Returns the draws of the next batch, or nothing once there are no more. It is called on the owner's thread.
  using Source = std::function<std::optional<Draws>()>;
  /// Makes one batch. Several worker threads call it at once.
  using Maker = std::function<Batch(const Draws&)>;

  /// With no workers, next() makes the batch itself. At most `ahead` batches wait or are being made.
  Loader(Source source, Maker maker, int workers, int64_t ahead);

  /// Waits for the next batch, and rethrows any error from making it. Returns nothing after the last batch.
  std::optional<Batch> next();

 private:
  void start_workers(int count);
  void request_one();
  void work(const std::stop_token& stop);
  Batch make(const Draws& draws) const;

  Source source_;
  Maker maker_;
  std::deque<std::future<Batch>> in_order_;
  std::mutex mutex_;
  std::condition_variable_any requested_;
  std::deque<std::packaged_task<Batch()>> unclaimed_;
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest is destroyed.
};

/// The micro-batches of one rank in the given steps. `plan` must outlive the source.
Loader::Source training_source(const BatchPlan& plan, Span steps, int rank, int ranks);

}  // namespace lockstep
