#include "lib/ops/dot_product_attention.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/gemm/matrices.h"
#include "lib/ops/gemm/product.h"
#include "lib/ops/gemm/softmax_simd.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kProductsWorthAThread = 1 << 19;

/// Allocates [B, heads, rows, columns] in the memory order [B, rows, heads, columns], in which the layers around an
/// attention have their values.
at::Tensor empty_heads(at::IntArrayRef sizes) { return at::empty_permuted(sizes, {0, 2, 1, 3}, at::kFloat); }

/// Computes the softmax for one block of queries of one head at a time.
class Scores {
 public:
  Scores(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& bias, double scale)
      : queries(queries),
        keys(keys),
        scale(static_cast<float>(scale)),
        sizes{queries.size(0), queries.size(1), queries.size(2), keys.size(2)},
        stride(round_up(keys.size(2), 16)),
        blocks(queries.size(2), /*unit=*/6, std::max<int64_t>(kCachedScores / round_up(keys.size(2), 16), 48)) {
    if (bias.defined()) bias_.emplace(bias.expand(sizes));
  }

  int64_t threads() const {
    return threads_for(c10::multiply_integers(sizes) * static_cast<int64_t>(keys.columns()), kProductsWorthAThread);
  }

  /// Returns this thread's room for the scores of two blocks.
  float* room() const {
    thread_local ThreadScratch scratch;
    return scratch.room_for<float>(2 * blocks.longest() * static_cast<int64_t>(stride));
  }

  void compute(int64_t head, size_t first, size_t rows, float* softmax) const {
    simd::gemm({rows, keys.columns(), keys.rows(), queries.operand(head, first), transposed(keys.operand(head)),
                softmax, stride, false});
    for (size_t i = 0; i < rows; ++i)
      simd::softmax_row(softmax + i * stride, keys.rows(), scale, bias_ ? bias_->row(head, first + i) : nullptr);
  }

  static constexpr int64_t kCachedScores = 32 << 10;
  const Matrices queries;
  const Matrices keys;
  const float scale;
  const std::vector<int64_t> sizes;
  const size_t stride;
  const EvenBlocks blocks;

 private:
  std::optional<Matrices> bias_;
};

struct TunedAttention : torch::autograd::Function<TunedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& queries, const at::Tensor& keys,
                            const at::Tensor& given_values, const std::optional<at::Tensor>& bias, double scale) {
    context->save_for_backward({queries, keys, given_values, bias.value_or(at::Tensor())});
    context->saved_data["scale"] = scale;
    const Scores scores(queries, keys, bias.value_or(at::Tensor()), scale);
    const Matrices values(given_values);
    at::Tensor output = empty_heads({queries.size(0), queries.size(1), queries.size(2), given_values.size(3)});
    const Matrices outputs(output);
    for_each_in_parallel(outputs.count() * scores.blocks.size(), scores.threads(), [&](int64_t i) {
      const int64_t head = i / scores.blocks.size();
      const size_t first = scores.blocks.first(i % scores.blocks.size());
      const size_t rows = scores.blocks.length(i % scores.blocks.size());
      float* const softmax = scores.room();
      scores.compute(head, first, rows, softmax);
      simd::gemm({rows,
                  values.rows(),
                  values.columns(),
                  {softmax, scores.stride, 1},
                  values.operand(head),
                  outputs.row(head, first),
                  outputs.row_stride(),
                  false});
    });
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& bias = saved[3];
    const Scores scores(saved[0], saved[1], bias, context->saved_data["scale"].toDouble());
    variable_list results{
        empty_heads(saved[0].sizes()), empty_heads(saved[1].sizes()), empty_heads(saved[2].sizes()), {}, {}};
    const Matrices values(saved[2]);
    const Matrices of_outputs(grads[0]);
    const Matrices of_queries(results[0]);
    const Matrices of_keys(results[1]);
    const Matrices of_values(results[2]);
    // Heads may share their bias, so each thread sums its gradient separately.
    const int64_t shares = std::min(scores.threads(), values.count());
    std::vector<at::Tensor> of_bias;
    for (int64_t i = 0; bias.defined() && context->needs_input_grad(3) && i < shares; ++i)
      of_bias.push_back(at::zeros(bias.sizes(), at::kFloat).expand(scores.sizes));

    for_each_share(values.count(), shares, [&](int64_t share, int64_t begin, int64_t end) {
      const auto of_own_bias = of_bias.empty() ? std::nullopt : std::optional(Matrices(of_bias[share]));
      float* const softmax = scores.room();
      float* const of_scores = softmax + scores.blocks.longest() * scores.stride;
      const size_t length = values.rows();
      const size_t depth = scores.keys.columns();
      for (int64_t i = begin * scores.blocks.size(); i < end * scores.blocks.size(); ++i) {
        const int64_t head = i / scores.blocks.size();
        const size_t first = scores.blocks.first(i % scores.blocks.size());
        const size_t rows = scores.blocks.length(i % scores.blocks.size());
        scores.compute(head, first, rows, softmax);
        simd::gemm({length,
                    rows,
                    values.columns(),
                    {softmax, 1, scores.stride},
                    of_outputs.operand(head, first),
                    of_values.row(head),
                    of_values.row_stride(),
                    first > 0});
        simd::gemm({rows, values.columns(), length, of_outputs.operand(head, first), transposed(values.operand(head)),
                    of_scores, scores.stride, false});
        for (size_t row = 0; row < rows; ++row) {
          simd::softmax_row_backward(softmax + row * scores.stride, of_scores + row * scores.stride, length,
                                     scores.scale, of_own_bias ? of_own_bias->row(head, first + row) : nullptr);
        }
        simd::gemm({rows,
                    length,
                    depth,
                    {of_scores, scores.stride, 1},
                    scores.keys.operand(head),
                    of_queries.row(head, first),
                    of_queries.row_stride(),
                    false});
        simd::gemm({length,
                    rows,
                    depth,
                    {of_scores, 1, scores.stride},
                    scores.queries.operand(head, first),
                    of_keys.row(head),
                    of_keys.row_stride(),
                    first > 0});
      }
    });
    for (const at::Tensor& expanded : of_bias) {
      const at::Tensor sum = expanded.as_strided(bias.sizes(), bias.strides());
      results[3] = results[3].defined() ? results[3].add_(sum) : sum;
    }
    return results;
  }
};

