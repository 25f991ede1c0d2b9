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

/// The rows of a tile that one set of edges reaches.
struct Reached {
  int64_t count;
  const int32_t* rows;  ///< Null if all rows are taken.
};

void copy_rows(const float* tile, const Reached& reached, int64_t width, float* compact) {
  for (int64_t i = 0; i < reached.count; ++i) std::copy_n(tile + reached.rows[i] * width, width, compact + i * width);
}

/// The two matrix multiplications of a pass in float32. The matrices are [sets, depth, width].
class FloatProducts {
 public:
  using Sum = float;
  explicit FloatProducts(const at::Tensor& matrices)
      : matrices_(matrices.contiguous()), depth_(matrices.size(1)), width_(matrices.size(2)) {}

  static bool takes_all_rows(int64_t reached, int64_t rows) { return reached == rows; }
  static void begin_tile(const float* /*input*/, int64_t /*rows*/) {}
  at::Tensor as_gradient(const at::Tensor& sums) const { return sums.view(matrices_.sizes()); }

  /// Writes or adds sums [count, depth] x matrices[set] to `to`.
  void map(int64_t set, const float* sums, int64_t count, float* to, bool adds) const {
    multiply(count, depth_, sums, {depth_, 1}, floats(matrices_, set * depth_ * width_), to, adds);
  }

  /// Adds transpose(sums) x input [count, width] to `gradient`.
  void add_gradient(const float* sums, const float* input, const Reached& reached, float* gradient) const {
    multiply(depth_, reached.count, sums, {1, depth_}, input, gradient, true);
  }

 private:
  void multiply(int64_t count, int64_t inner, const float* a, std::array<int64_t, 2> strides, const float* b, float* c,
                bool adds) const {
    simd::multiply({size_t(count), size_t(inner), size_t(width_), a, size_t(strides[0]), size_t(strides[1]), b,
                    size_t(width_), c, size_t(width_), adds});
  }

  at::Tensor matrices_;
  int64_t depth_;
  int64_t width_;
};

/// The same in bfloat16. It sums the transposes of the gradients, so that all sets share one transposed input.
class Bf16Products {
 public:
  using Sum = simd::Bf16;
  explicit Bf16Products(const at::Tensor& matrices) : depth_(matrices.size(1)), width_(matrices.size(2)) {
    const std::vector<at::Tensor> of_sets = matrices.transpose(1, 2).unbind();
    packed_.resize(of_sets.size());
    for_each_in_parallel(std::ssize(of_sets), at::get_num_threads(),
                         [&](int64_t set) { packed_[set].emplace(of_sets[set]); });
  }

  /// AMX multiplies some rows of zeros in less time than it takes to gather and scatter the other rows.
  static bool takes_all_rows(int64_t reached, int64_t rows) {
    return simd::multiplies_tiles() ? 2 * reached >= rows : reached == rows;
  }
  void begin_tile(const float* input, int64_t rows) const { whole_input().assign({input, rows, width_}); }
  at::Tensor as_gradient(const at::Tensor& sums) const { return sums.view({-1, width_, depth_}).transpose(1, 2); }

  void map(int64_t set, const Sum* sums, int64_t count, float* to, bool adds) const {
    const bf16::PackedMatrix& matrix = packed_[set].value();
    adds ? matrix.add_to({sums, count, depth_}, to) : matrix.apply({sums, count, depth_}, {to, count, width_});
  }

  void add_gradient(const Sum* sums, const float* input, const Reached& reached, float* gradient) const {
    if (reached.rows == nullptr) return whole_input().add_product({sums, reached.count, depth_}, gradient);
    bf16::add_transposed_product({input, reached.count, width_}, {sums, reached.count, depth_}, gradient);
  }

 private:
  static bf16::TransposedMatrix& whole_input() {
    thread_local bf16::TransposedMatrix of_this_thread;
    return of_this_thread;
  }

  std::vector<std::optional<bf16::PackedMatrix>> packed_;
  int64_t depth_;
  int64_t width_;
};

