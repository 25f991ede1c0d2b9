#include "lib/ops/edge_products.h"

#include <ATen/ATen.h>

#include <numeric>

#include "lib/core/bytes.h"
#include "lib/core/error.h"
#include "lib/ops/bf16/tile_matrices.h"
#include "lib/ops/convolution.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/lowered_weights.h"
#include "lib/ops/ragged/rows_simd.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/padding.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Lists = EdgeSets::Lists;

constexpr int64_t kTile = 192;  // Rows whose sums, products and results stay in the second-level cache.

/// Builds adjacency lists by a counting sort of the edges on `column`.
Lists sort_edges(const at::Tensor& set, int64_t column, int64_t rows) {
  Lists lists{std::vector<int32_t>(rows + 1), std::vector<int32_t>(set.defined() ? set.size(0) : rows)};
  if (!set.defined()) {
    std::iota(lists.starts.begin(), lists.starts.end(), 0);
    std::iota(lists.others.begin(), lists.others.end(), 0);
    return lists;
  }
  const auto edges = set.accessor<int64_t, 2>();
  for (int64_t i = 0; i < edges.size(0); ++i) {
    if (edges[i][column] < 0 || edges[i][column] >= rows)
      fail("an edge refers to row {}, but there are {} rows", edges[i][column], rows);
    ++lists.starts[edges[i][column]];
  }
  std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
  for (int64_t i = edges.size(0); i-- > 0;)
    lists.others[--lists.starts[edges[i][column]]] = static_cast<int32_t>(edges[i][1 - column]);
  return lists;
}

/// The two matrix multiplications of a pass, in float32 or in bfloat16.
class Products {
 public:
  /// `matrices` is [sets, depth, width].
  Products(const at::Tensor& matrices, bool in_bf16) : depth(matrices.size(1)), width(matrices.size(2)) {
    if (!in_bf16) {
      plain_ = matrices.contiguous();
      return;
    }
    const std::vector<at::Tensor> of_sets = matrices.transpose(1, 2).unbind();
    packed_.resize(of_sets.size());
    for_each_in_parallel(std::ssize(of_sets), at::get_num_threads(),
                         [&](int64_t set) { packed_[set].emplace(of_sets[set]); });
  }

  /// Writes or adds sums [count, depth] x matrices[set] to `to`.
  void map(int64_t set, const float* sums, int64_t count, float* to, bool adds) const {
    if (plain_.defined())
      return multiply(count, depth, sums, {depth, 1}, floats(plain_, set * depth * width), to, adds);
    const bf16::PackedMatrix& matrix = packed_[set].value();
    adds ? matrix.add_to({sums, count, depth}, to) : matrix.apply({sums, count, depth}, {to, count, width});
  }

  /// Adds transpose(sums) x input [count, width] to `gradient`.
  void add_gradient(const float* sums, const float* input, int64_t count, float* gradient) const {
    if (plain_.defined()) return multiply(depth, count, sums, {1, depth}, input, gradient, true);
    bf16::add_transposed_product({sums, count, depth}, {input, count, width}, gradient);
  }

  int64_t depth;
  int64_t width;

 private:
  void multiply(int64_t count, int64_t inner, const float* a, std::array<int64_t, 2> strides, const float* b, float* c,
                bool adds) const {
    simd::multiply({size_t(count), size_t(inner), size_t(width), a, size_t(strides[0]), size_t(strides[1]), b,
                    size_t(width), c, size_t(width), adds});
  }

  at::Tensor plain_;
  std::vector<std::optional<bf16::PackedMatrix>> packed_;
};

/// The forward or the backward pass: result[row] = the sum over sets of (the sum of the row's sources) x matrices[set].
struct Pass {
  const std::vector<Lists>& lists;
  at::Tensor sources;  ///< [any, depth]
  Products products;
  at::Tensor result;  ///< [rows, width]
  /// Only in the backward pass: the layer's input, shaped like the result. Multiplied with the same sums, it gives the
  /// gradient of the matrices.
  at::Tensor input;

  /// Fills `result`, and returns the gradient of the matrices.
  at::Tensor run() const {
    constexpr int64_t kRowsWorthAThread = 32;
    const int64_t rows = result.size(0);
    const int64_t threads = threads_for(rows, kRowsWorthAThread);
    const int64_t each = input.defined() ? std::ssize(lists) * products.depth * products.width : 0;
    const at::Tensor gradients = at::empty({threads, each}, result.options());
    for_each_share(rows, threads, [&](int64_t share, int64_t begin, int64_t end) {
      thread_local ThreadScratch scratch;
      auto* const sums = scratch.room_for<float>(kTile * (products.depth + products.width));
      std::fill_n(floats(gradients, share * each), each, 0.0F);
      for (int64_t first = begin; first < end; first += kTile)
        run_tile(first, std::min(kTile, end - first), sums, floats(gradients, share * each));
    });
    return threads == 1 ? gradients[0] : gradients.sum(0);
  }

  void run_tile(int64_t first, int64_t rows, float* sums, float* gradients) const {
    const int64_t depth = products.depth;
    const int64_t width = products.width;
    float* const compact = sums + kTile * depth;
    float* const out = floats(result, first * width);
    std::fill_n(out, rows * width, 0);
    std::array<int32_t, kTile> kept{};
    for (int64_t set = 0; set < std::ssize(lists); ++set) {
      const int64_t count = simd::sum_sources(&lists[set].starts[first], rows, lists[set].others.data(),
                                              floats(sources), depth, sums, kept.data());
      if (count == 0) continue;
      const bool is_full = count == rows;
      products.map(set, sums, count, is_full ? out : compact, /*adds=*/is_full);
      if (!is_full) simd::add_to_rows(compact, kept.data(), count, width, out);
      if (!input.defined()) continue;
      const float* const own = floats(input, first * width);
      for (int64_t i = 0; !is_full && i < count; ++i) std::copy_n(own + kept[i] * width, width, compact + i * width);
      products.add_gradient(sums, is_full ? own : compact, count, gradients + set * depth * width);
    }
  }
};

