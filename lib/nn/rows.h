#pragma once

// Layers for ragged batches, whose samples are runs of rows with their channels last.

#include <ATen/Context.h>

#include "lib/nn/layers.h"
#include "lib/ops/edge_products.h"

namespace lockstep::nn {

/// While it lives, this thread's products keep all of float32's digits, whatever autocast and TF32 would do.
struct AllDigits {
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32;
};

/// A linear map of [rows, inputs], initialised as PyTorch does.
class RowLinear : public Module {
 public:
  RowLinear(int64_t inputs, int64_t outputs, bool has_bias);

  at::Tensor forward(const at::Tensor& input, bool relu = false) const;
  /// Never in a lower precision, whose steps at 100 are half a unit.
  at::Tensor forward_exactly(const at::Tensor& input, bool relu = false) const;
  /// Without the bias, of an input that stands for the channels from `first` on.
  at::Tensor forward_part(const at::Tensor& input, int64_t first) const;
  /// The same for input[rows], with as few products as can be.
  at::Tensor forward_part(const at::Tensor& input, int64_t first, const at::Tensor& rows) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// Without bias, for [N, T, inputs].
class SequenceConvolution : public Module {
 public:
  SequenceConvolution(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride);
  at::Tensor forward(const at::Tensor& input) const { return ops::sequence_convolution(input, weight, stride_); }

  at::Tensor weight;

 private:
  int64_t stride_;
};

/// A linear map without bias for each set of edges, summed at the receivers.
class EdgeConvolution : public Module {
 public:
  EdgeConvolution(int64_t sets, int64_t width);
  at::Tensor forward(const at::Tensor& input, const ops::EdgeSets& edges) const {
    return ops::edge_products(input, weight, edges);
  }

  at::Tensor weight;  ///< [sets, outputs, inputs]
};

/// PyTorch's GroupNorm of one group, which for [rows, C] is its LayerNorm.
class RowNorm : public Module {
 public:
  explicit RowNorm(int64_t channels);
  /// activation(norm(input) + residual)
  at::Tensor forward(const at::Tensor& input, bool relu, const at::Tensor& residual = {}) const;

  at::Tensor weight;
  at::Tensor bias;
};

}  // namespace lockstep::nn
