#include "lib/ops/batch_norm.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include <cmath>

#include "lib/core/aligned.h"
#include "lib/core/error.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/norm/batch_norm_simd.h"
#include "lib/ops/norm/gpu_norm.h"
#include "lib/ops/norm/pieces.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Piece = Pieces::Piece;

/// The moments of each part: one part for batch norm, and one for each sample for instance norm.
struct PartMoments {
  /// `moments` is [parts, 3, C].
  explicit PartMoments(const at::Tensor& moments) : values(floats(moments)), channels(moments.size(2)) {}

  float& mean(int64_t part, int64_t c) const { return values[3 * part * channels + c]; }
  float& unbiased_variance(int64_t part, int64_t c) const { return values[(3 * part + 1) * channels + c]; }
  float& inverse_deviation(int64_t part, int64_t c) const { return values[(3 * part + 2) * channels + c]; }

  float* values;
  int64_t channels;
};

/// Owns the arrays of a simd::NormForward. The forward and backward passes build it identically, so they agree on which
/// values the ReLU zeroed.
class Affine {
 public:
  Affine(const Pieces& pieces, const PartMoments& moments, const float* weight, const float* bias,
         Activation activation)
      : period_(pieces.period()),
        mean_(pieces.repeat([&](int64_t part, int64_t c) { return moments.mean(part, c); })),
        scale_(pieces.repeat([&](int64_t part, int64_t c) { return weight[c] * moments.inverse_deviation(part, c); })),
        bias_(pieces.repeat([&](int64_t /*part*/, int64_t c) { return bias[c]; })),
        activation_(activation) {}

  simd::NormForward kernel(int64_t part) const {
    return {period_, &mean_[part * period_], &scale_[part * period_], bias_.data(), slope_of(activation_), activation_};
  }
  double scale(int64_t part, int64_t channel) const { return scale_[part * period_ + channel]; }

 private:
  size_t period_;
  AlignedFloats mean_;
  AlignedFloats scale_;
  AlignedFloats bias_;
  Activation activation_;
};

at::Tensor normalise(const Pieces& pieces, const Affine& affine, const at::Tensor& input, const at::Tensor& residual) {
  at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
  pieces.for_each([&](const Piece& piece) {
    with_type_of(input, [&]<class T>() {
      simd::normalise(affine.kernel(piece.part), values_of<T>(input, piece.start), values_of<T>(residual, piece.start),
                      piece.count, values_of<T>(output, piece.start));
    });
  });
  return output;
}

void sum_over_peers(const NormPeers& peers, std::vector<double>& values) {
  if (!peers.contributes) std::ranges::fill(values, 0);
  peers.sum(at::from_blob(values.data(), {std::ssize(values)}, at::kDouble));
}

/// Replaces each run of `group` values by their mean.
void average_groups(std::vector<double>& values, int64_t group) {
  for (auto run = values.begin(); group > 1 && run != values.end(); run += group)
    std::fill_n(run, group, std::accumulate(run, run + group, 0.0) / static_cast<double>(group));
}

/// Fills `moments`, and returns the number of values per channel. Each run of `group` channels shares its moments.
double measure(const Pieces& pieces, const at::Tensor& input, const BatchNormInputs& in, const PartMoments& moments,
               int64_t group) {
  // Take moments about the first row: about zero, a large mean would cancel the variance's digits.
  const auto period = static_cast<int64_t>(pieces.period());
  AlignedFloats centre = with_type_of(input, [&]<class T>() {
    return pieces.repeat([&, x = values_of<T>(input)](int64_t part, int64_t c) {
      return simd::to_float(x[pieces.first_of(part) + (group > 1 ? c - c % group : c)]);
    });
  });
  std::vector<double> sums = pieces.sum([&](const Piece& piece, float* first, float* second) {
    with_type_of(input, [&]<class T>() {
      simd::sum_moments(values_of<T>(input, piece.start), piece.count, period, &centre[piece.part * period], first,
                        second);
    });
  });
  const int64_t channels = pieces.channels();
  average_groups(sums, group);
  sums.push_back(pieces.rows());
  if (in.peers) {
    // All ranks need the same centre, so move it to zero; float64 has enough digits for that.
    for (int64_t c = 0; c < channels; ++c) {
      const double old = std::exchange(centre[c], 0);
      sums[channels + c] += old * (2 * sums[c] + old * pieces.rows());
      sums[c] += old * pieces.rows();
    }
    sum_over_peers(*in.peers, sums);
  }
  const double rows = std::max(sums.back(), 1.0);
  for (int64_t part = 0; part < pieces.parts(); ++part) {
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = sums[2 * part * channels + c] / rows;
      const double variance = std::max(sums[(2 * part + 1) * channels + c] / rows - shift * shift, 0.0);
      moments.mean(part, c) = static_cast<float>(centre[part * period + c] + shift);
      moments.unbiased_variance(part, c) = static_cast<float>(variance * rows / std::max(rows - 1, 1.0));
      moments.inverse_deviation(part, c) = static_cast<float>(1 / std::sqrt(variance + in.epsilon));
    }
  }
  return rows;
}

