#pragma once

// Python's arithmetic on the sizes of tensors. The numbers are integers, reals or booleans.

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// Whether compute() knows the function, such as "floordiv", "max" or "ceil".
bool is_arithmetic(const std::string& function);

/// Throws an InputError for an unknown function, the wrong arguments, or a result that is not a number.
c10::IValue compute(const std::string& function, const Stack& arguments);

/// Evaluates a Condition's code, in which any NAME.size()[i] stands for sizes[i]. Throws an InputError if the code has
/// anything but numbers, those sizes, operators and the functions of compute().
bool holds(const std::string& code, at::IntArrayRef sizes);

}  // namespace lockstep::graph