/// The tensors have the same sizes in all but their last two axes.
at::Tensor multiply_each(const at::Tensor& given_left, const at::Tensor& given_right) {
  std::vector<int64_t> sizes = given_left.sizes().vec();
  sizes.back() = given_right.size(-1);
  at::Tensor result = at::empty(sizes, at::kFloat);
  const Matrices left(given_left);
  const Matrices right(given_right);
  const Matrices products(result);
  const int64_t threads = threads_for(result.numel() * given_left.size(-1), kProductsWorthAThread);
  if (products.count() < threads) {
    const auto as_list = [](const at::Tensor& values) {
      return values.reshape({-1, values.size(-2), values.size(-1)});
    };
    const std::array lists{as_list(given_left), as_list(given_right), as_list(result)};
    for (int64_t i = 0; i < products.count(); ++i) multiply(lists[0][i], lists[1][i], lists[2][i]);
    return result;
  }
  for_each_in_parallel(products.count(), threads, [&](int64_t i) {
    simd::gemm({left.rows(), left.columns(), right.columns(), left.operand(i), right.operand(i), products.row(i),
                products.row_stride(), false});
  });
  return result;
}

struct TunedProducts : torch::autograd::Function<TunedProducts> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& left, const at::Tensor& right) {
    context->save_for_backward({left, right});
    return multiply_each(left, right);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    return {context->needs_input_grad(0) ? multiply_each(grads[0], saved[1].mT()) : at::Tensor(),
            context->needs_input_grad(1) ? multiply_each(saved[0].mT(), grads[0]) : at::Tensor()};
  }
};

/// Under autocast the kernels still compute in float32, but their result has the type that LibTorch's would have.
at::Tensor in_type_for(const at::Tensor& input, const at::Tensor& result) {
  return multiplies_in_bf16(input) || is_bf16(input) ? result.to(at::kBFloat16) : result;
}

bool has_tuned_kernel(const DotProductAttention& in) {
  const auto& [queries, keys, values, bias, scale] = in;
  for (const at::Tensor& each : {queries, keys, values}) {
    if (!has_tuned_type(each) || each.dim() != 4 || each.sizes().slice(0, 2) != queries.sizes().slice(0, 2))
      return false;
  }
  return keys.size(3) == queries.size(3) && keys.size(2) == values.size(2) &&
         (!bias.defined() || (has_tuned_type(bias) && bias.dim() > 0 && bias.size(-1) == keys.size(2)));
}

}  // namespace

at::Tensor dot_product_attention(const DotProductAttention& in) {
  if (!has_tuned_kernel(in)) return dot_product_attention_reference(in);
  const auto bias = in.bias.defined() ? std::optional(in.bias.to(at::kFloat).contiguous()) : std::nullopt;
  return in_type_for(in.queries, TunedAttention::apply(in.queries.to(at::kFloat), in.keys.to(at::kFloat),
                                                       in.values.to(at::kFloat), bias, in.scale));
}

at::Tensor dot_product_attention_reference(const DotProductAttention& in) {
  const auto bias = in.bias.defined() ? std::optional(in.bias.to(in.queries.scalar_type())) : std::nullopt;
  return at::scaled_dot_product_attention(in.queries, in.keys, in.values, bias, /*dropout_p=*/0, /*is_causal=*/false,
                                          in.scale);
}

at::Tensor batched_product(const at::Tensor& left, const at::Tensor& right) {
  const int64_t axes = left.dim();
  const bool fits = has_tuned_type(left) && has_tuned_type(right) && axes >= 2 && right.dim() == axes &&
                    left.sizes().slice(0, axes - 2) == right.sizes().slice(0, axes - 2) &&
                    left.size(-1) == right.size(-2);
  if (!fits) return at::matmul(left, right);
  return in_type_for(left, TunedProducts::apply(left.to(at::kFloat), right.to(at::kFloat)));
}

}  // namespace lockstep::ops
