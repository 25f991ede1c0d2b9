#pragma once

// Graph convolutions, and sequence convolutions as a special case of them. All are differentiable.

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace lockstep::ops {

/// Several sets of edges from `senders` rows to `receivers` rows. One object can be shared by many layers.
class EdgeSets {
 public:
  /// The adjacency lists of one set, in CSR form: for each row, the other ends of its edges.
  struct Lists {
    std::vector<int32_t> starts;
    std::vector<int32_t> others;
  };
  struct Sorted {
    std::vector<Lists> by_receiver;
    std::vector<Lists> by_sender;
  };

  /// Each set is int64 [edges, 2], with the receiver and then the sender. An undefined tensor links each row to itself.
  EdgeSets(std::vector<at::Tensor> sets, int64_t receivers, int64_t senders)
      : sets_(std::move(sets)), receivers_(receivers), senders_(senders) {}

  const std::vector<at::Tensor>& sets() const { return sets_; }
  int64_t receivers() const { return receivers_; }
  /// Returns the adjacency lists, for sets on the CPU. They are built at the first call, so it is not thread-safe.
  std::shared_ptr<const Sorted> sorted() const;

 private:
  std::vector<at::Tensor> sets_;
  int64_t receivers_;
  int64_t senders_;
  mutable std::shared_ptr<const Sorted> sorted_;
};

/// Row u of the result, [receivers, O], is the sum of weights[s] x input[v] over all edges (u, v) of all sets s.
/// `input` is [senders, C], and `weights` is [sets, O, C]. The tuned kernel sums a row's senders before it multiplies,
/// one tile of rows at a time, and stores nothing per edge.
at::Tensor edge_products(const at::Tensor& input, const at::Tensor& weights, const EdgeSets& edges);
at::Tensor edge_products_reference(const at::Tensor& input, const at::Tensor& weights, const EdgeSets& edges);

/// A 1D convolution of input [N, T, C] with weight [O, C, K], padded by K / 2. Returns [N, ceil(T / stride), O].
at::Tensor sequence_convolution(const at::Tensor& input, const at::Tensor& weight, int64_t stride);
at::Tensor sequence_convolution_reference(const at::Tensor& input, const at::Tensor& weight, int64_t stride);

}  // namespace lockstep::ops
