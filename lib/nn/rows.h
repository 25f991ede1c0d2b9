#pragma once

// Layers for ragged batches, in which each sample is a range of consecutive rows, with channels last.

#include <ATen/Context.h>

#include "lib/nn/layers.h"
#include "lib/ops/edge_products.h"

namespace lockstep::nn {

/// Disables autocast and TF32 on this thread for its lifetime, so that matrix multiplications keep full float32
/// precision.
struct AllDigits {
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32;
};

/// A linear layer for [rows, inputs], with PyTorch's default initialisation.
class RowLinear : public Module {
 public:
  RowLinear(int64_t inputs, int64_t outputs, bool has_bias);

  at::Tensor forward(const at::Tensor& input, bool relu = false) const;
  /// Like forward(), but never in reduced precision: bfloat16 resolves a value near 100 only to 0.5.
  at::Tensor forward_exactly(const at::Tensor& input, bool relu = false) const;
  /// Multiplies `input` by the weight's columns from `first` on, without the bias. Use it for one part of a
  /// concatenation.
  at::Tensor forward_part(const at::Tensor& input, int64_t first) const;
  /// Returns forward_part(input[rows], first). It gathers before or after multiplying, whichever multiplies fewer rows.
  at::Tensor forward_part(const at::Tensor& input, int64_t first, const at::Tensor& rows) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// A 1D convolution without bias, for [N, T, inputs].
class SequenceConvolution : public Module {
 public:
  SequenceConvolution(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride);
  at::Tensor forward(const at::Tensor& input) const { return ops::sequence_convolution(input, weight, stride_); }

  at::Tensor weight;

 private:
  int64_t stride_;
};

/// A graph convolution: each set of edges has its own linear map without bias, and the results are summed at the
/// receiving nodes.
class EdgeConvolution : public Module {
 public:
  EdgeConvolution(int64_t sets, int64_t width);
  at::Tensor forward(const at::Tensor& input, const ops::EdgeSets& edges) const {
    return ops::edge_products(input, weight, edges);
  }

  at::Tensor weight;  ///< [sets, outputs, inputs]
};

/// PyTorch's GroupNorm with one group, which for [rows, C] equals LayerNorm.
class RowNorm : public Module {
 public:
  explicit RowNorm(int64_t channels);
  /// activation(norm(input) + residual)
  at::Tensor forward(const at::Tensor& input, bool relu, const at::Tensor& residual = {}) const;

  at::Tensor weight;
  at::Tensor bias;
};

}  // namespace lockstep::nn
