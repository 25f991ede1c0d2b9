#include "lib/graph/run/interpreter.h"

#include <ATen/autocast_mode.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/device/gpu.h"
#include "lib/graph/run/numbers.h"
#include "lib/graph/run/operators.h"

namespace lockstep::graph {
namespace {

c10::IValue evaluate(const Argument& argument, const Pass& pass, const Stack& values) {
  switch (argument.kind) {
    case Argument::Kind::value:
      return values[argument.value];
    case Argument::Kind::list: {
      c10::impl::GenericList list(c10::AnyType::get());
      for (const Argument& item : argument.items) list.push_back(evaluate(item, pass, values));
      return list;
    }
    case Argument::Kind::number_type:
      return pass.options.dtype().toScalarType();
    case Argument::Kind::device:
      return pass.options.device();
    case Argument::Kind::constant:
      break;
  }
  return argument.constant;
}

void assign(const std::vector<Argument>& results, at::ArrayRef<c10::IValue> given, Stack& values) {
  if (given.size() < results.size())
    bad_input("it gives {} results for these sizes, but gave {} in the export", given.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].kind == Argument::Kind::value) values[results[i].value] = given[i];
    if (results[i].kind == Argument::Kind::list) assign(results[i].items, given[i].toListRef(), values);
  }
}

void run_node(const Node& node, const Pass& pass, Stack& values) {
  const std::vector<c10::Argument>* const declared = node.op ? &node.op->schema().arguments() : nullptr;
  Stack stack;
  stack.reserve(node.arguments.size());
  for (const Argument& argument : node.arguments) {
    c10::IValue value = evaluate(argument, pass, values);
    const bool needs_fitting = declared != nullptr && stack.size() < declared->size() && !argument.is_constant();
    stack.push_back(needs_fitting ? fit_to((*declared)[stack.size()], std::move(value)) : std::move(value));
  }
  const at::AutoGradMode gradients(pass.has_gradients && node.has_gradient);
  const c10::impl::ExcludeDispatchKeyGuard autocast(node.allows_autocast ? c10::DispatchKeySet()
                                                                         : c10::autocast_dispatch_keyset);
  if (node.kernel) {
    stack = {node.kernel(stack, pass)};
  } else if (node.op) {
    node.op->callBoxed(stack);
  } else {
    stack = {compute(node.name, stack)};
  }
  if (!stack.empty()) assign(node.results, stack, values);
}

std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

}  // namespace

void prepare_to_run(Graph& graph) {
  std::vector<bool> follows_target(graph.values.size());
  if (graph.target != kNoValue) follows_target[graph.target] = true;
  for (Node& node : graph.nodes) {
    for_each_value(node.arguments, [&](ValueId value) { node.needs_target |= follows_target[value]; });
    for_each_value(node.results, [&](ValueId value) { follows_target[value] = node.needs_target; });
  }

  std::vector<bool> is_used_later(graph.values.size());
  for (const ValueId value : graph.outputs()) is_used_later[value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto note_use = [&](ValueId value) {
      if (!is_used_later[value]) node->last_uses.push_back(value);
      is_used_later[value] = true;
    };
    for_each_value(node->results, note_use);
    for_each_value(node->arguments, note_use);
  }
}

void run(const Graph& graph, const Pass& pass, Stack& values) {
  const bool has_target = graph.target != kNoValue && !values[graph.target].isNone();
  for (const Node& node : graph.nodes) {
    try {
      if (has_target || !node.needs_target) run_node(node, pass, values);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      // A fault of the GPU or of a capture is not the model's.
      const bool is_on_gpu = !pass.options.device().is_cpu();
      if (is_on_gpu && (gpu::is_capturing() || error.msg().find("CUDA error") != std::string::npos)) throw;
      bad_input("{}: {}", node.describe(), first_line(error.msg()));
    } catch (const InputError& error) {
      bad_input("{}: {}", node.describe(), error.what());
    }
    for (const ValueId value : node.last_uses) values[value] = c10::IValue();
  }
}

std::optional<std::string> why_unfit(const Graph& graph, at::IntArrayRef sizes) {
  const std::vector<Value::Axis>& axes = graph[graph.batch].axes;
  bool fits = axes.size() == sizes.size();
  std::vector<std::string> shown{"N"};
  for (size_t i = 1; i < axes.size(); ++i) {
    const size_t first_alike = std::ranges::find(axes, axes[i]) - axes.begin();
    const bool is_fixed = axes[i].formula.empty();
    const bool is_shared = std::ranges::count(axes, axes[i]) > 1;
    shown.push_back(is_fixed ? std::to_string(axes[i].size) : (is_shared ? "side" : "any"));
    fits = fits && sizes[i] == (is_fixed ? axes[i].size : sizes[first_alike]);
  }
  if (!fits) return fmt::format("it was exported for [{}]", fmt::join(shown, ", "));
  for (const auto& [code, source] : graph.conditions) {
    if (!holds(code, sizes))
      return fmt::format("its graph is valid only if {}{}", code, source.empty() ? "" : ", because of " + source);
  }
  return std::nullopt;
}

}  // namespace lockstep::graph
