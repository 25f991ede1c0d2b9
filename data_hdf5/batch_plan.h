#pragma once

// How the sample order is cut into steps and micro-batches, and which of them a rank takes.

#include <cstdint>
#include <vector>

#include "data_hdf5/sample_order.h"

namespace lockstep {

enum class Purpose { train, validate };

/// A request for one sample.
struct Draw {
  int64_t index = 0;         ///< In the split.
  int64_t slot = 0;          ///< In the global batch.
  int64_t global_batch = 0;  ///< The slots of this step.
  Key key = 0;               ///< The source of all its randomness.
  Purpose purpose = Purpose::train;
  bool stands_in = false;  ///< For an empty share: it is computed on, but counts for nothing.
  bool interim = false;    ///< Of a validation before the run's last, where a cheaper estimate may do.
};

using Draws = std::vector<Draw>;

struct BatchRules {
  int64_t global_batch = 0;
  int64_t micro_batch = 0;
  bool drop_last = false;
  bool replacement = false;
  int64_t steps_per_epoch = 0;  ///< With replacement; 0 for as many draws as there are samples.
  /// If set, a step has this many micro-batches, as equal as can be, whatever `micro_batch`. An empty one has a
  /// stand-in.
  int shares = 0;
};

struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

/// The run of `count` things that falls to one of `ranks`. Runs differ by at most one, and may be empty.
Span share_of(int64_t count, int rank, int ranks);

/// Steps are counted from 0 through all epochs.
class BatchPlan {
 public:
  BatchPlan(int64_t samples, int64_t seed, const BatchRules& rules);

  int64_t global_batch() const { return rules_.global_batch; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// What each epoch leaves out: a short last batch under drop_last, or a last batch of one sample.
  int64_t dropped_samples() const;

  int64_t samples_in(int64_t step) const;
  /// The samples in all the steps before this one.
  int64_t samples_before(int64_t step) const;

  /// A single sample left over joins the micro-batch before it, because batch norm cannot train on one.
  int64_t micro_batches_in(int64_t step) const;
  Draws draws(int64_t step, int64_t micro_batch) const;

 private:
  SampleOrder order_;
  BatchRules rules_;
  int64_t samples_;
  int64_t epoch_samples_;
  int64_t steps_per_epoch_;
};

/// Batch `number` of a validation: consecutive samples, with keys that are the same in every epoch and run.
Draws validation_draws(int64_t samples, int64_t batch, int64_t number);

}  // namespace lockstep
