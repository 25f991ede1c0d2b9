#pragma once

#include <torch/csrc/autograd/function.h>

#include <memory>
#include <vector>

#include "lib/train/step/flat_parameters.h"
#include "lib/train/step/summation.h"

namespace lockstep {

/// Whether a backward pass is this rank's last one of the step. A bucket's all-reduce starts during the last pass, or
/// otherwise in finish().
enum class Turn { more_follow, last };

/// Sums gradients over micro-batches and ranks into one flat buffer. During the last backward pass it reduces each
/// bucket as soon as it is complete. Buckets are fixed and start in order, so all ranks issue the same collectives
/// whatever their autograd graphs look like. A step is begin(), any number of backward(), and finish(), on one thread.
class Reducer {
 public:
  /// `extra` elements after the gradients travel with the last bucket, for small sums that need no collective of
  /// their own. `parameters` and `comm` must outlive the reducer.
  Reducer(const FlatParameters& parameters, Communicator& comm, int64_t bucket_bytes, int64_t extra,
          SumOrder order = SumOrder::any);
  ~Reducer();
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  /// Zeroes extra(). SumOrder::fixed needs the number of `micro_batches` of all ranks, and needs Turn::last to be
  /// passed for this rank's last micro-batch.
  void begin(int64_t step, int64_t micro_batches = 0);
  void backward(const at::Tensor& loss, Turn turn);
  /// Collective; blocks until the sums are complete. A parameter that got no gradient counts as zero.
  void finish();

  /// The summed gradients, laid out like FlatParameters::values().
  const at::Tensor& gradients() const { return gradients_; }
  /// The extra values. Each micro-batch adds to them before its backward(), and finish() leaves their global sum there.
  const at::Tensor& extra() const { return extra_; }

 private:
  struct Slot {
    at::Tensor parameter;
    at::Tensor gradient;
    size_t bucket = 0;
    bool written = false;  // Whether the current micro-batch has produced this gradient.
    // The parameter holds its accumulator only weakly, and the hook would go with it.
    std::shared_ptr<torch::autograd::Node> accumulator;
    uintptr_t hook = 0;
  };
  struct Bucket {
    at::Tensor values;
    size_t slots = 0;
    size_t awaited = 0;
  };

  void take_gradient(Slot& slot);
  void close_micro_batch();
  void launch_next();

  std::unique_ptr<Summation> summation_;
  at::Tensor gradients_;
  at::Tensor summed_extra_;
  at::Tensor extra_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  size_t launched_ = 0;
  int64_t step_ = 0;
  Turn turn_ = Turn::more_follow;
};

}  // namespace lockstep
