#pragma once

// Calls ATen's operators by name, through LibTorch's dispatcher, with autograd and autocast as in Python.

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// Finds an operator such as "aten::add" with the overload "Tensor".
std::optional<c10::OperatorHandle> find_operator(const std::string& name, const std::string& overload = "");

/// Makes the node call another operator, which must exist. The arguments are left as they are.
void change_operator(Node& node, const std::string& name, const std::string& overload = "");

/// Makes the conversions that Python would, such as from a number to a tensor, so that the value has the type that the
/// schema declares.
c10::IValue fit_to(const c10::Argument& declared, c10::IValue value);

/// Calls an operator that has one result. Arguments beyond its schema's are ignored.
c10::IValue call(const c10::OperatorHandle& op, Stack arguments);

/// The indices of the arguments that the node's operator changes in place.
std::vector<size_t> written_arguments(const Node& node);

/// The argument whose memory the node's results may share, or kNoValue.
ValueId aliased_argument(const Node& node);

inline at::Tensor tensor_or_none(const c10::IValue& value) { return value.isNone() ? at::Tensor() : value.toTensor(); }

}  // namespace lockstep::graph
