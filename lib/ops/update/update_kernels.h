#pragma once

// The GPU kernels that collect gradients and update the weights.

#include "lib/ops/gpu/number_type.h"

namespace lockstep::kernels {

/// Many copies or additions in one launch. No two of them may write to the same address.
struct GpuWrites {
  static constexpr int kMost = 120;  ///< A kernel's arguments may take 4 KiB.
  static constexpr int kValuesPerBlock = 2048;

  /// to = scale * from, or to += scale * from
  struct Write {
    const void* from;  ///< If it is null, all its values are 1.
    float* to;
    int values;
    float scale;
    int end_block;  ///< The number of blocks that this write and those before it take.
    NumberType type;
    bool adds;
  };

  Write writes[kMost];  // NOLINT(*-avoid-c-arrays): std::array is not for device code.
  int count;
};

/// One step of an optimiser, with PyTorch's mathematics, which can also store the new weights in 16 bits. All arrays
/// have `count` values, which is a multiple of 4, and are aligned to kWideBytes.
struct GpuUpdate {
  enum class Rule { sgd, nesterov, adam, adamw };
  static constexpr int kBlock = 16;

  Rule rule;
  int64_t count;
  float* weights;
  const float* gradients;
  float* first_moments;   ///< SGD's momentum buffer, which may be null, or Adam's exp_avg.
  float* second_moments;  ///< Adam's exp_avg_sq.
  NumberType lowered_type;
  void* lowered;  ///< May be null.
  const float* learning_rate;
  const float* skip;   ///< Nothing changes if it is 1. May be null.
  const float* steps;  ///< Adam's number of steps, this one included.
  double first_decay;  ///< SGD's momentum, or Adam's first beta.
  double second_decay;
  float weight_decay;
  float epsilon;
  const double* current_first_decay;  ///< If it is not null, it replaces `first_decay`.
  /// If it is not null, it has a factor on the learning rate, and a weight decay, for each kBlock values.
  const float* by_block = nullptr;
};

const char* launch(const GpuWrites& problem, void* stream);
const char* launch(const GpuUpdate& problem, void* stream);

}  // namespace lockstep::kernels
