#include "lib/nn/rows.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/ops/dense.h"
#include "lib/ops/row_norm.h"

namespace lockstep::nn {
namespace {

at::Tensor uniform_for(int64_t inputs, at::IntArrayRef sizes) {
  return at::empty(sizes).uniform_(-1 / std::sqrt(inputs), 1 / std::sqrt(inputs));
}

}  // namespace

RowLinear::RowLinear(int64_t inputs, int64_t outputs, bool has_bias) {
  weight = register_parameter("weight", uniform_for(inputs, {outputs, inputs}));
  if (has_bias) bias = register_parameter("bias", uniform_for(inputs, {outputs}));
}

at::Tensor RowLinear::forward(const at::Tensor& input, bool relu) const {
  if (bias.defined()) return ops::dense({{input}, {weight}, bias, relu ? 0.0 : 1.0});
  return relu ? ops::linear(input, weight).relu() : ops::linear(input, weight);
}

at::Tensor RowLinear::forward_exactly(const at::Tensor& input, bool relu) const {
  const AllDigits all_digits;
  return forward(input.to(weight.scalar_type()), relu);
}

at::Tensor RowLinear::forward_part(const at::Tensor& input, int64_t first) const {
  return ops::linear(input, weight.narrow(1, first, input.size(1)));
}

at::Tensor RowLinear::forward_part(const at::Tensor& input, int64_t first, const at::Tensor& rows) const {
  return rows.size(0) < input.size(0) ? forward_part(input.index_select(0, rows), first)
                                      : forward_part(input, first).index_select(0, rows);
}

SequenceConvolution::SequenceConvolution(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride)
    : stride_(stride) {
  weight = register_parameter("weight", uniform_for(inputs * kernel, {outputs, inputs, kernel}));
}

EdgeConvolution::EdgeConvolution(int64_t sets, int64_t width) {
  weight = register_parameter("weight", uniform_for(width, {sets, width, width}));
}

RowNorm::RowNorm(int64_t channels) {
  weight = register_parameter("weight", at::ones({channels}));
  bias = register_parameter("bias", at::zeros({channels}));
}

at::Tensor RowNorm::forward(const at::Tensor& input, bool relu, const at::Tensor& residual) const {
  return ops::row_norm({input, weight, bias, residual, relu});
}

}  // namespace lockstep::nn
