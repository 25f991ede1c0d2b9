#include "lib/ops/batch_norm.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include <cmath>
#include <numeric>

#include "lib/core/aligned.h"
#include "lib/core/bytes.h"
#include "lib/core/error.h"
#include "lib/ops/norm/batch_norm_simd.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Divides an activation tensor, or one of its equal `parts`, into pieces of whole periods (see batch_norm_simd.h), and
/// distributes them over the threads.
class Pieces {
 public:
  explicit Pieces(const at::Tensor& values, int64_t part = 0, int64_t parts = 1)
      : channels_(values.size(1)), count_(values.numel() / parts), first_(part * count_), period_(channels_) {
    constexpr int64_t kShortestPeriod = 256;
    constexpr int64_t kMostPeriods = 128;  // Bounds the rounding of a piece's float sums.
    constexpr int64_t kWorthAThread = 1 << 14;
    if (period_ < kShortestPeriod) period_ = round_up(kShortestPeriod, std::lcm<int64_t>(channels_, 16));
    const int64_t per_thread = std::max(kWorthAThread, divide_up(count_, at::get_num_threads()));
    piece_ = std::min(kMostPeriods, divide_up(per_thread, period_)) * period_;
  }

  int64_t channels() const { return channels_; }
  int64_t first() const { return first_; }
  size_t period() const { return period_; }
  double rows() const { return static_cast<double>(count_) / static_cast<double>(channels_); }

  /// Repeats per-channel values to the length of one period, as the kernels expect.
  template <class OfChannel>
  AlignedFloats repeat(const OfChannel& of_channel) const {
    AlignedFloats values(period_);
    for (int64_t c = 0; c < channels_; ++c) values[c] = static_cast<float>(of_channel(c));
    for (int64_t j = channels_; j < period_; ++j) values[j] = values[j - channels_];
    return values;
  }

  /// Calls body(start, count).
  template <class Body>
  void for_each(const Body& body) const {
    at::parallel_for(0, divide_up(count_, piece_), 1, [&](int64_t begin, int64_t end) {
      for (int64_t start = begin * piece_; start < end * piece_; start += piece_)
        body(first_ + start, std::min(piece_, count_ - start));
    });
  }

  /// Calls body(start, count, first, second), which adds to two arrays of one period. Returns their totals by
  /// channel, [2 * C], added in a fixed order.
  template <class Body>
  std::vector<double> sum(const Body& body) const {
    const int64_t pieces = divide_up(count_, piece_);
    AlignedFloats partial(pieces * 2 * period_);
    float* const base = partial.data();
    // Go backwards: the previous operation left the end in the cache, and the next pass begins at the start.
    at::parallel_for(0, pieces, 1, [&](int64_t begin, int64_t end) {
      for (int64_t piece = end; piece-- > begin;) {
        float* const first = base + piece * 2 * period_;
        body(first_ + piece * piece_, std::min(piece_, count_ - piece * piece_), first, first + period_);
      }
    });
    std::vector<double> totals(2 * channels_);
    for (int64_t line = 0; line < 2 * pieces; ++line) {
      double* const total = &totals[line % 2 * channels_];
      for (int64_t j = 0; j < period_; j += channels_) {
        for (int64_t c = 0; c < channels_; ++c) total[c] += base[line * period_ + j + c];
      }
    }
    return totals;
  }

 private:
  int64_t channels_;
  int64_t count_;
  int64_t first_;
  int64_t period_;
  int64_t piece_ = 0;
};

/// Owns the arrays of a simd::NormForward. The forward and backward passes build it identically, so they agree on which
/// values the ReLU zeroed.
class Affine {
 public:
  Affine(const Pieces& pieces, const float* mean, const float* inverse_deviation, const float* weight,
         const float* bias, Activation activation)
      : mean_(pieces.repeat([&](int64_t c) { return mean[c]; })),
        scale_(pieces.repeat([&](int64_t c) { return weight[c] * inverse_deviation[c]; })),
        bias_(pieces.repeat([&](int64_t c) { return bias[c]; })),
        slope_(activation == Activation::leaky_relu ? kLeakySlope
               : activation == Activation::relu     ? 0
                                                    : 1) {}

  simd::NormForward kernel() const { return {mean_.size(), mean_.data(), scale_.data(), bias_.data(), slope_}; }
  double scale(int64_t channel) const { return scale_[channel]; }

 private:
  AlignedFloats mean_;
  AlignedFloats scale_;
  AlignedFloats bias_;
  float slope_;
};

