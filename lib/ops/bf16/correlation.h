#pragma once

// The two operations to which all bfloat16 convolutions and linear layers reduce. Operands are rounded to bfloat16, and
// sums are float32. Neither operation is differentiable.

#include <optional>
#include <vector>

#include "lib/ops/bf16/grid.h"

namespace lockstep::ops::bf16 {

/// One term of a sum: a pixel of a source, `shift` cells away, times a matrix [source channels, output channels].
struct Tap {
  size_t source = 0;
  Axes shift{};
  float* matrix = nullptr;
  int64_t channel_stride = 0;  ///< One of the two strides must be 1.
  int64_t output_stride = 0;
};

/// Each pixel of `pixels` is activation(the sum over `taps` + bias). Pixels outside a source count as zero.
struct Output {
  Pixels pixels;
  std::vector<Tap> taps;
  std::optional<Pixels> bias;  ///< Float32, with a stride of 0 along the axes on which it is constant.
  float slope = 1;             ///< The activation's slope below zero.
};

struct Correlation {
  std::vector<Pixels> sources;
  std::vector<Output> outputs;
  /// Whether the matrices are parts of a model's parameters, so that KeepPackedWeights applies to them.
  bool has_parameters = false;

  /// The smallest grid on which no tap reaches across a margin into other pixels.
  Grid grid() const;
};

/// Writes the outputs. The results do not depend on the number of threads.
void correlate(const Correlation& problem);

/// Reads the only output as a gradient, and writes the gradient of each tap's matrix to that matrix. The channel stride
/// of the matrices must be 1.
void differentiate_matrices(const Correlation& problem);

}  // namespace lockstep::ops::bf16
