#include "lib/nn/pointwise.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/nn/blocks.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::nn {

Pointwise::Pointwise(int64_t inputs, int64_t outputs, int axes) {
  const double bound = 1 / std::sqrt(inputs);
  std::vector<int64_t> sizes{outputs, inputs};
  sizes.resize(2 + axes, 1);
  weight = register_parameter("weight", at::empty(sizes).uniform_(-bound, bound));
  bias = register_parameter("bias", at::empty({outputs}).uniform_(-bound, bound));
}

ops::DenseInputs Pointwise::prepare(const at::Tensor& input, double slope, const at::Tensor& shared) const {
  if (!shared.defined()) return {{input}, {matrix()}, bias, slope};
  const std::vector<at::Tensor> parts = matrix().split_with_sizes({input.size(-1), shared.size(-1)}, 1);
  return {{input}, {parts[0]}, ops::linear(shared, parts[1], bias), slope};
}

at::Tensor Pointwise::forward(const at::Tensor& input, double slope, const at::Tensor& shared) const {
  return ops::dense(prepare(input, slope, shared));
}

Mlp::Mlp(int64_t inputs, int64_t hidden, int64_t outputs)
    : first_(attach<Pointwise>(*this, "mlp.0", inputs, hidden)),
      second_(attach<Pointwise>(*this, "mlp.2", hidden, outputs)) {}

NormalisedMlp::NormalisedMlp(int64_t inputs, int64_t hidden, int64_t outputs)
    : first_(attach<Pointwise>(*this, "0", inputs, hidden, 2)),
      norm_(attach<BatchNorm>(*this, "1", hidden)),
      second_(attach<Pointwise>(*this, "3", hidden, outputs, 2)) {}

at::Tensor NormalisedMlp::forward(const at::Tensor& input) const {
  const at::Tensor rows = input.flatten(0, -2);
  const at::Tensor output = (ops::is_tuned_for(rows) || ops::multiplies_in_bf16(rows)) && !norm_->peers
                                ? forward_folded(rows)
                                : second_->forward(norm_->forward(first_->forward(rows), Activation::relu));
  return output.unflatten(0, input.sizes().slice(0, input.dim() - 1));
}

at::Tensor NormalisedMlp::forward_folded(const at::Tensor& rows) const {
  const at::Tensor weight = first_->matrix().to(at::kDouble);
  at::Tensor mean = norm_->running_mean;
  at::Tensor variance = norm_->running_var;
  if (norm_->uses_batch_statistics()) {
    const ops::Moments moments = ops::moments(rows);
    mean = weight.mv(moments.mean) + first_->bias;
    variance = (weight.mm(moments.covariance) * weight).sum(1).clamp_min(0);
    const auto count = static_cast<double>(rows.size(0));
    norm_->observe(at::stack({mean, variance * (count / std::max(count - 1, 1.0))}).detach(), rows.size(0));
  }
  const at::Tensor scale = norm_->weight * (variance + norm_->epsilon()).rsqrt();
  return ops::narrow_mlp({rows, (weight * scale.unsqueeze(1)).to(at::kFloat),
                          (norm_->bias + (first_->bias - mean) * scale).to(at::kFloat), second_->matrix(),
                          second_->bias});
}

}  // namespace lockstep::nn
