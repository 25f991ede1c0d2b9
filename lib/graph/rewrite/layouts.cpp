#include <ATen/ATen.h>

#include <numeric>

#include "lib/core/error.h"
#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/operators.h"
#include "lib/ops/support/memory_order.h"

namespace lockstep::graph {
namespace {

/// Which values share memory, and where that matters. The values that may be views of one root form its family.
class Families {
 public:
  Families(const Graph& graph, const Tensors& tensors)
      : roots_(graph.values.size()), is_pinned_(graph.values.size()), is_written_(graph.values.size()) {
    const std::vector<int64_t> last_uses = find_last_uses(graph);
    const std::vector<std::optional<size_t>> stored = graph.find_stored();
    std::iota(roots_.begin(), roots_.end(), 0);
    // For each root, the last use of any member that has been defined so far.
    std::vector<int64_t> needed_until = last_uses;
    for (int64_t i = 0; i < std::ssize(graph.nodes); ++i) {
      const Node& node = graph.nodes[i];
      const std::vector<size_t> written = written_arguments(node);
      const bool is_simple = written == std::vector<size_t>{0} && node.has_gradient && node.result() != kNoValue &&
                             node.input() != kNoValue;
      for (const size_t index : written) {
        const std::span argument(&node.arguments[index], 1);
        for_each_value(argument, [&](ValueId value) {
          const ValueId root = roots_[value];
          if (const auto tensor = stored[root]; tensor && tensors[*tensor].kind == StoredTensor::Kind::parameter) {
            bad_input(
                "{} changes the parameter '{}' in the forward pass, which would differ between ranks; compute a new "
                "tensor from the parameter instead",
                node.describe(), tensors[*tensor].key);
          }
          is_written_[root] = true;
          if (!is_simple || stored[root] || needed_until[root] > i) is_pinned_[root] = true;
        });
      }
      if (reads_strides(node) && node.input() != kNoValue) is_pinned_[roots_[node.input()]] = true;
      if (const ValueId source = aliased_argument(node); source != kNoValue) {
        for_each_value(node.results, [&](ValueId value) {
          const ValueId root = roots_[value] = roots_[source];
          needed_until[root] = std::max(needed_until[root], last_uses[value]);
        });
      }
    }
  }

  bool is_root(ValueId value) const { return roots_[value] == value; }
  /// Whether the value's family must keep its exported layout and its operations in place.
  bool is_pinned(ValueId value) const { return is_pinned_[roots_[value]]; }
  bool is_written(ValueId value) const { return is_written_[roots_[value]]; }

 private:
  static std::vector<int64_t> find_last_uses(const Graph& graph) {
    std::vector<int64_t> last(graph.values.size(), -1);
    for (int64_t i = 0; i < std::ssize(graph.nodes); ++i)
      for_each_value(graph.nodes[i].arguments, [&](ValueId value) { last[value] = i; });
    for (const ValueId value : graph.outputs()) last[value] = std::ssize(graph.nodes);
    return last;
  }

  static bool reads_strides(const Node& node) {
    return node.name.find("stride") != std::string::npos || (node.name == "aten::view" && node.overload() == "dtype") ||
           node.is_one_of({"aten::view_as_complex", "aten::_reshape_alias", "aten::sym_storage_offset"});
  }

