#pragma once

#include <torch/csrc/autograd/function.h>

#include <memory>
#include <vector>

#include "lib/comm/communicator.h"
#include "lib/train/flat_parameters.h"

namespace lockstep {

/// Whether a backward pass is this rank's last of the step. Buckets leave during the last alone, or else at finish().
enum class Turn { more_follow, last };

/// Sums gradients over micro-batches and ranks into one flat buffer. During the last backward pass it reduces each
/// bucket as soon as that is complete. Buckets are fixed and go in order, so all ranks issue the same collectives
/// whatever their graphs do. A step is begin(), any number of backward(), and finish(), on one thread.
class Reducer {
 public:
  /// `extra` elements after the gradients travel with the last bucket, for small sums that need no collective of
  /// their own. `parameters` and `comm` must outlive the reducer.
  Reducer(const FlatParameters& parameters, Communicator& comm, int64_t bucket_bytes, int64_t extra);
  ~Reducer();
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  /// Zeroes extra().
  void begin(int64_t step);
  void backward(const at::Tensor& loss, Turn turn);
  /// Collective; blocks until the sums are complete. A parameter that got no gradient counts as zero.
  void finish();

  /// Laid out like the parameters.
  const at::Tensor& gradients() const { return gradients_; }
  const at::Tensor& extra() const { return extra_; }

 private:
  struct Slot {
    at::Tensor parameter;
    at::Tensor gradient;
    size_t bucket = 0;
    bool written = false;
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
  void launch_next();

  Communicator& comm_;
  at::Tensor gradients_;
  at::Tensor extra_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  std::vector<Pending> launched_;
  int64_t step_ = 0;
  Turn turn_ = Turn::more_follow;
};

}  // namespace lockstep
