#pragma once

// Questions about a graph whose nodes are not yet fused. Tensors are named by their index in ModelFile::tensors.

#include <set>

#include "lib/graph/graph.h"

namespace lockstep::graph {

struct TensorRoles {
  explicit TensorRoles(const Graph& graph);

  std::set<size_t> with_gradient;  ///< Those that the gradient of the loss, or else of the logits, can reach.
  std::set<size_t> filters;        ///< The weights of convolutions.
  std::set<size_t> stems;          ///< The weights of the convolutions before which there is no layer with weights.
  std::set<size_t> heads;          ///< The tensors of the layers after which there is no layer with weights.
};

/// Follows first arguments back from the logits to a node that has a stored tensor among its arguments, and returns
/// that node's input, or kNoValue.
ValueId find_features(const Graph& graph);

/// The first node that makes the host wait for a value from the GPU, or null.
const Node* find_read_back(const Graph& graph);

/// The first batch norm in training mode that has no kernel of ours, or null.
const Node* find_foreign_batch_norm(const Graph& graph);

}  // namespace lockstep::graph
