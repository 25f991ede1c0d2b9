#include "lib/ops/segments.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include <cmath>
#include <numeric>

#include "lib/core/bytes.h"
#include "lib/ops/dense_simd.h"
#include "lib/ops/matmul_simd.h"
#include "lib/ops/product.h"
#include "lib/ops/rows_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Calls body(segment, its first row, its length, scratch memory of the thread).
template <class Body>
void for_each_segment(const at::Tensor& segments, int64_t rows, const Body& body) {
  const auto table = segments.accessor<int64_t, 2>();
  at::parallel_for(0, table.size(0), 8, [&](int64_t begin, int64_t end) {
    std::vector<float> scratch;
    for (int64_t i = begin; i < end; ++i)
      body(i, table[i][0], (i + 1 < table.size(0) ? table[i + 1][0] : rows) - table[i][0], scratch);
  });
}

struct Maximum {
  at::Tensor largest;
  at::Tensor where;  ///< The row within the segment.
};

Maximum find_maximum(const at::Tensor& values, const at::Tensor& segments) {
  const int64_t width = values.size(1);
  const at::Tensor largest = at::empty({segments.size(0), width}, values.options());
  const at::Tensor where = at::empty_like(largest, at::kInt);
  for_each_segment(segments, values.size(0), [&](int64_t i, int64_t first, int64_t count, auto& /*scratch*/) {
    simd::max_of_rows(floats(values, first * width), count, width, floats(largest, i * width),
                      where.data_ptr<int32_t>() + i * width);
  });
  return {largest, where};
}

/// Overwrites `result`, the gradient of the values.
void pass_through_maximum(const at::Tensor& grad, const at::Tensor& where, const at::Tensor& segments,
                          const at::Tensor& result) {
  const int64_t width = grad.size(1);
  for_each_segment(segments, result.size(0), [&](int64_t i, int64_t first, int64_t count, auto& /*scratch*/) {
    const int32_t* const rows = where.const_data_ptr<int32_t>() + i * width;
    const float* const from = floats(grad, i * width);
    float* const to = floats(result, first * width);
    std::fill_n(to, count * width, 0);
    for (int64_t c = 0; c < width; ++c) to[rows[c] * width + c] = from[c];
  });
}

struct TunedMax : torch::autograd::Function<TunedMax> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values, const at::Tensor& segments) {
    const Maximum maximum = find_maximum(values, segments);
    context->save_for_backward({maximum.where, segments});
    context->saved_data["rows"] = values.size(0);
    return maximum.largest;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor result = at::empty({context->saved_data["rows"].toInt(), grads[0].size(1)}, grads[0].options());
    pass_through_maximum(grads[0].contiguous(), saved[0], saved[1], result);
    return {result, {}};
  }
};

/// The products add to what the maximum gave, in both directions, so no pass over the rows only adds.
struct TunedLinearWithMaximum : torch::autograd::Function<TunedLinearWithMaximum> {
  static variable_list forward(AutogradContext* context, const at::Tensor& values, const at::Tensor& weights,
                               const at::Tensor& biases, const at::Tensor& segments, const at::Tensor& owners) {
    const Maximum maximum = find_maximum(values, segments);
    variable_list outputs;
    for (int64_t map = 0; map < weights.size(0); ++map) {
      const variable_list halves = weights[map].t().chunk(2);
      outputs.push_back(product(maximum.largest, halves[1]).add_(biases[map]).index_select(0, owners));
      multiply(values, halves[0], outputs.back(), /*adds=*/true);
    }
    context->save_for_backward({values, weights, segments, maximum.largest, maximum.where});
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto [values, weights, segments, largest, where] = std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const int64_t outputs = weights.size(1);
    const at::Tensor of_weights = at::empty_like(weights);
    const at::Tensor of_largest = at::empty_like(largest);
    const at::Tensor sums = at::zeros({weights.size(0), segments.size(0), outputs}, values.options());
    for (int64_t map = 0; map < weights.size(0); ++map) {
      const at::Tensor grad = grads[map].contiguous();
      const at::Tensor sum = sums[map];
      for_each_segment(segments, grad.size(0), [&](int64_t i, int64_t first, int64_t count, auto& /*scratch*/) {
        simd::pass_gradient({count, outputs, outputs}, nullptr, 1, floats(grad, first * outputs), nullptr,
                            floats(sum, i * outputs));
      });
      const variable_list halves = of_weights[map].chunk(2, 1);
      multiply(grad.t(), values, halves[0]);
      multiply(sum.t(), largest, halves[1]);
      multiply(sum, weights[map].chunk(2, 1)[1], of_largest, /*adds=*/map > 0);
    }
    const at::Tensor of_values = at::empty_like(values);
    pass_through_maximum(of_largest, where, segments, of_values);
    for (int64_t map = 0; map < weights.size(0); ++map)
      multiply(grads[map], weights[map].chunk(2, 1)[0], of_values, /*adds=*/true);
    return {of_values, of_weights, sums.sum(1), {}, {}};
  }
};