  std::vector<ValueId> roots_;
  std::vector<bool> is_pinned_;
  std::vector<bool> is_written_;
};

/// A node that copies `from`. With `strides`, the copy has its axes in that order in memory.
Node copy_node(ValueId from, ValueId to, const std::optional<std::vector<int64_t>>& strides = std::nullopt) {
  Node node{.arguments = {Argument::of(from), {}}, .results = {Argument::of(to)}};
  change_operator(node, "aten::clone");
  if (!strides) return node;
  node.kernel = [order = ops::MemoryOrder(*strides, std::ssize(*strides))](const Stack& arguments, const Pass&) {
    return order.undo(order.apply(arguments[0].toTensor()).clone(at::MemoryFormat::Contiguous));
  };
  return node;
}

/// Turns an operation such as relu_ into relu. Returns false if there is no such form that gives the same result.
bool make_plain(Node& node, const Graph& graph) {
  const bool is_random =
      node.op.value().hasTag(at::Tag::nondeterministic_seeded) && node.name.find("dropout") == std::string::npos;
  bool keeps_type = true;
  for_each_value(node.arguments, [&](ValueId value) {
    keeps_type &= !graph[value].is_tensor || graph[value].type == graph[node.input()].type;
  });
  const std::string name = node.name.substr(0, node.name.size() - 1);
  const auto plain = find_operator(name, node.overload());
  // Other plain forms may lack a derivative, or return another type, as eq does.
  const bool is_usual = plain && (plain->hasTag(at::Tag::pointwise) || node.name.find("dropout") != std::string::npos ||
                                  node.is_one_of({"aten::hardswish_", "aten::hardsigmoid_", "aten::hardtanh_",
                                                  "aten::relu6_", "aten::leaky_relu_", "aten::detach_"}));
  const bool compares =
      node.is_one_of({"aten::eq_", "aten::ne_", "aten::lt_", "aten::le_", "aten::gt_", "aten::ge_"}) ||
      name.starts_with("aten::logical");
  if (!is_usual || is_random || compares || !keeps_type || plain->schema().arguments().size() != node.arguments.size())
    return false;
  change_operator(node, name, std::string(node.overload()));
  return true;
}

/// Lets a node take a tensor in any layout. Returns false if all that the node does is to change the layout.
bool accept_any_layout(Node& node) {
  if (node.is_one_of({"aten::view", "aten::_unsafe_view"}) && node.overload().empty())
    change_operator(node, "aten::reshape");
  if (node.name == "aten::view_as") change_operator(node, "aten::reshape_as");
  return node.name != "aten::contiguous" || node.result() == kNoValue;
}

/// The backward pass of each select() would fill a whole tensor with zeros, whereas that of unbind() only stacks.
void unbind_selections(Graph& graph, const Families& families) {
  std::map<std::pair<ValueId, int64_t>, std::map<int64_t, Node*>> selections;
  for (Node& node : graph.nodes) {
    if (node.name != "aten::select" || node.overload() != "int" || node.input() == kNoValue ||
        node.result() == kNoValue || !node.has_gradient || families.is_pinned(node.result()) ||
        !node["dim"].constant.isInt() || !node["index"].constant.isInt())
      continue;
    selections[{node.input(), node["dim"].constant.toInt()}].emplace(node["index"].constant.toInt(), &node);
  }
  for (const auto& [source, by_index] : selections) {
    const auto [value, axis] = source;
    const auto count = std::ssize(by_index);
    if (axis < 0 || axis >= graph[value].rank() || graph[value].axes[axis] != Value::Axis{count, ""} ||
        by_index.begin()->first != 0 || by_index.rbegin()->first != count - 1)
      continue;
    Argument parts{.kind = Argument::Kind::list};
    Node* first = by_index.begin()->second;
    for (const auto& [index, node] : by_index) {
      parts.items.push_back(node->results[0]);
      node->name.clear();
      first = std::min(first, node);
    }
    change_operator(*first, "aten::unbind", "int");
    first->arguments.resize(2);
    first->results = {parts};
  }
  graph.drop_cleared_nodes();
}

}  // namespace

void free_layouts(Graph& graph, const Tensors& tensors) {
  const Families families(graph, tensors);
  unbind_selections(graph, families);
  std::vector<Node> nodes;
  // The root gets a new number, and its copy takes over the old one, by which the rest of the graph knows it.
  const auto copy_root = [&](ValueId& root) {
    const ValueId copy = std::exchange(root, graph.add(graph[root]));
    nodes.push_back(copy_node(root, copy, graph[copy].strides));
  };
  for (ValueId* input : {&graph.batch, &graph.target}) {
    if (*input != kNoValue && families.is_pinned(*input)) copy_root(*input);
  }
  for (Graph::Stored& stored : graph.stored) {
    // The backward pass may need a buffer's old values after the update has replaced them.
    const bool is_replaced = std::ranges::count(graph.updates, stored.tensor, &Graph::Stored::tensor) > 0;
    if (families.is_written(stored.value) && !is_replaced) graph.updates.push_back(stored);
    if (families.is_pinned(stored.value) || is_replaced) copy_root(stored.value);
  }

  std::map<ValueId, ValueId> replacements;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool writes = !written_arguments(node).empty();
    const bool is_free = node.input() != kNoValue && !families.is_pinned(node.input());
    if (writes && is_free && written_arguments(node) == std::vector<size_t>{0}) {
      if (!make_plain(node, graph)) {
        const ValueId copy = graph.add(graph[node.input()]);
        nodes.push_back(copy_node(std::exchange(node.arguments[0].value, copy), copy));
      }
    } else if (writes) {
      node.must_run = true;
    } else if (is_free && !accept_any_layout(node)) {
      replacements[node.result()] = node.input();
      continue;
    }
    const size_t place = nodes.size();
    std::vector<Argument> results = node.results;
    nodes.push_back(std::move(node));
    for_each_value(results, [&](ValueId& value) {
      if (families.is_root(value) && families.is_pinned(value)) copy_root(value);
    });
    nodes[place].results = std::move(results);
  }
  graph.nodes = std::move(nodes);
  graph.replace_uses(replacements);
}

}  // namespace lockstep::graph
