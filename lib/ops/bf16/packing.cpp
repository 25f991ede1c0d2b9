#include "lib/ops/bf16/packing.h"

#include <ATen/ATen.h>

#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/support/kept_weights.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {

using simd::kGroup;
using simd::kStepTerms;
using simd::Pair;

Packing::Packing(const Correlation& problem, const Output& output, const Chunks& chunks)
    : problem_(problem),
      output_(output),
      chunks_(chunks),
      has_contiguous_channels_(std::ranges::all_of(
          output.taps, [&](const Tap& tap) { return tap.channel_stride == 1 || channels_of(tap) == 1; })),
      // One more cache line keeps the groups from falling into the same cache sets.
      group_stride_(steps() * kGroup * kGroup + kGroup) {
  for (int64_t group = 0; group < divide_up(output.pixels.channels, kGroup); ++group)
    group_offsets_.push_back(group * group_stride_);
  for (int64_t step = 0; step < steps(); ++step) {
    product_steps_.push_back({chunks.offsets[step], static_cast<int32_t>(step * kGroup),
                              static_cast<int32_t>(divide_up(chunks.lengths[step], 2))});
  }
  const auto has_contiguous_outputs = [&](const Tap& tap) { return tap.output_stride == 1; };
  TORCH_CHECK(has_contiguous_channels_ || output.pixels.channels == 1 ||
                  std::ranges::all_of(output.taps, has_contiguous_outputs),
              "the matrices of one sum must all be row-major or all be column-major");
}

void Packing::pack(int64_t first_group, int64_t count, Pair* to) const {
  if (!has_contiguous_channels_) return pack_by_pairing(first_group, count, 0, steps(), to);
  for (int64_t i = 0; i < count; ++i) pack_by_transposing(first_group + i, to + i * group_stride_);
}

// The two terms of a pair are neighbours in memory already.
void Packing::pack_by_transposing(int64_t group, Pair* to) const {
  thread_local ThreadScratch scratch;
  const int64_t terms = steps() * kStepTerms;
  const int64_t stride = terms + kStepTerms;
  auto* const rows = scratch.room_for<simd::Bf16>(kGroup * stride);
  const int64_t outputs = std::min(kGroup, output_.pixels.channels - group * kGroup);
  int64_t weights = 0;
  for (const Tap& tap : output_.taps) weights += outputs * channels_of(tap);
  if (weights < kGroup * terms) std::fill_n(rows, kGroup * stride, simd::Bf16{});

  std::array<void*, kGroup> list{};
  for (size_t i = 0; i < output_.taps.size(); ++i) {
    const Tap& tap = output_.taps[i];
    for (int64_t j = 0; j < outputs; ++j) list[j] = tap.matrix + (group * kGroup + j) * tap.output_stride;
    simd::gather_rows({list.data(), outputs, channels_of(tap), false}, rows + chunks_.of_taps[i], stride,
                      channels_of(tap));
  }
  simd::transpose(reinterpret_cast<const float*>(rows), stride / 2, kGroup, terms / 2, reinterpret_cast<float*>(to),
                  kGroup);
}

void Packing::pack_by_pairing(int64_t first_group, int64_t count, int64_t first_step, int64_t end_step,
                              Pair* to) const {
  const int64_t first_output = first_group * kGroup;
  const int64_t outputs = std::min(count * kGroup, output_.pixels.channels - first_output);
  const int64_t first_term = first_step * kStepTerms;
  const int64_t pairs = (end_step - first_step) * kGroup;
  std::vector<float> zeros(outputs);
  std::vector<void*> list(2 * pairs, zeros.data());  // The first terms of all pairs, and then the second terms.
  for (size_t i = 0; i < output_.taps.size(); ++i) {
    const Tap& tap = output_.taps[i];
    const int64_t start = chunks_.of_taps[i] - first_term;
    for (int64_t term = std::max<int64_t>(start, 0); term < std::min(start + channels_of(tap), 2 * pairs); ++term)
      list[term % 2 * pairs + term / 2] = tap.matrix + (term - start) * tap.channel_stride + first_output;
  }
  to += first_step * kGroup * kGroup;
  if (outputs < count * kGroup) std::fill_n(to + (count - 1) * group_stride_, pairs * kGroup, Pair{});
  simd::pair_rows({list.data(), pairs, outputs, false}, pairs, to, kGroup, group_stride_);
}

void Packing::prefetch(int64_t first_group, int64_t count, simd::Prefetch& prefetch) const {
  if (!has_contiguous_channels_ || output_.taps.empty()) return;
  const Tap& first = *std::ranges::min_element(output_.taps, {}, &Tap::matrix);
  if (first.output_stride > steps() * kStepTerms) return;
  prefetch.add(first.matrix + first_group * kGroup * first.output_stride,
               count * kGroup * first.output_stride * int64_t{sizeof(float)});
}

bool Packing::is_kept() const { return problem_.has_parameters && keeps_packed_weights(); }

std::vector<int64_t> Packing::identity() const {
  std::vector<int64_t> key{output_.pixels.channels, steps()};
  for (size_t i = 0; i < output_.taps.size(); ++i) {
    const Tap& tap = output_.taps[i];
    key.insert(key.end(), {reinterpret_cast<int64_t>(tap.matrix), tap.channel_stride, tap.output_stride,
                           channels_of(tap), chunks_.of_taps[i]});
  }
  return key;
}

at::Tensor Packing::all_groups() const {
  at::Tensor not_kept;
  at::Tensor& packed = is_kept() ? kept_weights(identity()) : not_kept;
  if (packed.defined()) return packed;
  constexpr int64_t kPairsWorthAThread = 4 << 10;
  const int64_t pairs = groups() * group_stride_;
  const int64_t threads = threads_for(pairs, kPairsWorthAThread);
  packed = at::empty({pairs}, at::kInt);
  auto* const to = static_cast<Pair*>(packed.data_ptr());
  if (has_contiguous_channels_) {
    for_each_in_parallel(groups(), threads,
                         [&](int64_t group) { pack_by_transposing(group, to + group * group_stride_); });
  } else {
    for_each_share(steps(), threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      pack_by_pairing(0, groups(), begin, end, to);
    });
  }
  return packed;
}

}  // namespace lockstep::ops::bf16