/// One head of one segment. The backward pass computes the weights again, which is cheaper than keeping them.
class Head {
 public:
  /// `queries` points into a packed tensor.
  Head(const float* queries, size_t count, size_t width, size_t channels, std::vector<float>& scratch)
      : queries_(queries), count_(count), width_(width), channels_(channels), padded_(round_up(int64_t(count), 16)) {
    scratch.resize((width + 2 * count) * padded_);
    turned_ = scratch.data();
    weights_ = turned_ + width * padded_;
    compare(queries, 3 * channels, queries + channels, weights_);
    simd::softmax_square(weights_, int64_t(count), int64_t(padded_), scale());
  }

  void forward(float* output) const {
    mix(weights_, false, queries_ + 2 * channels_, 3 * channels_, output, channels_);
  }

  void backward(const float* grad, float* of_queries) const {
    const size_t stride = 3 * channels_;
    float* const of_scores = weights_ + count_ * padded_;
    compare(grad, channels_, queries_ + 2 * channels_, of_scores);
    simd::softmax_square_backward(weights_, of_scores, int64_t(count_), int64_t(padded_), scale());
    mix(of_scores, false, queries_ + channels_, stride, of_queries, stride);
    mix(of_scores, true, queries_, stride, of_queries + channels_, stride);
    mix(weights_, true, grad, channels_, of_queries + 2 * channels_, stride);
  }

 private:
  float scale() const { return 1 / std::sqrt(static_cast<float>(width_)); }

  /// square = left x right', where `right` is in the packed tensor.
  void compare(const float* left, size_t stride, const float* right, float* square) const {
    std::fill_n(turned_, width_ * padded_, 0);
    for (size_t row = 0; row < count_; ++row, right += 3 * channels_) {
      for (size_t c = 0; c < width_; ++c) turned_[c * padded_ + row] = right[c];
    }
    simd::multiply({count_, width_, padded_, left, stride, 1, turned_, padded_, square, padded_, false});
  }

  void mix(const float* square, bool turn, const float* rows, size_t stride, float* out, size_t out_stride) const {
    simd::multiply(
        {count_, count_, width_, square, turn ? 1 : padded_, turn ? padded_ : 1, rows, stride, out, out_stride, false});
  }

  const float* queries_;
  size_t count_;
  size_t width_;
  size_t channels_;
  size_t padded_;
  float* turned_ = nullptr;
  float* weights_ = nullptr;
};

struct TunedAttention : torch::autograd::Function<TunedAttention> {
  /// Calls body(head, its offset in [rows, C], its offset in [rows, 3 C]).
  template <class Body>
  static void for_each_head(const at::Tensor& packed, const at::Tensor& segments, int64_t heads, const Body& body) {
    const int64_t channels = packed.size(1) / 3;
    for_each_segment(segments, packed.size(0), [&](int64_t /*i*/, int64_t first, int64_t count, auto& scratch) {
      for (int64_t column = 0; column < channels; column += channels / heads) {
        const int64_t start = 3 * first * channels + column;
        body(Head(floats(packed, start), count, channels / heads, channels, scratch), first * channels + column, start);
      }
    });
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& packed, const at::Tensor& segments,
                            int64_t heads) {
    at::Tensor output = at::empty({packed.size(0), packed.size(1) / 3}, packed.options());
    for_each_head(packed, segments, heads,
                  [&](const Head& head, int64_t plain, int64_t /*start*/) { head.forward(floats(output, plain)); });
    context->save_for_backward({packed, segments});
    context->saved_data["heads"] = heads;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor grad = grads[0].contiguous();
    const at::Tensor result = at::empty_like(saved[0]);
    for_each_head(saved[0], saved[1], context->saved_data["heads"].toInt(),
                  [&](const Head& head, int64_t plain, int64_t start) {
                    head.backward(floats(grad, plain), floats(result, start));
                  });
    return {result, {}, {}};
  }
};

