#include "lib/ops/segments.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include <cmath>
#include <numeric>

#include "lib/ops/dense.h"
#include "lib/ops/ragged/attention.h"
#include "lib/ops/ragged/rows_simd.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/padding.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Calls body(segment, its first row, its length).
template <class Body>
void for_each_segment(const at::Tensor& segments, int64_t rows, const Body& body) {
  const auto table = segments.accessor<int64_t, 2>();
  constexpr int64_t kRowsWorthAThread = 64;
  for_each_in_parallel(table.size(0), threads_for(rows, kRowsWorthAThread), [&](int64_t i) {
    body(i, table[i][0], (i + 1 < table.size(0) ? table[i + 1][0] : rows) - table[i][0]);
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
  for_each_segment(segments, values.size(0), [&](int64_t i, int64_t first, int64_t count) {
    simd::max_of_rows(floats(values, first * width), count, width, floats(largest, i * width),
                      where.data_ptr<int32_t>() + i * width);
  });
  return {largest, where};
}

/// Overwrites `result`, the gradient of the values.
void pass_through_maximum(const at::Tensor& grad, const at::Tensor& where, const at::Tensor& segments,
                          const at::Tensor& result) {
  const int64_t width = grad.size(1);
  for_each_segment(segments, result.size(0), [&](int64_t i, int64_t first, int64_t count) {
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

struct TunedAttention : torch::autograd::Function<TunedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& packed, const at::Tensor& segments,
                            int64_t heads) {
    const int64_t channels = packed.size(1) / 3;
    at::Tensor output = at::empty({packed.size(0), channels}, packed.options());
    for_each_segment(segments, packed.size(0), [&](int64_t /*i*/, int64_t first, int64_t count) {
      attend({floats(packed, 3 * first * channels), count, channels, heads}, floats(output, first * channels));
    });
    context->save_for_backward({packed, segments});
    context->saved_data["heads"] = heads;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const int64_t heads = context->saved_data["heads"].toInt();
    const at::Tensor grad = grads[0].contiguous();
    const at::Tensor result = at::empty_like(saved[0]);
    const int64_t channels = grad.size(1);
    for_each_segment(saved[1], grad.size(0), [&](int64_t /*i*/, int64_t first, int64_t count) {
      attend_backward({floats(saved[0], 3 * first * channels), count, channels, heads}, floats(grad, first * channels),
                      floats(result, 3 * first * channels));
    });
    return {result, {}, {}};
  }
};

using Linear = at::Tensor (*)(const at::Tensor&, const at::Tensor&, const at::Tensor&);

std::vector<at::Tensor> map_with(const at::Tensor& largest, const AppendedMaximum& in, Linear map) {
  std::vector<at::Tensor> outputs;
  for (int64_t i = 0; i < in.weights.size(0); ++i) {
    const std::vector<at::Tensor> halves = in.weights[i].chunk(2, 1);
    outputs.push_back(map(in.values, halves[0], {}) + map(largest, halves[1], in.biases[i]).index_select(0, in.owners));
  }
  return outputs;
}

/// Returns the rows as a padded tensor, [segments, longest segment, C].
at::Tensor padded(const at::Tensor& values, const at::Tensor& segments) {
  // The padding reads all rows in turn, because a GPU adds the gradients of one row one after another.
  const at::Tensor rows = segments.flatten();
  const at::Tensor in_turn = at::arange(rows.numel(), rows.options()).remainder_(std::max<int64_t>(values.size(0), 1));
  return values.index_select(0, at::where(rows < 0, in_turn, rows)).unflatten(0, segments.sizes());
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
  if (!has_tuned_type(values)) return segment_max_reference(values, segments);
  const at::Tensor largest = TunedMax::apply(pad_rows(values.to(at::kFloat)).contiguous(), segments);
  return without_padding(largest, values.size(1)).to(values.scalar_type());
}

at::Tensor segment_max_reference(const at::Tensor& values, const at::Tensor& segments) {
  return std::get<0>(padded(values, segments).masked_fill((segments < 0).unsqueeze(2), -INFINITY).max(1));
}

std::vector<at::Tensor> linear_with_maximum(const AppendedMaximum& in) {
  return map_with(segment_max(in.values, in.segments), in, linear);
}

std::vector<at::Tensor> linear_with_maximum_reference(const AppendedMaximum& in) {
  return map_with(segment_max_reference(in.values, in.segments), in,
                  [](const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
                    return at::linear(x, weight, bias);
                  });
}

at::Tensor segment_attention(const at::Tensor& packed, const at::Tensor& segments, int64_t heads) {
  if (!has_tuned_type(packed)) return segment_attention_reference(packed, segments, heads);
  const int64_t width = packed.size(1) / 3 / heads;
  if (padded_width(width) == width)
    return TunedAttention::apply(packed.to(at::kFloat).contiguous(), segments, heads).to(packed.scalar_type());
  // The kernel divides the scores by the root of the padded width, so the queries make up for that.
  const auto of_queries =
      static_cast<float>(std::sqrt(static_cast<double>(padded_width(width)) / static_cast<double>(width)));
  const at::Tensor parts =
      packed.unflatten(1, {3, heads, width}) * at::tensor({of_queries, 1.0F, 1.0F}).view({3, 1, 1});
  const at::Tensor mixed = TunedAttention::apply(pad_rows(parts).flatten(1).contiguous(), segments, heads);
  return without_padding(mixed.unflatten(1, {heads, -1}), width).flatten(1).to(packed.scalar_type());
}

at::Tensor segment_attention_reference(const at::Tensor& packed, const at::Tensor& segments, int64_t heads) {
  const int64_t rows = packed.size(0);
  const std::vector<at::Tensor> parts =
      padded(packed, segments).unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
  const at::Tensor absent = segments < 0;
  const at::Tensor scores = parts[0].matmul(parts[1].mT()) / std::sqrt(parts[0].size(-1));
  const at::Tensor weights = scores.masked_fill(absent.unsqueeze(1).unsqueeze(1), -INFINITY).softmax(-1);
  const at::Tensor mixed = weights.to(parts[2].scalar_type()).matmul(parts[2]).transpose(1, 2).flatten(2).flatten(0, 1);
  // Find each row's position in the padded tensor without a data-dependent size, which would wait for the GPU.
  const at::Tensor places = at::zeros({rows + 1}, segments.options())
                                .index_copy_(0, segments.masked_fill(absent, rows).flatten(),
                                             at::arange(segments.numel(), segments.options()));
  return mixed.index_select(0, places.narrow(0, 0, rows));
}

}  // namespace lockstep::ops
