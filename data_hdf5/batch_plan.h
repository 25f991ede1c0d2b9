#pragma once

// How the sample order is cut into steps and micro-batches, and which of them a rank takes.

#include <cstdint>
#include <memory>
#include <vector>

#include "data_hdf5/sample_order.h"

namespace lockstep {

enum class Purpose { train, validate };

/// A request for one sample.
struct Draw {
  int64_t index = 0;         ///< The sample's index in the split.
  int64_t slot = 0;          ///< The sample's position in the global batch.
  int64_t global_batch = 0;  ///< The number of samples in this step.
  Key key = 0;               ///< The seed of all random choices for this sample.
  Purpose purpose = Purpose::train;
  bool stands_in = false;  ///< A placeholder in an empty share: it is computed, but has zero weight.
  bool interim = false;    ///< Part of a validation before the run's final one, where a cheaper estimate is enough.
  double progress = 1;     ///< The fraction of the run's steps that come before this sample's.
};

using Draws = std::vector<Draw>;

struct BatchRules {
  int64_t global_batch = 0;
  int64_t micro_batch = 0;
  bool drop_last = false;
  bool replacement = false;
  int64_t steps_per_epoch = 0;  ///< Only for sampling with replacement; 0 draws as many samples as the split has.
  /// If positive, each step is divided into this many micro-batches (shares) of nearly equal size, and `micro_batch` is
  /// ignored. An empty share gets a placeholder sample.
  int shares = 0;
};

struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

/// Divides `count` items into consecutive ranges, and returns the range of `rank`. The sizes of the ranges differ by at
/// most one, and may be zero.
Span share_of(int64_t count, int rank, int ranks);

/// Decides which samples make up each step and micro-batch. Steps are counted from 0 across all epochs.
class BatchPlan {
 public:
  BatchPlan(int64_t samples, int64_t seed, const BatchRules& rules);

  /// Tells the plan how many steps the run has, from which it computes Draw::progress.
  void set_total_steps(int64_t steps) { total_steps_ = steps; }
  /// Draws with replacement from now on: first one of the `classes`, which list their samples and are all equally
  /// likely, and then one of its samples. Epochs keep their length.
  void balance(std::vector<std::vector<int64_t>> classes);

  int64_t global_batch() const { return rules_.global_batch; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// The number of samples that each epoch drops: a short last batch under drop_last, or a last batch of one sample.
  int64_t dropped_samples() const;

  int64_t samples_in(int64_t step) const;
  /// The total number of samples in all steps before `step`.
  int64_t samples_before(int64_t step) const;

  /// The number of micro-batches in `step`. A single leftover sample joins the previous micro-batch, because batch norm
  /// cannot train on one sample.
  int64_t micro_batches_in(int64_t step) const;
  Draws draws(int64_t step, int64_t micro_batch) const;

 private:
  int64_t sample_at(int64_t epoch, int64_t position) const;

  SampleOrder order_;
  BatchRules rules_;
  int64_t samples_;
  int64_t epoch_samples_;
  int64_t steps_per_epoch_;
  int64_t total_steps_ = 0;
  std::shared_ptr<const std::vector<std::vector<int64_t>>> classes_;
};

/// Returns batch `number` of a validation: consecutive samples, with random keys that are the same in every epoch and
/// run.
Draws validation_draws(int64_t samples, int64_t batch, int64_t number);

}  // namespace lockstep
