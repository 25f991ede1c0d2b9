#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "lib/ops/update/update_kernels.h"

namespace lockstep::ops {

/// Gives ranges of the flat buffers their own learning rate and weight decay.
struct UpdateGroups {
  /// Ranges begin and end at multiples of this many values.
  static constexpr int64_t kBlock = kernels::GpuUpdate::kBlock;

  struct Range {
    int64_t begin = 0;
    int64_t end = 0;
    double rate_factor = 1;
    double weight_decay = 0;
  };

  /// The ranges must follow each other, and cover the buffers.
  UpdateGroups(const std::vector<Range>& given, at::Device device);

  std::vector<Range> ranges;  ///< Neighbours with the same factor and decay are joined.
  at::Tensor by_block;        ///< On a GPU, float32 [blocks, 2]: the factor and the decay.
};

/// One step of an optimiser over flat buffers, with PyTorch's mathematics.
struct WeightUpdate {
  using Rule = kernels::GpuUpdate::Rule;

  Rule rule = Rule::sgd;
  at::Tensor weights;
  at::Tensor gradients;
  at::Tensor first_moments;   ///< SGD's momentum buffer, which is undefined without momentum, or Adam's exp_avg.
  at::Tensor second_moments;  ///< Adam's exp_avg_sq.
  at::Tensor lowered;         ///< If it is defined, it gets the new weights in its own 16-bit type.
  at::Tensor learning_rate;
  std::optional<at::Tensor> skip;  ///< A float32 scalar. Nothing changes if it is 1.
  at::Tensor steps;                ///< Adam's number of steps, this one included, as a float32 scalar.
  double first_decay = 0;          ///< SGD's momentum, or Adam's first beta.
  double second_decay = 0;
  double weight_decay = 0;
  double epsilon = 0;
  /// If it is defined, this float64 scalar on the weights' device replaces `first_decay`, so that a CUDA graph can
  /// replay the update with another momentum.
  at::Tensor current_first_decay;
  const UpdateGroups* groups = nullptr;  ///< If it is set, it replaces `weight_decay`.
};

/// On a GPU, one kernel updates the weights and writes `lowered`.
void update_weights(const WeightUpdate& update);
void update_weights_reference(const WeightUpdate& update);

}  // namespace lockstep::ops
