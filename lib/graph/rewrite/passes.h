#pragma once

// The passes that turn an exported graph into one that runs on the tuned kernels, in the order in which they run. None
// changes the mathematics. Each throws an InputError for a graph that it cannot handle.

#include <memory>

#include "lib/graph/model_file.h"
#include "lib/nn/layers.h"

namespace lockstep::graph {

using Tensors = std::vector<StoredTensor>;

// In simplify.cpp.

/// Puts dropout, stochastic depth and the norms into evaluation mode, for a file that has only one graph.
void derive_evaluation(Graph& graph);
/// Removes checks of number types and devices, which the run may change, and dropout that drops nothing.
void drop_identities(Graph& graph);

// In norms.cpp.

/// Gives each batch norm in training mode an nn::BatchNorm, through which the trainer synchronises it. If only that
/// norm uses its running statistics, the layer takes them over, and the graph no longer writes them.
std::vector<std::shared_ptr<nn::BatchNorm>> adopt_batch_norms(Graph& graph, const Tensors& tensors);

// In layouts.cpp.

/// Makes the graph valid for tensors in any memory layout, so that the kernels can keep channels last. Operations in
/// place become plain ones where nothing could see the difference. Elsewhere they write to a copy in the exported
/// layout, and such a copy of a buffer joins Graph::updates.
void free_layouts(Graph& graph, const Tensors& tensors);

// In simplify.cpp.

/// Removes a last bilinear upsampling to the size of the batch, for a family that upsamples the logits itself.
void drop_final_upsampling(Graph& graph);
void drop_unused_nodes(Graph& graph);

// In random.cpp.

/// Takes the random numbers of dropout and the like from the samples' keys.
void key_random_numbers(Graph& graph);

// In layers.cpp.

/// Gives the nodes their tuned kernels, and fuses each with the residual and the activation that follow it.
void use_tuned_kernels(Graph& graph);

}  // namespace lockstep::graph
