#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/operators.h"

namespace lockstep::graph {

void derive_evaluation(Graph& graph) {
  graph.updates.clear();
  for (Node& node : graph.nodes) {
    // A norm without running statistics uses those of its input in evaluation too.
    if (const Argument* const mean = node.find("running_mean"); mean != nullptr && mean->is_none()) continue;
    for (const char* name : {"train", "training", "use_input_stats"}) {
      if (Argument* const flag = node.find(name)) *flag = {.constant = false};
    }
    if (Argument* const probability = node.find("dropout_p")) *probability = {.constant = 0.0};
    // Stochastic depth divides its mask by the probability, so the mask's expected value makes it the identity.
    const bool is_in_place = node.name == "aten::bernoulli_" && node.overload() == "float";
    if (is_in_place || (node.name == "aten::bernoulli" && node.overload() == "p")) {
      node.arguments.resize(2);
      change_operator(node, is_in_place ? "aten::fill_" : "aten::fill", "Scalar");
    }
  }
}

void drop_identities(Graph& graph) {
  std::map<ValueId, ValueId> replacements;
  for (Node& node : graph.nodes) {
    const bool is_dropout = node.name.find("dropout") != std::string::npos && node.find("p") != nullptr &&
                            node.find("train") != nullptr && node.result() != kNoValue && node.input() != kNoValue;
    if (is_dropout && (node["p"].is(0) || node["train"].is(0))) {
      replacements[node.result()] = node.input();
      node.name.clear();
    }
    if (node.name == "aten::_assert_tensor_metadata" && node.result() == kNoValue) node.name.clear();
  }
  graph.drop_cleared_nodes();
  graph.replace_uses(replacements);
}

void drop_final_upsampling(Graph& graph) {
  const int64_t last = graph.find_definitions()[graph.logits];
  if (last < 0 || graph[graph.logits].rank() != 4 || graph[graph.batch].rank() != 4) return;
  const Node& node = graph.nodes[last];
  if (node.name != "aten::upsample_bilinear2d" || node.overload() != "vec" || !node["align_corners"].is(0) ||
      node.input() == kNoValue)
    return;
  const auto has_size_of_batch = [&](size_t axis) {
    return graph[graph.logits].axes[axis] == graph[graph.batch].axes[axis];
  };
  const bool is_written = std::any_of(graph.nodes.begin() + last, graph.nodes.end(),
                                      [](const Node& later) { return !written_arguments(later).empty(); });
  if (has_size_of_batch(2) && has_size_of_batch(3) && node["scale_factors"].is_none() && !is_written)
    graph.logits = node.input();
}

void drop_unused_nodes(Graph& graph) {
  std::vector<bool> is_used(graph.values.size());
  for (const ValueId value : graph.outputs()) is_used[value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // An operator without results is an assertion.
    bool is_needed = node->must_run || (node->op && node->op->schema().returns().empty());
    for_each_value(node->results, [&](ValueId value) { is_needed |= is_used[value]; });
    if (is_needed) {
      for_each_value(node->arguments, [&](ValueId value) { is_used[value] = true; });
    } else {
      node->name.clear();
    }
  }
  graph.drop_cleared_nodes();
}

}  // namespace lockstep::graph
