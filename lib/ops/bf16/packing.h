#pragma once

// Converts the matrices of an output's taps to the operand b of a PairProduct.

#include "lib/ops/bf16/windows.h"

namespace lockstep::ops::bf16 {

/// Packs by groups of 16 output channels. A group is a contiguous matrix of pairs, [16 * steps, 16].
class Packing {
 public:
  /// The arguments must outlive this object.
  Packing(const Correlation& problem, const Output& output, const Chunks& chunks);

  int64_t groups() const { return std::ssize(group_offsets_); }
  int64_t steps() const { return std::ssize(chunks_.offsets); }
  /// PairProduct::steps.
  std::span<const simd::Step> product_steps() const { return product_steps_; }
  /// The distance between groups, in pairs.
  int64_t group_stride() const { return group_stride_; }
  /// PairProduct::b_groups.
  const int64_t* group_offsets() const { return group_offsets_.data(); }

  /// Packs some groups on the calling thread.
  void pack(int64_t first_group, int64_t count, simd::Pair* to) const;
  /// Prefetches what pack() will read, if that is one range of memory.
  void prefetch(int64_t first_group, int64_t count, simd::Prefetch& prefetch) const;

  /// Whether all_groups() keeps its result, because of KeepPackedWeights.
  bool is_kept() const;
  /// Packs all groups in parallel, or returns those that were kept.
  at::Tensor all_groups() const;

 private:
  int64_t channels_of(const Tap& tap) const { return problem_.sources[tap.source].channels; }
  void pack_by_transposing(int64_t group, simd::Pair* to) const;
  void pack_by_pairing(int64_t first_group, int64_t count, int64_t first_step, int64_t end_step, simd::Pair* to) const;
  std::vector<int64_t> identity() const;

  const Correlation& problem_;
  const Output& output_;
  const Chunks& chunks_;
  bool has_contiguous_channels_;
  int64_t group_stride_;
  std::vector<int64_t> group_offsets_;
  std::vector<simd::Step> product_steps_;
};

}  // namespace lockstep::ops::bf16
