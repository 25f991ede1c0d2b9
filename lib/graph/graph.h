#pragma once

// One pass of an exported model: a list of operator calls, each of which reads earlier values and defines new ones.

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::graph {

/// An index into Graph::values.
using ValueId = int64_t;
constexpr ValueId kNoValue = -1;

/// What the export recorded about a tensor or a number.
struct Value {
  struct Axis {
    int64_t size = 1;     ///< In the example that was exported.
    std::string formula;  ///< In SymPy's notation. It is empty if the size never changes.
    bool operator==(const Axis&) const = default;
  };

  bool is_tensor = false;
  at::ScalarType type = at::kFloat;
  std::vector<Axis> axes;
  std::vector<int64_t> strides;

  int64_t rank() const { return std::ssize(axes); }
  std::vector<int64_t> sizes() const;
  double elements() const;
};

struct Argument {
  /// `number_type` and `device` stand for those of the run.
  enum class Kind { constant, value, list, number_type, device };

  static Argument of(ValueId value) { return {.kind = Kind::value, .value = value}; }
  bool is_constant() const { return kind == Kind::constant; }
  bool is_none() const { return is_constant() && constant.isNone(); }
  /// Whether this is a constant number or boolean that equals `number`.
  bool is(double number) const;

  Kind kind = Kind::constant;
  c10::IValue constant;
  ValueId value = kNoValue;
  std::vector<Argument> items;
};

/// Calls body(value) for each value among the arguments, with a reference that it may assign if they are not constant.
template <class Arguments, class Body>
void for_each_value(Arguments& arguments, const Body& body) {
  for (auto& argument : arguments) {
    if (argument.kind == Argument::Kind::value) body(argument.value);
    for_each_value(argument.items, body);
  }
}

/// What is the same for all operators of one forward pass.
struct Pass {
  at::TensorOptions options;  ///< The device and floating-point type of the weights.
  at::Tensor keys;            ///< Batch::keys, or undefined.
  bool has_gradients = false;
};

using Stack = std::vector<c10::IValue>;
using Kernel = std::function<c10::IValue(const Stack& arguments, const Pass& pass)>;

struct Node {
  std::string name;  ///< Such as "aten::conv2d", or "floordiv" for arithmetic on sizes.
  std::optional<c10::OperatorHandle> op;
  /// In the order of the operator's schema, with its defaults filled in. A kernel may take more after those.
  std::vector<Argument> arguments;
  std::vector<Argument> results;
  Kernel kernel;  ///< If it is set, it runs instead of the operator.

  std::string layer;   ///< The name of the module that made the call.
  std::string source;  ///< The file and line of the call.
  bool has_gradient = true;
  bool allows_autocast = true;
  bool must_run = false;  ///< It has an effect besides its results.
  bool needs_target = false;
  bool is_tuned = false;
  double multiply_adds = 0;  ///< In the example. An element-wise operation counts one for each result.
  std::vector<ValueId> last_uses;

  bool is_one_of(std::initializer_list<std::string_view> names) const { return std::ranges::count(names, name) > 0; }
  const std::string& overload() const { return op.value().schema().overload_name(); }
  /// The argument with that name in the schema, or null.
  const Argument* find(std::string_view argument) const;
  Argument* find(std::string_view argument) { return const_cast<Argument*>(std::as_const(*this).find(argument)); }
  const Argument& operator[](std::string_view argument) const;
  /// The first argument's value, and the only result's, or kNoValue.
  ValueId input() const { return arguments.empty() ? kNoValue : arguments[0].value; }
  ValueId result() const { return results.size() == 1 ? results[0].value : kNoValue; }
  /// The operator and its place in the user's code, for messages.
  std::string describe() const;
};

/// A Python expression over the sizes of the batch, which must be true for the graph to be valid.
struct Condition {
  std::string code;
  std::string source;
};

struct Graph {
  /// Connects a value to a parameter, a buffer or a constant, by its index in ModelFile::tensors.
  struct Stored {
    ValueId value;
    size_t tensor;
  };

  std::vector<Value> values;
  std::vector<Node> nodes;
  ValueId batch = kNoValue;
  ValueId target = kNoValue;
  ValueId logits = kNoValue;
  ValueId loss = kNoValue;
  ValueId features = kNoValue;  ///< The input of the layer that gives the logits. Only evaluation graphs have it.
  std::vector<Stored> stored;
  std::vector<Stored> updates;  ///< The values that buffers take at the end of the pass.
  std::vector<Condition> conditions;

  const Value& operator[](ValueId value) const { return values.at(value); }
  ValueId add(Value value);
  std::vector<ValueId> outputs() const;
  /// The number of times that each value is an argument or an output.
  std::vector<int64_t> count_uses() const;
  /// The index of the node that defines each value, or -1.
  std::vector<int64_t> find_definitions() const;
  /// The index in ModelFile::tensors of each value, if it has one.
  std::vector<std::optional<size_t>> find_stored() const;
  /// Makes every use of a key a use of its mapped value.
  void replace_uses(const std::map<ValueId, ValueId>& replacements);
  /// Removes the nodes whose name has been cleared.
  void drop_cleared_nodes();
};

}  // namespace lockstep::graph
