#pragma once

// Kernels that take the arguments of scaled_dot_product_attention.

#include "lib/graph/graph.h"

namespace lockstep::graph {

constexpr std::string_view kAttention = "aten::scaled_dot_product_attention";

/// For attention without dropout, on a CPU.
at::Tensor attend(const Stack& arguments);

at::Tensor attend_with_dropout(const Stack& arguments,
                               const std::function<at::Tensor(const at::Tensor& weights, double probability)>& drop);

}  // namespace lockstep::graph
