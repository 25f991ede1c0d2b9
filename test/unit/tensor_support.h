#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include <numeric>

#include "lib/family/model_state.h"
#include "lib/nn/layers.h"
#include "test/unit/support.h"

namespace lockstep::test {

using Tensors = std::vector<at::Tensor>;
using Operation = std::function<Tensors(const Tensors&)>;

/// The outputs, and then the inputs' gradients for a fixed gradient of the first output.
inline Tensors run(const Operation& operation, const Tensors& inputs, at::ScalarType type) {
  Tensors leaves;
  for (const at::Tensor& input : inputs) leaves.push_back(input.to(type).detach().requires_grad_());
  Tensors results = operation(leaves);
  const at::Tensor gradient = at::arange(results[0].numel(), at::kDouble).sin().view(results[0].sizes()).to(type);
  for (const at::Tensor& of_input : torch::autograd::grad({results[0]}, leaves, {gradient}))
    results.push_back(of_input);
  return results;
}

/// The tuned form in float32 against the reference in float64, on one thread and on several, in each instruction set.
/// `also_on` is a further number of threads.
inline void check_parity(const Operation& tuned, const Operation& reference, const Tensors& inputs, double tolerance,
                         int also_on = 0) {
  const Tensors expected = run(reference, inputs, at::kDouble);
  const auto check_on = [&](int threads) {
    at::set_num_threads(threads);
    const Tensors found = run(tuned, inputs, at::kFloat);
    for (size_t i = 0; i < expected.size(); ++i) {
      INFO("result ", i, " on ", threads, " threads");
      REQUIRE(found[i].sizes().equals(expected[i].sizes()));
      CHECK((found[i] - expected[i]).abs().max().item<double>() <= tolerance * expected[i].abs().max().item<double>());
    }
  };
  check_on(3);
  if (also_on > 0) check_on(also_on);
  for_each_instruction_set([&] { check_on(1); });
}

/// The values from which the published check values were computed, between -1 and 1.
inline at::Tensor pattern(at::IntArrayRef sizes, int64_t salt) {
  const at::Tensor i = at::arange(c10::multiply_integers(sizes));
  return (2 * (31 * i * i + 17 * i + 101 * salt + salt * i).remainder(10007).to(at::kDouble) / 10007 - 1).view(sizes);
}

inline int64_t count_parameters(const nn::Module& model) {
  int64_t count = 0;
  for (const at::Tensor& parameter : model.parameters()) count += parameter.numel();
  return count;
}

/// In float64.
inline void fill_with_pattern(nn::Module& model) {
  prepare_model(model, at::kCPU, at::kDouble);
  for (const auto& named : model.named_parameters()) {
    const at::Tensor parameter = named.value().detach();
    const at::Tensor values =
        pattern(parameter.sizes(), std::reduce(named.key().begin(), named.key().end(), int64_t{0}));
    const double fan_in = static_cast<double>(parameter.numel()) / static_cast<double>(parameter.size(0));
    parameter.copy_(parameter.dim() > 1 ? values / std::sqrt(fan_in)
                                        : 0.1 * values + (named.key().ends_with("weight") ? 1 : 0));
  }
}

}  // namespace lockstep::test