/// The forward or the backward pass: result[row] = the sum over sets of (the sum of the row's sources) x matrices[set].
struct Pass {
  const std::vector<Lists>& lists;
  at::Tensor sources;  ///< [any, depth]
  at::Tensor result;   ///< [rows, width]
  /// Only in the backward pass: the layer's input, shaped like the result. Multiplied with the same sums, it gives the
  /// gradient of the matrices.
  at::Tensor input;

  /// Fills `result`, and in the backward pass returns the gradient of the matrices.
  at::Tensor run(const at::Tensor& matrices, bool in_bf16) const {
    return in_bf16 ? run(Bf16Products(matrices)) : run(FloatProducts(matrices));
  }

  template <class Products>
  at::Tensor run(const Products& products) const {
    constexpr int64_t kRowsWorthAThread = 32;
    const int64_t rows = result.size(0);
    const int64_t threads = threads_for(rows, kRowsWorthAThread);
    const int64_t each = input.defined() ? std::ssize(lists) * sources.size(1) * result.size(1) : 0;
    const at::Tensor gradients = at::empty({threads, each}, result.options());
    for_each_share(rows, threads, [&](int64_t share, int64_t begin, int64_t end) {
      std::fill_n(floats(gradients, share * each), each, 0.0F);
      for (int64_t first = begin; first < end; first += kTile)
        run_tile(products, first, std::min(kTile, end - first), floats(gradients, share * each));
    });
    return input.defined() ? products.as_gradient(threads == 1 ? gradients[0] : gradients.sum(0)) : at::Tensor();
  }

  template <class Products>
  void run_tile(const Products& products, int64_t first, int64_t rows, float* gradients) const {
    thread_local ThreadScratch for_sums;
    thread_local ThreadScratch for_compact_rows;
    const int64_t depth = sources.size(1);
    const int64_t width = result.size(1);
    auto* const sums = for_sums.room_for<typename Products::Sum>(kTile * depth);
    auto* const compact = for_compact_rows.room_for<float>(kTile * width);
    float* const out = floats(result, first * width);
    const float* const own = floats(input, first * width);
    std::fill_n(out, rows * width, 0);
    if (input.defined()) products.begin_tile(own, rows);
    std::array<int32_t, kTile> kept{};
    for (int64_t set = 0; set < std::ssize(lists); ++set) {
      const int32_t* const starts = &lists[set].starts[first];
      int64_t with_sources = 0;
      for (int64_t row = 0; row < rows; ++row) with_sources += starts[row] != starts[row + 1] ? 1 : 0;
      if (with_sources == 0) continue;
      const bool takes_all = Products::takes_all_rows(with_sources, rows);
      int32_t* const listed = takes_all ? nullptr : kept.data();
      const Reached reached{
          simd::sum_sources(starts, rows, lists[set].others.data(), floats(sources), depth, sums, listed), listed};
      products.map(set, sums, reached.count, takes_all ? out : compact, /*adds=*/takes_all);
      if (!takes_all) simd::add_to_rows(compact, listed, reached.count, width, out);
      if (!input.defined()) continue;
      if (!takes_all) copy_rows(own, reached, width, compact);
      products.add_gradient(sums, takes_all ? own : compact, reached, gradients + set * depth * width);
    }
  }
};

struct TunedEdgeProducts : torch::autograd::Function<TunedEdgeProducts> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weights,
                            const EdgeSets& edges, bool in_bf16) {
    at::Tensor output = at::empty({edges.receivers(), weights.size(1)}, input.options());
    Pass{edges.sorted()->by_receiver, input, output}.run(weights.transpose(1, 2), in_bf16);
    context->save_for_backward({input, weights});
    context->saved_data["bf16"] = in_bf16;
    keep_for_backward(*context, edges.sorted());
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Pass pass{kept_for_backward<EdgeSets::Sorted>(*context)->by_sender, grads[0].contiguous(),
                    at::empty_like(saved[0]), saved[0]};
    return {pass.result, pass.run(saved[1], context->saved_data["bf16"].toBool()), {}, {}};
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