struct TunedNorm : torch::autograd::Function<TunedNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const at::Tensor& moments,
                            const std::optional<at::Tensor>& residual, Activation activation, double rows,
                            int64_t group, const std::shared_ptr<const NormPeers>& peers) {
    const Pieces pieces(input, moments.size(0));
    at::Tensor output =
        normalise(pieces, Affine(pieces, PartMoments(moments), floats(weight), floats(bias), activation), input,
                  residual.value_or(at::Tensor()));
    context->save_for_backward(
        {input, weight, bias, moments, residual && activation != Activation::none ? output : at::Tensor()});
    context->saved_data["has residual"] = residual.has_value();
    context->saved_data["group"] = group;
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->saved_data["rows"] = rows;
    keep_for_backward(*context, peers);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& output = saved[4];
    const int64_t channels = input.size(1);
    const auto activation = static_cast<Activation>(context->saved_data["activation"].toInt());
    const auto* const peers = kept_for_backward<NormPeers>(*context);
    // A rank with only a placeholder sample received a zero gradient, which must stay zero.
    const double rows = peers == nullptr || peers->contributes ? context->saved_data["rows"].toDouble() : INFINITY;
    const Pieces pieces(input, saved[3].size(0));
    const PartMoments moments(saved[3]);
    const Affine affine(pieces, moments, floats(saved[1]), floats(saved[2]), activation);

    const bool is_spare = may_be_overwritten(grads[0]);
    const bool has_residual = context->saved_data["has residual"].toBool();
    const at::Tensor grad_output = channels_innermost(grads[0]);
    const at::Tensor grad_input =
        is_spare && !has_residual ? grad_output : empty_channels_innermost(input.sizes(), input.options());
    // The gradient before the activation is stored for a residual, or if its derivative takes an exponential.
    at::Tensor passed;
    if (output.defined()) passed = is_spare ? grad_output : at::empty_like(output);
    if (activation == Activation::silu || activation == Activation::gelu || activation == Activation::gelu_tanh)
      passed = grad_input;
    const std::vector<double> sums = pieces.sum([&](const Piece& piece, float* first, float* second) {
      with_type_of(input, [&]<class T>() {
        simd::sum_gradients(affine.kernel(piece.part), values_of<T>(input, piece.start),
                            values_of<T>(output, piece.start), values_of<T>(grad_output, piece.start), piece.count,
                            values_of<T>(passed, piece.start), first, second);
      });
    });

    const at::Tensor grad_weight = at::empty({channels}, at::kFloat);
    const at::Tensor grad_bias = at::empty({channels}, at::kFloat);
    float* const of_weight = floats(grad_weight);
    float* const of_bias = floats(grad_bias);
    std::vector<float> totals(sums.size());  // For each part, the gradient of the weight and then that of the bias.
    for (int64_t part = 0; part < pieces.parts(); ++part) {
      for (int64_t c = 0, i = 2 * part * channels; c < channels; ++c, ++i) {
        totals[i] = static_cast<float>(sums[channels + i] * moments.inverse_deviation(part, c));
        totals[channels + i] = static_cast<float>(sums[i]);
        of_weight[c] = (part > 0 ? of_weight[c] : 0) + totals[i];
        of_bias[c] = (part > 0 ? of_bias[c] : 0) + totals[channels + i];
      }
    }
    if (peers != nullptr) peers->sum(at::from_blob(totals.data(), {2, channels}, at::kFloat));
    std::vector<double> scaled(totals.size());
    for (int64_t line = 0; line < 2 * pieces.parts(); ++line) {
      for (int64_t c = 0, i = line * channels; c < channels; ++c, ++i)
        scaled[i] = affine.scale(line / 2, c) * totals[i];
    }
    average_groups(scaled, context->saved_data["group"].toInt());
    const AlignedFloats slope = pieces.repeat([&](int64_t part, int64_t c) {
      return -scaled[2 * part * channels + c] * moments.inverse_deviation(part, c) / rows;
    });
    const AlignedFloats offset =
        pieces.repeat([&](int64_t part, int64_t c) { return -scaled[(2 * part + 1) * channels + c] / rows; });

    pieces.for_each([&](const Piece& piece) {
      with_type_of(input, [&]<class T>() {
        simd::input_gradient(affine.kernel(piece.part), values_of<T>(input, piece.start),
                             values_of<T>(passed.defined() ? passed : grad_output, piece.start), passed.defined(),
                             piece.count, &slope[piece.part * pieces.period()], &offset[piece.part * pieces.period()],
                             values_of<T>(grad_input, piece.start));
      });
    });
    at::Tensor grad_residual;
    if (has_residual) grad_residual = passed.defined() ? passed : grad_output;
    return {grad_input, grad_weight, grad_bias, {}, grad_residual, {}, {}, {}, {}};
  }
};

