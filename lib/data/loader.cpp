#include "lib/data/loader.h"

#include <ATen/ATen.h>

#include "lib/core/clock.h"
#include "lib/device/cpu.h"

namespace lockstep {

Loader::Loader(Source source, Maker maker, int workers, int64_t ahead)
    : source_(std::move(source)), maker_(std::move(maker)) {
  start_workers(workers);
  for (int64_t i = 0; workers > 0 && i < ahead; ++i) request_one();
}

// No worker begins before all exist. If the system refuses one, the others would otherwise abort the process inside
// OpenMP, before the cause could be reported.
void Loader::start_workers(int count) {
  const std::scoped_lock lock(mutex_);
  try {
    for (int i = 0; i < count; ++i) workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  } catch (...) {
    for (std::jthread& worker : workers_) worker.request_stop();
    throw;
  }
}

std::optional<Batch> Loader::next() {
  if (workers_.empty()) {
    const std::optional<Draws> draws = source_();
    return draws ? std::optional(make(*draws)) : std::nullopt;
  }
  if (in_order_.empty()) return std::nullopt;
  Batch batch = in_order_.front().get();
  in_order_.pop_front();
  request_one();
  return batch;
}

void Loader::request_one() {
  std::optional<Draws> draws = source_();
  if (!draws) return;
  std::packaged_task<Batch()> task([this, draws = std::move(*draws)] { return make(draws); });
  in_order_.push_back(task.get_future());
  const std::scoped_lock lock(mutex_);
  unclaimed_.push_back(std::move(task));
  requested_.notify_one();
}

void Loader::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (stop.stop_requested()) return;
  compute_serially_on_this_thread();
  while (requested_.wait(lock, stop, [&] { return !unclaimed_.empty(); }) && !stop.stop_requested()) {
    std::packaged_task<Batch()> task = std::move(unclaimed_.front());
    unclaimed_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

Batch Loader::make(const Draws& draws) const {
  const Stopwatch stopwatch;
  Batch batch = maker_(draws);
  batch.seconds_making = stopwatch.seconds();
  batch.samples = std::ssize(draws);
  batch.stands_in = draws.front().stands_in;
  batch.seed = draws.front().key;
  batch.keys = at::empty({batch.samples}, at::kLong);
  std::ranges::transform(draws, batch.keys.data_ptr<int64_t>(),
                         [](const Draw& draw) { return static_cast<int64_t>(draw.key); });
  return batch;
}

Loader::Source training_source(const BatchPlan& plan, Span steps, int rank, int ranks) {
  // A rank that is idle in full steps may still get work in a short one, so every step is looked at.
  return [&plan, steps, rank, ranks, taken = int64_t{0}]() mutable -> std::optional<Draws> {
    for (; steps.begin < steps.end; ++steps.begin, taken = 0) {
      const Span mine = share_of(plan.micro_batches_in(steps.begin), rank, ranks);
      if (taken < mine.size()) return plan.draws(steps.begin, mine.begin + taken++);
    }
    return std::nullopt;
  };
}

}  // namespace lockstep