/// [segments, the longest, C]
at::Tensor padded(const at::Tensor& values, const at::Tensor& segments) {
  return values.index_select(0, segments.clamp_min(0).flatten()).unflatten(0, segments.sizes());
}

}  // namespace

at::Tensor segment_table(const at::Tensor& lengths) {
  at::Tensor table =
      at::full({lengths.size(0), lengths.size(0) > 0 ? lengths.max().item<int64_t>() : 1}, -1, at::kLong);
  const auto length = lengths.accessor<int64_t, 1>();
  for (int64_t i = 0, first = 0; i < length.size(0); first += length[i++]) {
    int64_t* const row = table.data_ptr<int64_t>() + i * table.size(1);
    std::iota(row, row + length[i], first);
  }
  return table;
}

at::Tensor segment_max(const at::Tensor& values, const at::Tensor& segments) {
  if (!is_tuned_for(values) || values.size(1) % 16 != 0) return segment_max_reference(values, segments);
  return TunedMax::apply(values.contiguous(), segments);
}

at::Tensor segment_max_reference(const at::Tensor& values, const at::Tensor& segments) {
  return std::get<0>(padded(values, segments).masked_fill((segments < 0).unsqueeze(2), -INFINITY).max(1));
}

std::vector<at::Tensor> linear_with_maximum(const AppendedMaximum& in) {
  if (!is_tuned_for(in.values) || in.values.size(1) % 16 != 0) return linear_with_maximum_reference(in);
  return TunedLinearWithMaximum::apply(in.values.contiguous(), in.weights.contiguous(), in.biases, in.segments,
                                       in.owners);
}

std::vector<at::Tensor> linear_with_maximum_reference(const AppendedMaximum& in) {
  const at::Tensor largest = segment_max_reference(in.values, in.segments);
  std::vector<at::Tensor> outputs;
  for (int64_t map = 0; map < in.weights.size(0); ++map) {
    const std::vector<at::Tensor> halves = in.weights[map].chunk(2, 1);
    outputs.push_back(at::linear(in.values, halves[0])
                          .add_(at::linear(largest, halves[1], in.biases[map]).index_select(0, in.owners)));
  }
  return outputs;
}

at::Tensor segment_attention(const at::Tensor& packed, const at::Tensor& segments, int64_t heads) {
  if (!is_tuned_for(packed) || packed.size(1) / 3 / heads % 16 != 0)
    return segment_attention_reference(packed, segments, heads);
  return TunedAttention::apply(packed.contiguous(), segments, heads);
}

at::Tensor segment_attention_reference(const at::Tensor& packed, const at::Tensor& segments, int64_t heads) {
  const int64_t rows = packed.size(0);
  const std::vector<at::Tensor> parts =
      padded(packed, segments).unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
  const at::Tensor absent = segments < 0;
  const at::Tensor scores = parts[0].matmul(parts[1].mT()) / std::sqrt(parts[0].size(-1));
  const at::Tensor weights = scores.masked_fill(absent.unsqueeze(1).unsqueeze(1), -INFINITY).softmax(-1);
  const at::Tensor mixed = weights.to(parts[2].scalar_type()).matmul(parts[2]).transpose(1, 2).flatten(2).flatten(0, 1);
  // Where each row is among the padded ones, found without asking the device for a size.
  const at::Tensor places = at::zeros({rows + 1}, segments.options())
                                .index_copy_(0, segments.masked_fill(absent, rows).flatten(),
                                             at::arange(segments.numel(), segments.options()));
  return mixed.index_select(0, places.narrow(0, 0, rows));
}

}  // namespace lockstep::ops
