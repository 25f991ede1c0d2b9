// narrow_mlp() and moments() of dense.h, which work on tiles of rows that stay in the cache.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/core/bytes.h"
#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/bf16/linear.h"
#include "lib/ops/bf16/narrow_mlp.h"
#include "lib/ops/dense.h"
#include "lib/ops/gemm/dense_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kTileRows = 96;
constexpr int64_t kColumnsAtOnce = 16;  // The column multiple that simd::multiply() needs.

/// A view of a float matrix that is free to slice or transpose.
struct Matrix {
  explicit Matrix(const at::Tensor& values)
      : data(floats(values)), rows(values.size(0)), columns(values.size(1)), stride(values.stride(0)) {}

  Matrix cut(int64_t first, int64_t count) const {
    Matrix part = *this;
    part.data += first * stride;
    part.rows = count;
    return part;
  }
  Matrix turned() const {
    Matrix other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.stride, other.step);
    return other;
  }
  simd::Rows extent() const { return {rows, columns, stride}; }

  float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  int64_t step = 1;
};

/// Only `a` may be transposed.
void multiply(const Matrix& a, const Matrix& b, const Matrix& c, bool adds = false) {
  const auto size = [](int64_t value) { return static_cast<size_t>(value); };
  simd::multiply({size(a.rows), size(a.columns), size(round_up(b.columns, kColumnsAtOnce)), a.data, size(a.stride),
                  size(a.step), b.data, size(b.stride), c.data, size(c.stride), adds});
}

/// Returns zeros with padding after each row, so that whole vectors fit and a column does not map to only a few cache
/// sets.
at::Tensor spaced(std::vector<int64_t> sizes) {
  const int64_t columns = std::exchange(sizes.back(), round_up(sizes.back(), kColumnsAtOnce) + kColumnsAtOnce);
  return at::zeros(sizes, at::kFloat).narrow(-1, 0, columns);
}

at::Tensor spaced_copy(const at::Tensor& values) { return spaced(values.sizes().vec()).copy_(values); }

/// Divides the tiles of `rows` into one share per thread, independently of the threads' timing.
struct Shares {
  explicit Shares(int64_t rows)
      : rows(rows), tiles(divide_up(rows, kTileRows)), count(std::min<int64_t>(tiles, at::get_num_threads())) {}

  /// Calls body(share, first row, rows).
  template <class Body>
  void for_each_tile(const Body& body) const {
    at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t share = begin; share < end; ++share) {
        for (int64_t tile = share * tiles / count; tile < (share + 1) * tiles / count; ++tile)
          body(share, tile * kTileRows, std::min(kTileRows, rows - tile * kTileRows));
      }
    });
  }

  int64_t rows;
  int64_t tiles;
  int64_t count;
};

/// A matrix of zeros for each share.
struct Scratch {
  Scratch(const Shares& shares, int64_t rows, int64_t columns)
      : all(spaced({shares.count, rows, columns})), first(all[0]) {}
  Matrix of(int64_t share, std::optional<int64_t> rows = {}) const {
    return first.cut(share * first.rows, rows.value_or(first.rows));
  }

  at::Tensor all;
  Matrix first;
};

class HiddenLayer {
 public:
  HiddenLayer(const Shares& shares, const at::Tensor& weight, const at::Tensor& bias)
      : weight_(spaced_copy(weight.t())), bias_(bias), values_(shares, kTileRows, weight.size(0)) {}

  Matrix compute(int64_t share, const Matrix& input) const {
    const Matrix values = values_.of(share, input.rows);
    multiply(input, Matrix(weight_), values);
    simd::shift_and_activate(values.extent(), floats(bias_), /*slope=*/0, values.data);
    return values;
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  Scratch values_;
};

struct TunedMlp : torch::autograd::Function<TunedMlp> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& first_weight,
                            const at::Tensor& first_bias, const at::Tensor& second_weight,
                            const at::Tensor& second_bias) {
    context->save_for_backward({input, first_weight, first_bias, second_weight});
    const Shares shares(input.size(0));
    const HiddenLayer hidden(shares, first_weight, first_bias);
    const at::Tensor second = spaced_copy(second_weight.t());
    at::Tensor output = at::empty({input.size(0), second_weight.size(0)}, at::kFloat);
    shares.for_each_tile([&](int64_t share, int64_t row, int64_t rows) {
      const Matrix out = Matrix(output).cut(row, rows);
      multiply(hidden.compute(share, Matrix(input).cut(row, rows)), Matrix(second), out);
      simd::shift_and_activate(out.extent(), floats(second_bias), /*slope=*/1, out.data);
    });
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor grad_output = grads[0].contiguous();
    const int64_t channels = input.size(1);
    const int64_t width = saved[1].size(0);
    const int64_t outputs = grad_output.size(1);

    const Shares shares(input.size(0));
    const HiddenLayer hidden(shares, saved[1], saved[2]);
    const at::Tensor first = spaced_copy(saved[1]);
    const at::Tensor second = spaced_copy(saved[3]);
    const Scratch of_hidden(shares, kTileRows, width);
    const Scratch of_input(shares, kTileRows, channels);
    const Scratch of_first(shares, channels, width);
    const Scratch of_first_bias(shares, 1, width);
    const Scratch of_second(shares, outputs, width);
    const Scratch of_second_bias(shares, 1, outputs);
    const at::Tensor grad_input = context->needs_input_grad(0) ? at::empty_like(input) : at::Tensor();
    shares.for_each_tile([&](int64_t share, int64_t row, int64_t rows) {
      const Matrix in = Matrix(input).cut(row, rows);
      const Matrix grad = Matrix(grad_output).cut(row, rows);
      simd::pass_gradient(grad.extent(), nullptr, 1, grad.data, nullptr, of_second_bias.of(share).data);
      const Matrix values = hidden.compute(share, in);
      multiply(grad.turned(), values, of_second.of(share), /*adds=*/true);
      const Matrix passed = of_hidden.of(share, rows);
      multiply(grad, Matrix(second), passed);
      simd::pass_gradient(passed.extent(), values.data, 0, passed.data, passed.data, of_first_bias.of(share).data);
      multiply(in.turned(), passed, of_first.of(share), /*adds=*/true);
      if (!grad_input.defined()) return;
      const Matrix tile = of_input.of(share, rows);
      multiply(passed, Matrix(first), tile);
      for (int64_t i = 0; i < rows; ++i)
        std::copy_n(tile.data + i * tile.stride, channels, floats(grad_input, (row + i) * channels));
    });
    return {grad_input, of_first.all.sum(0).t(), of_first_bias.all.sum(0)[0], of_second.all.sum(0),
            of_second_bias.all.sum(0)[0]};
  }
};

