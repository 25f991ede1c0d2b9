#pragma once

// The kernels that use_tuned_kernels() gives to nodes. Each factory returns nothing for a node that it cannot serve.

#include "lib/graph/graph.h"
#include "lib/ops/activation.h"

namespace lockstep::graph {

/// What is fused into a node after its own operation. The residual is the node's last argument.
struct Ending {
  bool has_residual = false;
  bool shares_residual = false;  ///< Another node reads the residual too.
  ops::Activation activation = ops::Activation::none;

  at::Tensor residual(const Stack& arguments) const {
    return has_residual ? arguments.back().toTensor() : at::Tensor();
  }
};

/// Makes the kernel once its ending is known.
using FusedKernel = std::function<Kernel(const Ending&)>;

// In norms.cpp.
FusedKernel norm_kernel(const Node& node, const Graph& graph);
Kernel layer_norm_kernel(const Node& node, const Graph& graph);

// In products.cpp.
FusedKernel convolution_kernel(const Node& node, const Graph& graph);
FusedKernel linear_kernel(const Node& node, const Graph& graph);
Kernel product_kernel(const Node& node, const Graph& graph);
/// The arguments are a tensor, and then `factors` small tensors that multiply it by sample or by channel.
Kernel scaling_kernel(size_t factors, const Ending& ending);

// In pooling.cpp.
Kernel pooling_kernel(const Node& node, const Graph& graph);
Kernel mean_kernel(const Node& node, const Graph& graph);
Kernel upsampling_kernel(const Node& node);

/// Returns a constant list of integers with one entry for each of `axes` axes, where one entry stands for all.
inline std::optional<std::vector<int64_t>> for_each_axis(const Argument& argument, size_t axes) {
  if (!argument.is_constant() || !argument.constant.isIntList()) return std::nullopt;
  std::vector<int64_t> values = argument.constant.toIntVector();
  if (values.size() == 1) values.resize(axes, values.front());
  return values.size() == axes ? std::optional(values) : std::nullopt;
}

}  // namespace lockstep::graph
