#include "lib/ops/bf16/linear.h"

#include <ATen/ATen.h>

#include "lib/ops/bf16/correlation.h"
#include "lib/ops/gradient_places.h"
#include "lib/ops/support/kept_weights.h"

namespace lockstep::ops::bf16 {
namespace {

/// Builds a Correlation without shifts, and keeps the tensors alive that it had to copy.
class Builder {
 public:
  /// The rows of each tensor are divided among `samples` images.
  explicit Builder(int64_t samples) : samples_(samples) { problem.has_parameters = true; }

  Pixels pixels(const at::Tensor& values) {
    const at::Tensor rows = values.reshape({samples_, -1, values.size(-1)});
    return Pixels::of_rows(copies_.emplace_back(rows.stride(2) == 1 ? rows : rows.contiguous()));
  }

  size_t add_source(const at::Tensor& values) {
    problem.sources.push_back(pixels(values));
    return problem.sources.size() - 1;
  }

  /// Returns the tap that multiplies a source by transpose(weight), for a weight [outputs, channels]. It reads the
  /// weight in place if its channels are contiguous, or with `may_be_turned` if its outputs are.
  Tap tap(size_t source, const at::Tensor& weight, bool may_be_turned) {
    const bool fits = weight.stride(1) == 1 || (may_be_turned && weight.stride(0) == 1);
    problem.has_parameters &= fits && is_parameter(weight);
    const at::Tensor& matrix = copies_.emplace_back(fits ? weight : weight.contiguous());
    return {source, {}, matrix.data_ptr<float>(), matrix.stride(1), matrix.stride(0)};
  }

  Correlation problem;

 private:
  int64_t samples_;
  std::vector<at::Tensor> copies_;
};

}  // namespace

at::Tensor linear(at::TensorList factors, const at::Tensor& shift, float slope) {
  std::vector<int64_t> sizes = factors[0].sizes().vec();
  sizes.back() = factors[1].size(0);
  at::Tensor result = at::empty(sizes, at::kBFloat16);
  const int64_t samples = shift.defined() ? shift.numel() / sizes.back() : 1;
  Builder builder(samples);
  Output output{.pixels = builder.pixels(result), .slope = slope};
  for (size_t i = 0; i < factors.size(); i += 2)
    output.taps.push_back(builder.tap(builder.add_source(factors[i]), factors[i + 1], factors.size() == 2));
  if (shift.defined())
    output.bias = Pixels::of_rows(shift.view({samples, 1, -1}).expand({-1, output.pixels.sizes.back(), -1}));
  builder.problem.outputs.push_back(std::move(output));
  correlate(builder.problem);
  return result;
}

std::vector<at::Tensor> linear_gradients(at::TensorList factors, const std::vector<bool>& wanted,
                                         const at::Tensor& gradient) {
  std::vector<at::Tensor> results(factors.size());
  Builder of_inputs(1);
  Builder of_weights(1);
  of_weights.problem.outputs.push_back({of_weights.pixels(gradient)});
  of_inputs.problem.sources.push_back(of_weights.problem.outputs[0].pixels);
  for (size_t i = 0; i < factors.size(); i += 2) {
    const at::Tensor& input = factors[i];
    const at::Tensor& weight = factors[i + 1];
    if (wanted[i]) {
      results[i] = at::empty(input.sizes(), input.options());
      of_inputs.problem.outputs.push_back({of_inputs.pixels(results[i]), {of_inputs.tap(0, weight.t(), true)}});
    }
    if (wanted[i + 1]) {
      results[i + 1] = weight.is_contiguous() ? take_gradient_place(weight) : at::empty(weight.sizes(), at::kFloat);
      of_weights.problem.outputs[0].taps.push_back(
          {of_weights.add_source(input), {}, results[i + 1].data_ptr<float>(), 1, weight.size(1)});
    }
  }
  differentiate_matrices(of_weights.problem);
  if (!of_inputs.problem.outputs.empty()) correlate(of_inputs.problem);
  return results;
}

}  // namespace lockstep::ops::bf16
