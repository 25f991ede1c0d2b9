#pragma once

// Where LibTorch's CUDA operations behave differently from its CPU operations.

#include <ATen/core/dispatch/Dispatcher.h>

namespace lockstep::simulation {

/// Throws, as LibTorch does on a GPU, if deterministic algorithms are required and this operation has none.
void refuse_if_nondeterministic(const c10::FunctionSchema& schema, const torch::jit::Stack& arguments);

/// Whether cuBLAS may round this operation's float32 factors to TensorFloat-32.
bool multiplies_in_tf32(const c10::FunctionSchema& schema, const torch::jit::Stack& arguments);
at::Tensor round_to_tf32(const at::Tensor& values);

/// Adds an operation to work().
void count_operation(const c10::FunctionSchema& schema, const std::vector<at::Tensor>& inputs,
                     const std::vector<at::Tensor>& results);

}  // namespace lockstep::simulation
