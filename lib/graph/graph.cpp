#include "lib/graph/graph.h"

#include "lib/core/error.h"

namespace lockstep::graph {

std::vector<int64_t> Value::sizes() const {
  std::vector<int64_t> sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), &Axis::size);
  return sizes;
}

double Value::elements() const {
  double count = 1;
  for (const Axis& axis : axes) count *= static_cast<double>(axis.size);
  return count;
}

bool Argument::is(double number) const {
  return is_constant() && (constant.isInt() || constant.isDouble() || constant.isBool()) &&
         constant.toScalar().toDouble() == number;
}

const Argument* Node::find(std::string_view argument) const {
  const auto index = op ? op->schema().argumentIndexWithName(argument) : std::nullopt;
  return index ? &arguments.at(*index) : nullptr;
}

const Argument& Node::operator[](std::string_view argument) const {
  const Argument* const found = find(argument);
  if (found == nullptr) bad_input("{} has no argument '{}'", describe(), argument);
  return *found;
}

std::string Node::describe() const {
  return name + (layer.empty() ? "" : " in " + layer) + (source.empty() ? "" : " at " + source);
}

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return std::ssize(values) - 1;
}

std::vector<ValueId> Graph::outputs() const {
  std::vector<ValueId> all{logits};
  if (loss != kNoValue) all.push_back(loss);
  if (features != kNoValue) all.push_back(features);
  for (const Stored& update : updates) all.push_back(update.value);
  return all;
}

std::vector<int64_t> Graph::count_uses() const {
  std::vector<int64_t> uses(values.size());
  for (const Node& node : nodes) for_each_value(node.arguments, [&](ValueId value) { ++uses[value]; });
  for (const ValueId value : outputs()) ++uses[value];
  return uses;
}

std::vector<int64_t> Graph::find_definitions() const {
  std::vector<int64_t> definitions(values.size(), -1);
  for (int64_t i = 0; i < std::ssize(nodes); ++i)
    for_each_value(nodes[i].results, [&](ValueId value) { definitions[value] = i; });
  return definitions;
}

std::vector<std::optional<size_t>> Graph::find_stored() const {
  std::vector<std::optional<size_t>> tensors(values.size());
  for (const auto& [value, tensor] : stored) tensors[value] = tensor;
  return tensors;
}

void Graph::replace_uses(const std::map<ValueId, ValueId>& replacements) {
  const auto replace = [&](ValueId& value) {
    while (replacements.contains(value)) value = replacements.at(value);
  };
  for (Node& node : nodes) for_each_value(node.arguments, replace);
  replace(logits);
  replace(loss);
  for (Stored& update : updates) replace(update.value);
}

void Graph::drop_cleared_nodes() {
  std::erase_if(nodes, [](const Node& node) { return node.name.empty(); });
}

}  // namespace lockstep::graph
