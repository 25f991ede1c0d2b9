#include "lib/graph/coverage.h"

#include <fmt/format.h>

#include "lib/graph/rewrite/attention.h"
#include "lib/graph/run/operators.h"

namespace lockstep::graph {
namespace {

/// The size of one axis of an argument, counted from the end if it is negative, or 1 if there is no such axis.
double size_of(const Graph& graph, const Argument& argument, int64_t axis) {
  const int64_t rank = argument.value == kNoValue ? 0 : graph[argument.value].rank();
  return axis < -rank || axis >= rank
             ? 1
             : std::max(1.0, static_cast<double>(graph[argument.value].axes[(axis + rank) % rank].size));
}

double elements_of(const Graph& graph, const Argument& argument) {
  double count = 0;
  const std::span one(&argument, 1);
  for_each_value(one, [&](ValueId value) { count += graph[value].is_tensor ? graph[value].elements() : 0; });
  return count;
}

/// The product of the sizes of all the equation's letters.
double terms_of_einsum(const Graph& graph, const Node& node) {
  std::map<char, double> sizes;
  const std::vector<Argument>& operands = node["tensors"].items;
  const std::string equation = node["equation"].constant.isString() ? node["equation"].constant.toStringRef() : "";
  size_t operand = 0;
  int64_t axis = 0;
  for (const char letter : equation.substr(0, equation.find('-'))) {
    if (letter == ',') std::tie(operand, axis) = std::pair(operand + 1, 0);
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0 && operand < operands.size())
      sizes[letter] = size_of(graph, operands[operand], axis++);
  }
  double terms = 1;
  for (const auto& [letter, size] : sizes) terms *= size;
  return terms;
}

double count_multiply_adds(const Graph& graph, const Node& node) {
  if (!node.op || node.results.empty() || (aliased_argument(node) != kNoValue && written_arguments(node).empty()))
    return 0;
  const double outputs = elements_of(graph, node.results[0]);
  if (node.arguments.empty()) return outputs;
  const Argument& input = node.arguments[0];
  if (const Argument* const weight = node.find("weight");
      weight != nullptr && (node.name.starts_with("aten::conv") || node.name == "aten::linear")) {
    const bool is_transposed = node.name.starts_with("aten::conv_transpose") ||
                               (node.find("transposed") != nullptr && node["transposed"].is(1));
    return (is_transposed ? elements_of(graph, input) : outputs) * elements_of(graph, *weight) /
           size_of(graph, *weight, 0);
  }
  if (node.is_one_of({"aten::matmul", "aten::mm", "aten::bmm"})) return outputs * size_of(graph, input, -1);
  if (node.is_one_of({"aten::addmm", "aten::baddbmm"})) return outputs * size_of(graph, node.arguments[1], -1);
  if (node.name == kAttention) return (elements_of(graph, input) + outputs) * size_of(graph, node["key"], -2);
  if (node.name == "aten::einsum") return std::max(outputs, terms_of_einsum(graph, node));
  // A recurrent layer multiplies each step of each sequence by all its weights.
  if (const Argument* const weights = node.find("params"))
    return elements_of(graph, input) / size_of(graph, input, -1) * elements_of(graph, *weights);
  return outputs == 0 ? 0 : std::max(outputs, elements_of(graph, input));
}

}  // namespace

void count_arithmetic(Graph& graph) {
  for (Node& node : graph.nodes) node.multiply_adds = count_multiply_adds(graph, node);
}

Coverage::Coverage(const Graph& graph) {
  double total = 0;
  for (const Node& node : graph.nodes) total += node.multiply_adds;
  multiply_adds = total / static_cast<double>(graph[graph.batch].axes[0].size);
  for (const Node& node : graph.nodes) {
    if (node.multiply_adds == 0) continue;
    if (node.is_tuned) {
      tuned_share += node.multiply_adds / total;
      continue;
    }
    auto entry = std::ranges::find(others, node.name, &Operator::name);
    if (entry == others.end())
      entry = others.insert(entry, {.name = node.name, .first_call = node.describe().substr(node.name.size())});
    ++entry->calls;
    entry->share += node.multiply_adds / total;
  }
  std::ranges::stable_sort(others, std::greater(), &Operator::share);
}

std::string Coverage::tuned_percentage() const {
  return fmt::format("{:.1f}%", others.empty() ? 100 : std::floor(1000 * tuned_share) / 10);
}

}  // namespace lockstep::graph