struct TunedMoments : torch::autograd::Function<TunedMoments> {
  static variable_list forward(AutogradContext* context, const at::Tensor& input) {
    const int64_t channels = input.size(1);
    const Shares shares(input.size(0));
    // Centre on a rough mean first, because a large mean would cancel the variance's digits. Sum the tiles in float64.
    const at::Tensor back =
        -input.slice(0, 0, std::nullopt, divide_up(input.size(0), kTileRows) | 1).to(at::kFloat).mean(0);
    const Scratch centred(shares, kTileRows, channels);
    const Scratch of_tile(shares, channels + 1, channels);
    const at::Tensor totals = at::zeros({shares.count, channels + 1, channels}, at::kDouble);
    shares.for_each_tile([&](int64_t share, int64_t row, int64_t rows) {
      const Matrix tile = centred.of(share, rows);
      const Matrix sums = of_tile.of(share);
      for (int64_t i = 0; i < rows; ++i) {
        if (is_bf16(input)) {
          simd::convert(values_of<simd::Bf16>(input, (row + i) * channels), channels, tile.data + i * tile.stride);
        } else {
          std::copy_n(floats(input, (row + i) * channels), channels, tile.data + i * tile.stride);
        }
      }
      simd::shift_and_activate(tile.extent(), floats(back), /*slope=*/1, tile.data);
      multiply(tile.turned(), tile, sums);
      float* const plain_sums = sums.cut(channels, 1).data;
      std::fill_n(plain_sums, channels, 0.0F);
      simd::pass_gradient(tile.extent(), nullptr, 1, tile.data, nullptr, plain_sums);
      simd::add_to_doubles(sums.extent(), sums.data, totals.data_ptr<double>() + share * totals.stride(0));
    });
    const at::Tensor means = totals.sum(0) / input.size(0);
    const at::Tensor mean = means[channels] - back;
    context->save_for_backward({input, mean});
    return {mean, means.narrow(0, 0, channels) - at::outer(means[channels], means[channels])};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const int64_t rows = saved[0].size(0);
    at::Tensor weight = (grads[1] + grads[1].t()) / rows;
    // The shift cancels the product with the mean, so it must come from the weight as the kernel will round it.
    if (is_bf16(saved[0])) weight = weight.to(at::kBFloat16).to(at::kDouble);
    const at::Tensor shift = (grads[0] / rows - weight.mv(saved[1])).to(at::kFloat);
    if (is_bf16(saved[0])) return {bf16::linear({saved[0], weight.to(at::kFloat)}, shift, /*slope=*/1)};
    return {dense({{saved[0]}, {weight.to(at::kFloat)}, shift})};
  }
};

}  // namespace

at::Tensor narrow_mlp(const MlpInputs& in) {
  const int64_t width = in.first_bias.numel();
  const int64_t outputs = in.second_bias.numel();
  const bool fits = in.input.dim() == 2 && in.first_weight.sizes().equals({width, in.input.size(1)}) &&
                    in.second_weight.sizes().equals({outputs, width}) && width % kColumnsAtOnce == 0 &&
                    outputs % kColumnsAtOnce == 0;
  if (fits && multiplies_in_bf16(in.input) && !is_bf16(in.first_weight) && !is_bf16(in.second_weight))
    return bf16::narrow_mlp({in.input.contiguous(), in.first_weight, in.first_bias.to(at::kFloat), in.second_weight,
                             in.second_bias.to(at::kFloat)});
  if (!fits || !is_tuned_for(in.input)) return narrow_mlp_reference(in);
  return TunedMlp::apply(in.input.contiguous(), in.first_weight, in.first_bias.contiguous(), in.second_weight,
                         in.second_bias.contiguous());
}

at::Tensor narrow_mlp_reference(const MlpInputs& in) {
  return at::linear(at::linear(in.input, in.first_weight, in.first_bias).relu(), in.second_weight, in.second_bias);
}

Moments moments(const at::Tensor& input) {
  if (input.dim() != 2 || !has_tuned_type(input)) return moments_reference(input);
  const variable_list both = TunedMoments::apply(input.contiguous());
  return {both[0], both[1]};
}

Moments moments_reference(const at::Tensor& input) {
  const at::Tensor mean = input.mean(0, /*keepdim=*/false, at::kDouble);
  const at::Tensor centred = input - mean;
  return {mean, centred.t().mm(centred) / input.size(0)};
}

}  // namespace lockstep::ops
