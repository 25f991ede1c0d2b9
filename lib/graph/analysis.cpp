#include "lib/graph/analysis.h"

#include "lib/graph/run/operators.h"

namespace lockstep::graph {
namespace {

ValueId weight_of(const Node& node) {
  const Argument* const weight = node.find("weight");
  return weight != nullptr && (node.name.starts_with("aten::conv") || node.name == "aten::linear") ? weight->value
                                                                                                   : kNoValue;
}

bool is_any_marked(const std::vector<Argument>& arguments, const std::vector<bool>& marks) {
  bool found = false;
  for_each_value(arguments, [&](ValueId value) { found |= marks[value]; });
  return found;
}

void mark(const std::vector<Argument>& arguments, std::vector<bool>& marks) {
  for_each_value(arguments, [&](ValueId value) { marks[value] = true; });
}

bool reads_back(const Graph& graph, const Node& node) {
  if (!node.op || node.name.starts_with("aten::sym_")) return false;
  bool found = false;
  for_each_value(node.results, [&](ValueId value) {
    // The symbols of sizes that depend on the data begin with u.
    const auto depends_on_data = [](const Value::Axis& axis) {
      return axis.formula.find("Symbol('u") != std::string::npos;
    };
    found |= !graph[value].is_tensor || std::ranges::any_of(graph[value].axes, depends_on_data);
  });
  // Assigning through a mask first counts its true values.
  if (const Argument* const indices = node.find("indices");
      indices != nullptr && node.name.starts_with("aten::index_put"))
    for_each_value(indices->items, [&](ValueId value) { found |= graph[value].type == at::kBool; });
  const bool checks_its_result =
      node.name.starts_with("aten::linalg_") && !node.name.ends_with("norm") && !node.name.ends_with("_ex");
  return found || checks_its_result || node.is_one_of({"aten::inverse", "aten::multinomial", "aten::ctc_loss"});
}

}  // namespace

TensorRoles::TensorRoles(const Graph& graph) {
  const std::vector<std::optional<size_t>> stored = graph.find_stored();
  std::vector<bool> follows_weights(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId weight = weight_of(node);
    const bool is_later = is_any_marked(node.arguments, follows_weights);
    if (is_later || weight != kNoValue) mark(node.results, follows_weights);
    const std::optional<size_t> tensor =
        weight != kNoValue && node.name != "aten::linear" ? stored[weight] : std::nullopt;
    if (tensor) filters.insert(*tensor);
    if (tensor && !is_later && node.find("groups") != nullptr && node["groups"].is(1)) stems.insert(*tensor);
  }

  std::vector<bool> has_gradient(graph.values.size());
  std::vector<bool> precedes_weights(graph.values.size());
  has_gradient[graph.loss != kNoValue ? graph.loss : graph.logits] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // A write through a view reaches values that are not among the node's results.
    const bool may_be_reached =
        is_any_marked(node->results, has_gradient) || (node->name.ends_with('_') && node->must_run);
    if (may_be_reached && node->has_gradient && node->name != "aten::detach") mark(node->arguments, has_gradient);
    if (is_any_marked(node->results, precedes_weights)) {
      mark(node->arguments, precedes_weights);
    } else if (weight_of(*node) != kNoValue && node->input() != kNoValue) {
      precedes_weights[node->input()] = true;
    }
  }
  for (const auto& [value, tensor] : graph.stored) {
    if (has_gradient[value]) with_gradient.insert(tensor);
    if (!precedes_weights[value]) heads.insert(tensor);
  }
}

ValueId find_features(const Graph& graph) {
  const std::vector<int64_t> definitions = graph.find_definitions();
  std::vector<bool> is_stored(graph.values.size());
  for (const Graph::Stored& stored : graph.stored) is_stored[stored.value] = true;
  for (ValueId value = graph.logits; value != kNoValue && definitions[value] >= 0;) {
    const Node& node = graph.nodes[definitions[value]];
    value = node.input();
    if (is_any_marked(node.arguments, is_stored)) return value != kNoValue && !is_stored[value] ? value : kNoValue;
  }
  return kNoValue;
}

const Node* find_read_back(const Graph& graph) {
  const auto found = std::ranges::find_if(graph.nodes, [&](const Node& node) { return reads_back(graph, node); });
  return found == graph.nodes.end() ? nullptr : &*found;
}

const Node* find_foreign_batch_norm(const Graph& graph) {
  const auto found = std::ranges::find_if(graph.nodes, [](const Node& node) {
    const Argument* const is_training = node.find("training");
    return node.name.find("batch_norm") != std::string::npos && !node.kernel && is_training != nullptr &&
           !is_training->is(0);
  });
  return found == graph.nodes.end() ? nullptr : &*found;
}

}  // namespace lockstep::graph