struct TunedEdgeProducts : torch::autograd::Function<TunedEdgeProducts> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weights,
                            const EdgeSets& edges, bool in_bf16) {
    at::Tensor output = at::empty({edges.receivers(), weights.size(1)}, input.options());
    Pass{edges.sorted()->by_receiver, input, {weights.transpose(1, 2), in_bf16}, output}.run();
    context->save_for_backward({input, weights});
    context->saved_data["bf16"] = in_bf16;
    keep_for_backward(*context, edges.sorted());
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Pass pass{kept_for_backward<EdgeSets::Sorted>(*context)->by_sender,
                    grads[0].contiguous(),
                    {saved[1], context->saved_data["bf16"].toBool()},
                    at::empty_like(saved[0]),
                    saved[0]};
    return {pass.result, pass.run().view(saved[1].sizes()), {}, {}};
  }
};

}  // namespace

std::shared_ptr<const EdgeSets::Sorted> EdgeSets::sorted() const {
  if (sorted_) return sorted_;
  auto made = std::make_shared<Sorted>();
  made->by_receiver.resize(sets_.size());
  made->by_sender.resize(sets_.size());
  constexpr int64_t kRowsWorthAThread = 1 << 12;
  const int64_t count = 2 * std::ssize(sets_);
  for_each_in_parallel(count, threads_for(count * receivers_, kRowsWorthAThread), [&](int64_t i) {
    const int64_t column = i % 2;
    (column == 0 ? made->by_receiver : made->by_sender)[i / 2] =
        sort_edges(sets_[i / 2], column, column == 0 ? receivers_ : senders_);
  });
  return sorted_ = made;
}

at::Tensor edge_products(const at::Tensor& input, const at::Tensor& weights, const EdgeSets& edges) {
  const bool in_bf16 = multiplies_in_bf16(input) && !is_bf16(weights);
  if (!(in_bf16 || is_tuned_for(input))) return edge_products_reference(input, weights, edges);
  return without_padding(
      TunedEdgeProducts::apply(pad_rows(input.to(at::kFloat)).contiguous(), pad_matrices(weights), edges, in_bf16),
      weights.size(1));
}

at::Tensor edge_products_reference(const at::Tensor& input, const at::Tensor& weights, const EdgeSets& edges) {
  at::Tensor sum = at::zeros({edges.receivers(), weights.size(1)}, weights.options());
  const std::vector<at::Tensor> matrices = lowered(weights).unbind();
  for (size_t i = 0; i < matrices.size(); ++i) {
    const at::Tensor& set = edges.sets().at(i);
    if (!set.defined()) {
      sum.add_(at::linear(input, matrices[i]));
    } else if (set.size(0) > 0) {
      const at::Tensor messages = at::linear(input.index_select(0, set.select(1, 1)), matrices[i]);
      sum.index_add_(0, set.select(1, 0), messages.to(sum.scalar_type()));
    }
  }
  return sum;
}

at::Tensor sequence_convolution(const at::Tensor& input, const at::Tensor& weight, int64_t stride) {
  // N is often a count of rows that changes with each batch, and cuDNN would search for algorithms for each new one.
  if (!input.is_cpu()) {
    const int64_t reach = weight.size(2) / 2;
    const at::Tensor windows = at::constant_pad_nd(input, {0, 0, reach, reach}).unfold(1, weight.size(2), stride);
    return at::linear(windows.flatten(2), lowered(weight).flatten(1));
  }
  if (multiplies_in_bf16(input))
    return convolution(input.transpose(1, 2), weight, {{stride}, {weight.size(2) / 2}, {1}}).transpose(1, 2);
  if (!is_tuned_for(input)) return sequence_convolution_reference(input, weight, stride);
  const int64_t count = input.size(0);
  const int64_t steps = input.size(1);
  const int64_t kept = divide_up(steps, stride);
  std::vector<at::Tensor> taps;
  for (int64_t shift = -weight.size(2) / 2; std::ssize(taps) < weight.size(2); ++shift) {
    const at::Tensor edges = at::empty({count * kept, 2}, at::kLong);
    auto* end = edges.data_ptr<int64_t>();
    for (int64_t n = 0; n < count; ++n) {
      for (int64_t to = 0, from = shift; to < kept && from < steps; ++to, from += stride) {
        if (from >= 0) end = std::ranges::copy(std::array{n * kept + to, n * steps + from}, end).out;
      }
    }
    taps.push_back(edges.narrow(0, 0, (end - edges.data_ptr<int64_t>()) / 2));
  }
  return edge_products(input.flatten(0, 1), weight.permute({2, 0, 1}), {taps, count * kept, count * steps})
      .unflatten(0, {count, kept});
}

at::Tensor sequence_convolution_reference(const at::Tensor& input, const at::Tensor& weight, int64_t stride) {
  return at::conv1d(input.transpose(1, 2), weight, {}, stride, weight.size(2) / 2).transpose(1, 2);
}

}  // namespace lockstep::ops
