#include "lib/graph/run/operators.h"

#include <ATen/ScalarOps.h>

namespace lockstep::graph {
namespace {

c10::IValue fit(const c10::TypePtr& type, c10::IValue value, int length) {
  const bool is_number = value.isInt() || value.isDouble() || value.isBool() || value.isComplexDouble();
  switch (type->kind()) {
    case c10::TypeKind::OptionalType:
      return value.isNone() ? value : fit(type->containedType(0), std::move(value), length);
    case c10::TypeKind::TensorType:
      return is_number ? at::native::wrapped_scalar_tensor(value.toScalar()) : std::move(value);
    case c10::TypeKind::FloatType:
      return is_number ? value.toScalar().toDouble() : std::move(value);
    case c10::TypeKind::IntType:
      return value.isBool() ? value.toScalar().toLong() : std::move(value);
    case c10::TypeKind::BoolType:
      return is_number ? value.toScalar().toBool() : std::move(value);
    case c10::TypeKind::ListType: {
      c10::impl::GenericList list(type->containedType(0));
      for (const c10::IValue& item : value.isList() ? value.toListRef().vec() : Stack(length, value))
        list.push_back(fit(type->containedType(0), item, 1));
      return list;
    }
    default:
      return value;
  }
}

}  // namespace

std::optional<c10::OperatorHandle> find_operator(const std::string& name, const std::string& overload) {
  return c10::Dispatcher::singleton().findSchema({name, overload});
}

void change_operator(Node& node, const std::string& name, const std::string& overload) {
  node.op = find_operator(name, overload).value();
  node.name = name;
}

c10::IValue fit_to(const c10::Argument& declared, c10::IValue value) {
  return fit(declared.type(), std::move(value), declared.N().value_or(1));
}

c10::IValue call(const c10::OperatorHandle& op, Stack arguments) {
  arguments.resize(op.schema().arguments().size());
  op.callBoxed(arguments);
  return std::move(arguments.at(0));
}

std::vector<size_t> written_arguments(const Node& node) {
  std::vector<size_t> written;
  if (!node.op) return written;
  // The schemas of these norms do not say that they update their running statistics.
  const bool updates_statistics =
      (node.is_one_of({"aten::batch_norm", "aten::native_batch_norm"}) && !node["training"].is(0)) ||
      (node.name == "aten::instance_norm" && !node["use_input_stats"].is(0));
  const std::vector<c10::Argument>& declared = node.op->schema().arguments();
  for (size_t i = 0; i < declared.size(); ++i) {
    const c10::AliasInfo* const alias = declared[i].alias_info();
    const bool is_written =
        (alias != nullptr && alias->isWrite()) || (updates_statistics && declared[i].name().starts_with("running_"));
    if (is_written && !node.arguments[i].is_constant()) written.push_back(i);
  }
  return written;
}

ValueId aliased_argument(const Node& node) {
  if (!node.op) return kNoValue;
  // These may return their input, although their schemas do not say so.
  if (node.is_one_of({"aten::type_as", "aten::_unsafe_view", "aten::unsafe_chunk", "aten::unsafe_split"}))
    return node.input();
  const c10::FunctionSchema& schema = node.op->schema();
  if (schema.returns().empty() || schema.returns()[0].alias_info() == nullptr) return kNoValue;
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    if (schema.arguments()[i].alias_info() != nullptr) return node.arguments[i].value;
  }
  return kNoValue;
}

}  // namespace lockstep::graph
