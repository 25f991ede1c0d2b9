#include "lib/ops/points/grouping_simd.h"

#include <algorithm>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/points/grouping_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

template <class T>
void gather(const kernels::Gather& problem, const T* per_member, T* output, int64_t begin, int64_t end) {
  const kernels::Gather p = problem;
  for (int64_t group = begin; group < end; ++group) {
    const float* const cloud = p.values + group / p.groups * p.points * p.channels;
    for (int64_t row = group * p.members; row < (group + 1) * p.members; ++row) {
      const float* const values = cloud + p.indices[row] * p.channels;
      for_each_lanes(p.channels, [&](auto lanes, size_t c) HWY_ATTR {
        Floats sum = load(lanes, values + c);
        if (p.per_group != nullptr) sum = hn::Add(sum, load(lanes, p.per_group + group * p.channels + c));
        if (per_member != nullptr) sum = hn::Add(sum, load(lanes, per_member + row * p.channels + c));
        store(sum, lanes, output + row * p.channels + c);
      });
    }
  }
}

template <class T>
void scatter(const kernels::Grouping& shape, const T* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums) {
  const int64_t channels = shape.channels;
  const int64_t picks = shape.groups * shape.members;
  std::fill(sums + begin * channels, sums + end * channels, 0.0F);
  for (int64_t cloud = begin / shape.points; cloud * shape.points < end; ++cloud) {
    for (int64_t row = cloud * picks; row < (cloud + 1) * picks; ++row) {
      const int64_t point = cloud * shape.points + indices[row];
      if (point < begin || point >= end) continue;
      float* const sum = sums + point * channels;
      for_each_lanes(channels, [=](auto lanes, size_t c) HWY_ATTR {
        store(hn::Add(load(lanes, sum + c), load(lanes, gradients + row * channels + c)), lanes, sum + c);
      });
    }
  }
}

LOCKSTEP_FOR_BOTH_TYPES(gather)
LOCKSTEP_FOR_BOTH_TYPES(scatter)

void softmax_pool(const Pool& pool, const float* logits) {
  const size_t end = pool.members * pool.channels;
  for_each_vector(pool.channels, [=](auto tag, size_t c) HWY_ATTR {
    auto largest = hn::LoadU(tag, logits + c);
    for (size_t i = c; i < end; i += pool.channels) largest = hn::Max(largest, hn::LoadU(tag, logits + i));
    auto total = hn::Zero(tag);
    for (size_t i = c; i < end; i += pool.channels) {
      // Smaller weights are negligible, and their products would be denormal, which is slow. NaN is preserved.
      const auto logit = hn::Sub(hn::LoadU(tag, logits + i), largest);
      const auto weight = hn::IfThenElse(hn::Ge(logit, hn::Set(tag, -40)), hn::Exp(tag, logit),
                                         hn::IfThenElseZero(hn::IsNaN(logit), logit));
      hn::StoreU(weight, tag, pool.weights + i);
      total = hn::Add(total, weight);
    }
    const auto scale = hn::Div(hn::Set(tag, 1), total);
    auto mean = hn::Zero(tag);
    for (size_t i = c; i < end; i += pool.channels) {
      const auto weight = hn::Mul(hn::LoadU(tag, pool.weights + i), scale);
      hn::StoreU(weight, tag, pool.weights + i);
      mean = hn::MulAdd(weight, hn::LoadU(tag, pool.values + i), mean);
    }
    hn::StoreU(mean, tag, pool.output + c);
  });
}

void softmax_pool_gradients(const Pool& pool, const float* grad_output, float* grad_logits, float* grad_values) {
  for (size_t row = 0; row < pool.members * pool.channels; row += pool.channels) {
    for_each_vector(pool.channels, [=](auto tag, size_t c) HWY_ATTR {
      const auto of_value = hn::Mul(hn::LoadU(tag, grad_output + c), hn::LoadU(tag, pool.weights + row + c));
      const auto above_mean = hn::Sub(hn::LoadU(tag, pool.values + row + c), hn::LoadU(tag, pool.output + c));
      hn::StoreU(of_value, tag, grad_values + row + c);
      hn::StoreU(hn::Mul(of_value, above_mean), tag, grad_logits + row + c);
    });
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

LOCKSTEP_EXPORT_BOTH_TYPES(gather);
LOCKSTEP_EXPORT_BOTH_TYPES(scatter);
HWY_EXPORT(softmax_pool);
HWY_EXPORT(softmax_pool_gradients);

void gather(const kernels::Gather& problem, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(gather_float)(problem, problem.per_member, problem.output, begin, end);
}

void gather(const kernels::Gather& problem, const Bf16* per_member, Bf16* output, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(gather_bf16)(problem, per_member, output, begin, end);
}

void scatter(const kernels::Grouping& shape, const float* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums) {
  HWY_DYNAMIC_DISPATCH(scatter_float)(shape, gradients, indices, begin, end, sums);
}

void scatter(const kernels::Grouping& shape, const Bf16* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums) {
  HWY_DYNAMIC_DISPATCH(scatter_bf16)(shape, gradients, indices, begin, end, sums);
}

void softmax_pool(const Pool& pool, const float* logits) { HWY_DYNAMIC_DISPATCH(softmax_pool)(pool, logits); }

void softmax_pool_gradients(const Pool& pool, const float* grad_output, float* grad_logits, float* grad_values) {
  HWY_DYNAMIC_DISPATCH(softmax_pool_gradients)(pool, grad_output, grad_logits, grad_values);
}

}  // namespace lockstep::simd
#endif