/// The residual in the input's type and layout, or an undefined tensor.
at::Tensor residual_of(const BatchNormInputs& in) {
  return in.residual.defined() ? channels_innermost(in.residual.to(in.input.scalar_type())) : at::Tensor();
}

/// Computes `moments`, [parts, 3, C], and normalises with them.
at::Tensor measure_and_normalise(const BatchNormInputs& in, const at::Tensor& moments, int64_t group = 1) {
  const at::Tensor input = channels_innermost(in.input);
  const double rows = measure(Pieces(input, moments.size(0)), input, in, PartMoments(moments), group);
  const auto residual = in.residual.defined() ? std::optional(residual_of(in)) : std::nullopt;
  return TunedNorm::apply(input, in.weight, in.bias, moments, residual, in.activation, rows, group, in.peers);
}

/// Whether the activation needs a pass of its own. The GPU's kernels have only the sloped activations, and the others
/// would need the residual again in the backward pass.
bool activates_separately(const BatchNormInputs& in) {
  return !is_sloped(in.activation) && (in.residual.defined() || !in.input.is_cpu());
}

BatchNormInputs without_activation(BatchNormInputs in) {
  in.activation = Activation::none;
  return in;
}

bool has_tuned_kernel(const BatchNormInputs& in) {
  const auto is_per_channel = [&](const at::Tensor& values) {
    return has_tuned_type(values) && !is_bf16(values) && values.is_contiguous() && values.numel() == in.input.size(1);
  };
  return has_tuned_type(in.input) && is_per_channel(in.weight) && is_per_channel(in.bias) &&
         (!in.residual.defined() || (has_tuned_type(in.residual) && in.residual.sizes() == in.input.sizes()));
}

at::Tensor add_and_activate(at::Tensor values, const BatchNormInputs& in) {
  if (in.residual.defined()) values.add_(in.residual);
  if (in.activation == Activation::leaky_relu) return at::leaky_relu_(values, kLeakySlope);
  return in.activation == Activation::relu ? values.relu_() : activate_reference(values, in.activation);
}

}  // namespace

BatchNormResult batch_norm_training(const BatchNormInputs& in) {
  if (in.input.numel() == in.input.size(1) && !in.peers) {
    bad_input(
        "batch norm needs more than one value per channel, but its input has the shape {}; raise train.micro_batch, or "
        "set train.sync_batch_norm=true",
        c10::str(in.input.sizes()));
  }
  if (activates_separately(in)) {
    const BatchNormResult result = batch_norm_training(without_activation(in));
    return {activate(result.output, in.activation), result.statistics};
  }
  if (has_gpu_norm_for(in)) return normalise_on_gpu(in, /*parts=*/1);
  if (!has_tuned_kernel(in)) return batch_norm_training_reference(in);
  const at::Tensor moments = at::empty({1, 3, in.input.size(1)}, at::kFloat);
  return {measure_and_normalise(in, moments), moments.as_strided({2, moments.size(2)}, {moments.size(2), 1})};
}

