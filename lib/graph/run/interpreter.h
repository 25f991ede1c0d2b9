#pragma once

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// Fills in each node's `last_uses` and `needs_target`. Call it after the last change to the graph.
void prepare_to_run(Graph& graph);

/// Runs the nodes in order. `values` has an entry for each value of the graph, of which the inputs are set. Afterwards
/// the outputs are set, and all others have been freed after their last use. If the target is not set, the nodes that
/// need it are skipped. An operator's error becomes an InputError that names the node.
void run(const Graph& graph, const Pass& pass, Stack& values);

/// Returns what a batch of these sizes lacks for the graph to be valid, or nothing. A fixed batch size is not checked.
std::optional<std::string> why_unfit(const Graph& graph, at::IntArrayRef sizes);

}  // namespace lockstep::graph