void normalise(const Pieces& pieces, const Affine& affine, const at::Tensor& input, const at::Tensor& residual,
               const at::Tensor& output) {
  pieces.for_each([&](int64_t start, int64_t count) {
    simd::normalise(affine.kernel(), floats(input, start), floats(residual, start), count, floats(output, start));
  });
}

void sum_over_peers(const NormPeers& peers, std::vector<double>& values) {
  if (!peers.contributes) std::ranges::fill(values, 0);
  peers.sum(at::from_blob(values.data(), {std::ssize(values)}, at::kDouble));
}

/// Fills `moments`, [3, C], with the mean, the unbiased variance and the inverse standard deviation. Returns the number
/// of values per channel.
double measure(const Pieces& pieces, const at::Tensor& input, const BatchNormInputs& in, float* moments) {
  // Take moments about the first row: about zero, a large mean would cancel the variance's digits.
  const float* const x = floats(input);
  AlignedFloats centre = pieces.repeat([&](int64_t c) { return x[pieces.first() + c]; });
  std::vector<double> sums = pieces.sum([&](int64_t start, int64_t count, float* first, float* second) {
    simd::sum_moments(x + start, count, pieces.period(), centre.data(), first, second);
  });
  const int64_t channels = pieces.channels();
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
  for (int64_t c = 0; c < channels; ++c) {
    const double shift = sums[c] / rows;
    const double variance = std::max(sums[channels + c] / rows - shift * shift, 0.0);
    moments[c] = static_cast<float>(centre[c] + shift);
    moments[channels + c] = static_cast<float>(variance * rows / std::max(rows - 1, 1.0));
    moments[2 * channels + c] = static_cast<float>(1 / std::sqrt(variance + in.epsilon));
  }
  return rows;
}

/// `moments` is [parts, 3, C], with one part for batch norm, and one part per sample for instance norm.
struct TunedNorm : torch::autograd::Function<TunedNorm> {
  static Affine affine_of(const Pieces& pieces, const float* moments, const at::Tensor& weight, const at::Tensor& bias,
                          Activation activation) {
    return {pieces, moments, moments + 2 * pieces.channels(), floats(weight), floats(bias), activation};
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const at::Tensor& moments,
                            const std::optional<at::Tensor>& residual, Activation activation, double rows,
                            const std::shared_ptr<const NormPeers>& peers) {
    at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
    for (int64_t part = 0; part < moments.size(0); ++part) {
      const Pieces pieces(input, part, moments.size(0));
      normalise(pieces, affine_of(pieces, floats(moments, part * moments.stride(0)), weight, bias, activation), input,
                residual.value_or(at::Tensor()), output);
    }
    context->save_for_backward({input, weight, bias, moments, residual ? output : at::Tensor()});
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

    const at::Tensor grad_output = channels_innermost(grads[0]);
    const at::Tensor grad_residual = output.defined() ? at::empty_like(output) : at::Tensor();
    const at::Tensor grad_input = empty_channels_innermost(input.sizes(), input.options());
    const at::Tensor grad_weight = at::empty({channels}, at::kFloat);
    const at::Tensor grad_bias = at::empty({channels}, at::kFloat);
    float* const of_weight = floats(grad_weight);
    float* const of_bias = floats(grad_bias);
    for (int64_t part = 0; part < saved[3].size(0); ++part) {
      const Pieces pieces(input, part, saved[3].size(0));
      const float* const moments = floats(saved[3], part * saved[3].stride(0));
      const float* const inverse_deviation = moments + 2 * channels;
      const Affine affine = affine_of(pieces, moments, saved[1], saved[2], activation);
      const std::vector<double> sums = pieces.sum([&](int64_t start, int64_t count, float* first, float* second) {
        simd::sum_gradients(affine.kernel(), floats(input, start), floats(output, start), floats(grad_output, start),
                            count, floats(grad_residual, start), first, second);
      });

      std::vector<float> total(2 * channels);
      for (int64_t c = 0; c < channels; ++c) {
        total[c] = static_cast<float>(sums[channels + c] * inverse_deviation[c]);
        total[channels + c] = static_cast<float>(sums[c]);
        of_weight[c] = (part > 0 ? of_weight[c] : 0) + total[c];
        of_bias[c] = (part > 0 ? of_bias[c] : 0) + total[channels + c];
      }
      if (peers != nullptr) peers->sum(at::from_blob(total.data(), {2, channels}, at::kFloat));
      const auto slope =
          pieces.repeat([&](int64_t c) { return -affine.scale(c) * inverse_deviation[c] * total[c] / rows; });
      const auto offset = pieces.repeat([&](int64_t c) { return -affine.scale(c) * total[channels + c] / rows; });
      pieces.for_each([&](int64_t start, int64_t count) {
        simd::input_gradient(affine.kernel(), floats(input, start),
                             floats(output.defined() ? grad_residual : grad_output, start), output.defined(), count,
                             slope.data(), offset.data(), floats(grad_input, start));
      });
    }
    return {grad_input, grad_weight, grad_bias, {}, grad_residual, {}, {}, {}};
  }
};