BatchNormResult batch_norm_training_reference(const BatchNormInputs& in) {
  if (in.peers) {
    const BatchNormResult result = batch_norm_among_peers(in);
    return {add_and_activate(result.output, in), result.statistics};
  }
  // With momentum 1, running statistics become those of the batch.
  const at::Tensor statistics = at::zeros({2, in.weight.numel()}, in.weight.options());
  const at::Tensor output =
      at::batch_norm(in.input, in.weight, in.bias, statistics[0], statistics[1], /*training=*/true,
                     /*momentum=*/1, in.epsilon, /*cudnn_enabled=*/true);
  return {add_and_activate(output, in), statistics};
}

at::Tensor instance_norm(const BatchNormInputs& in) {
  if (activates_separately(in)) return activate(instance_norm(without_activation(in)), in.activation);
  BatchNormInputs alone = in;
  alone.peers = nullptr;
  if (has_gpu_norm_for(in)) return normalise_on_gpu(alone, /*parts=*/in.input.size(0)).output;
  if (!in.input.is_cpu()) {
    // LibTorch's instance norm would convert to channels-first, and the next convolution would convert back.
    std::vector<at::Tensor> samples = in.input.size(0) > 1 ? in.input.split(1) : std::vector{in.input};
    for (at::Tensor& sample : samples)
      sample = at::batch_norm(sample, in.weight, in.bias, {}, {}, /*training=*/true, /*momentum=*/0, in.epsilon,
                              /*cudnn_enabled=*/true);
    return add_and_activate(samples.size() > 1 ? at::cat(samples) : samples[0], in);
  }
  if (!has_tuned_kernel(in)) return instance_norm_reference(in);
  return measure_and_normalise(alone, at::empty({in.input.size(0), 3, in.input.size(1)}, at::kFloat));
}

at::Tensor instance_norm_reference(const BatchNormInputs& in) {
  return add_and_activate(at::instance_norm(in.input, in.weight, in.bias, {}, {}, /*use_input_stats=*/true,
                                            /*momentum=*/0, in.epsilon, /*cudnn_enabled=*/true),
                          in);
}

at::Tensor group_norm(const BatchNormInputs& in, int64_t groups) {
  if (!has_tuned_kernel(in) || groups < 1 || in.input.size(1) % groups != 0) return group_norm_reference(in, groups);
  if (activates_separately(in)) return activate(group_norm(without_activation(in), groups), in.activation);
  BatchNormInputs alone = in;
  alone.peers = nullptr;
  return measure_and_normalise(alone, at::empty({in.input.size(0), 3, in.input.size(1)}, at::kFloat),
                               in.input.size(1) / groups);
}

at::Tensor group_norm_reference(const BatchNormInputs& in, int64_t groups) {
  // Only on the CPU does LibTorch's take channels last. Its result may be a view, which must not be changed in place.
  const at::Tensor input = in.input.is_cpu() ? in.input : in.input.contiguous();
  return channel_affine_reference({.input = at::group_norm(input, groups, in.weight, in.bias, in.epsilon),
                                   .residual = in.residual,
                                   .activation = in.activation});
}

at::Tensor batch_norm_inference(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance) {
  if (activates_separately(in))
    return activate(batch_norm_inference(without_activation(in), mean, variance), in.activation);
  if (!at::GradMode::is_enabled() && has_gpu_norm_for(in)) return normalise_on_gpu(in, mean, variance);
  if (!has_tuned_kernel(in)) return batch_norm_inference_reference(in, mean, variance);
  if (at::GradMode::is_enabled()) {
    const at::Tensor scale = in.weight * (variance + in.epsilon).rsqrt();
    return channel_affine({in.input, scale, in.bias - mean * scale, residual_of(in), in.activation});
  }
  const at::Tensor input = channels_innermost(in.input);
  const Pieces pieces(input, 1);
  const at::Tensor moments = at::stack({mean, variance, (variance + in.epsilon).rsqrt()}).unsqueeze(0);
  return normalise(pieces, Affine(pieces, PartMoments(moments), floats(in.weight), floats(in.bias), in.activation),
                   input, residual_of(in));
}

at::Tensor batch_norm_inference_reference(const BatchNormInputs& in, const at::Tensor& mean,
                                          const at::Tensor& variance) {
  return add_and_activate(at::batch_norm(in.input, in.weight, in.bias, mean, variance, /*training=*/false,
                                         /*momentum=*/0, in.epsilon, /*cudnn_enabled=*/true),
                          in);
}

}  // namespace lockstep::ops