/// Computes `moments`, in the layout that TunedNorm takes, and normalises with them.
at::Tensor measure_and_normalise(const BatchNormInputs& in, const at::Tensor& moments) {
  const at::Tensor input = channels_innermost(in.input);
  double rows = 0;
  for (int64_t part = 0; part < moments.size(0); ++part)
    rows = measure(Pieces(input, part, moments.size(0)), input, in, floats(moments, part * moments.stride(0)));
  const auto residual = in.residual.defined() ? std::optional(channels_innermost(in.residual)) : std::nullopt;
  return TunedNorm::apply(input, in.weight, in.bias, moments, residual, in.activation, rows, in.peers);
}

bool has_tuned_kernel(const BatchNormInputs& in) {
  const auto is_per_channel = [&](const at::Tensor& values) {
    return is_tuned_for(values) && values.is_contiguous() && values.numel() == in.input.size(1);
  };
  return is_tuned_for(in.input) && is_per_channel(in.weight) && is_per_channel(in.bias) &&
         (!in.residual.defined() || (is_tuned_for(in.residual) && in.residual.sizes() == in.input.sizes()));
}

at::Tensor add_and_activate(at::Tensor values, const BatchNormInputs& in) {
  if (in.residual.defined()) values.add_(in.residual);
  if (in.activation == Activation::leaky_relu) return at::leaky_relu_(values, kLeakySlope);
  return in.activation == Activation::relu ? values.relu_() : values;
}

}  // namespace

BatchNormResult batch_norm_training(const BatchNormInputs& in) {
  if (in.input.numel() == in.input.size(1) && !in.peers) {
    bad_input(
        "batch norm needs more than one value per channel, but its input has the shape {}; raise train.micro_batch, or "
        "set train.sync_batch_norm=true",
        c10::str(in.input.sizes()));
  }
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
  if (!in.input.is_cpu()) {
    // LibTorch's instance norm would convert to channels-first, and the next convolution would convert back.
    std::vector<at::Tensor> samples = in.input.size(0) > 1 ? in.input.split(1) : std::vector{in.input};
    for (at::Tensor& sample : samples)
      sample = at::batch_norm(sample, in.weight, in.bias, {}, {}, /*training=*/true, /*momentum=*/0, in.epsilon,
                              /*cudnn_enabled=*/true);
    return add_and_activate(samples.size() > 1 ? at::cat(samples) : samples[0], in);
  }
  if (!has_tuned_kernel(in)) return instance_norm_reference(in);
  return measure_and_normalise(in, at::empty({in.input.size(0), 3, in.input.size(1)}, at::kFloat));
}

at::Tensor instance_norm_reference(const BatchNormInputs& in) {
  return add_and_activate(at::instance_norm(in.input, in.weight, in.bias, {}, {}, /*use_input_stats=*/true,
                                            /*momentum=*/0, in.epsilon, /*cudnn_enabled=*/true),
                          in);
}

at::Tensor batch_norm_inference(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance) {
  if (!has_tuned_kernel(in) || at::GradMode::is_enabled()) return batch_norm_inference_reference(in, mean, variance);
  const at::Tensor input = channels_innermost(in.input);
  const Pieces pieces(input);
  const Affine affine(pieces, floats(mean.contiguous()), floats((variance + in.epsilon).rsqrt()), floats(in.weight),
                      floats(in.bias), in.activation);
  at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
  normalise(pieces, affine, input, in.residual.defined() ? channels_innermost(in.residual) : at::Tensor(), output);
  return output;
}

at::Tensor batch_norm_inference_reference(const BatchNormInputs& in, const at::Tensor& mean,
                                          const at::Tensor& variance) {
  return add_and_activate(at::batch_norm(in.input, in.weight, in.bias, mean, variance, /*training=*/false,
                                         /*momentum=*/0, in.epsilon, /*cudnn_enabled=*/true),
                          in);
}

}  // namespace lockstep::ops
