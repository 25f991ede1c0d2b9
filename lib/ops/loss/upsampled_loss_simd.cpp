#include <algorithm>
#include <vector>

#include "lib/core/simd_targets.h"
#include "lib/ops/loss/upsampled_loss_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/loss/upsampled_loss_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Computes one row of pixels. `logits` and `gradients` are [2, classes, stride]: the rows above and below, already
/// upsampled to full width. A label is a class index, or larger if it is ignored. `scratch` has 16 floats per class.
float loss_of_row(const float* logits, const float* labels, size_t classes, size_t stride, float share, float* scratch,
                  float* gradients) {
  const Wide tag;
  const size_t below = classes * stride;
  const auto of_lower = hn::Set(tag, share);
  const auto of_upper = hn::Set(tag, 1 - share);
  auto loss = hn::Zero(tag);
  for (size_t x = 0; x < stride; x += kWideLanes) {
    const auto label = hn::LoadU(tag, labels + x);
    const auto counts = hn::Lt(label, hn::Set(tag, static_cast<float>(classes)));
    if (hn::AllFalse(tag, counts)) continue;
    const auto is_label = [&](size_t k) HWY_ATTR { return hn::Eq(label, hn::Set(tag, static_cast<float>(k))); };

    auto largest = hn::Set(tag, -INFINITY);
    auto chosen = hn::Zero(tag);
    auto not_a_number = hn::Zero(tag);  // Tracks NaN, which Max() and Exp() might hide.
    for (size_t k = 0; k < classes; ++k) {
      const float* upper = logits + k * stride + x;
      const auto logit = hn::MulAdd(hn::LoadU(tag, upper), of_upper, hn::Mul(hn::LoadU(tag, upper + below), of_lower));
      hn::StoreU(logit, tag, scratch + k * kWideLanes);
      largest = hn::Max(largest, logit);
      chosen = hn::IfThenElse(is_label(k), logit, chosen);
      not_a_number = hn::MulAdd(logit, hn::Zero(tag), not_a_number);
    }
    auto sum = hn::Zero(tag);
    for (size_t k = 0; k < classes; ++k) {
      // Clamp, because negligible probabilities would become denormal numbers, which are slow.
      const auto power =
          hn::Exp(tag, hn::Max(hn::Sub(hn::LoadU(tag, scratch + k * kWideLanes), largest), hn::Set(tag, -40.0F)));
      hn::StoreU(power, tag, scratch + k * kWideLanes);
      sum = hn::Add(sum, power);
    }
    loss = hn::Add(
        loss, hn::IfThenElseZero(counts, hn::Add(hn::Add(hn::Sub(largest, chosen), hn::Log(tag, sum)), not_a_number)));

    const auto inverse = hn::IfThenElseZero(counts, hn::Div(hn::Set(tag, 1.0F), sum));
    for (size_t k = 0; k < classes; ++k) {
      const auto wanted = hn::IfThenElseZero(is_label(k), hn::Set(tag, 1.0F));
      const auto gradient = hn::MulSub(hn::LoadU(tag, scratch + k * kWideLanes), inverse, wanted);
      float* upper = gradients + k * stride + x;
      hn::StoreU(hn::MulAdd(gradient, of_upper, hn::LoadU(tag, upper)), tag, upper);
      hn::StoreU(hn::MulAdd(gradient, of_lower, hn::LoadU(tag, upper + below)), tag, upper + below);
    }
  }
  return hn::GetLane(hn::SumOfLanes(tag, loss));
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {
HWY_EXPORT(loss_of_row);
static auto choose_loss_of_row() {
  return [](auto... arguments) { return HWY_DYNAMIC_DISPATCH(loss_of_row)(arguments...); };
}
}  // namespace lockstep::simd

// The two rows of logits are upsampled horizontally once, and reused for all rows of pixels between them.
double lockstep::kernels::loss_below_row(const UpsampledLoss& problem, int image, int row, float* gradients) {
  constexpr size_t kLanes = 16;
  const size_t classes = problem.classes;
  const size_t small_row = problem.columns * classes;
  const size_t stride = ((problem.width + kLanes - 1) / kLanes | 1) * kLanes;  // Odd, or all classes share a cache set.
  std::vector<Between> across;
  across.reserve(problem.width);
  for (int x = 0; x < problem.width; ++x) across.emplace_back(x, problem.columns, problem.width);

  std::vector<float> wide(2 * classes * stride);
  for (size_t side = 0; side < 2; ++side) {
    const float* from =
        problem.logits + (int64_t{image} * problem.rows + std::min<int64_t>(row + side, problem.rows - 1)) * small_row;
    for (size_t x = 0; const auto [low, high, share] : across) {
      float* to = &wide[side * classes * stride + x++];
      for (size_t k = 0; k < classes; ++k)
        to[k * stride] = (1 - share) * from[low * classes + k] + share * from[high * classes + k];
    }
  }

  std::vector<float> wide_gradients(wide.size());
  std::vector<float> labels(stride, static_cast<float>(classes));
  std::vector<float> scratch(classes * kLanes);
  double loss = 0;
  for (int y = GpuUpsampledLoss::first_pixel(row, problem.rows, problem.height); y < problem.height; ++y) {
    const Between down(y, problem.rows, problem.height);
    if (down.low < row) continue;
    if (down.low > row) break;
    std::copy_n(problem.labels + (int64_t{image} * problem.height + y) * problem.width, problem.width, labels.data());
    loss += simd::choose_loss_of_row()(wide.data(), labels.data(), classes, stride, down.share, scratch.data(),
                                       wide_gradients.data());
  }

  std::fill_n(gradients, 2 * small_row, 0.0F);
  for (size_t side = 0; side < 2; ++side, gradients += small_row) {
    for (size_t x = 0; const auto [low, high, share] : across) {
      const float* from = &wide_gradients[side * classes * stride + x++];
      for (size_t k = 0; k < classes; ++k) {
        gradients[low * classes + k] += (1 - share) * from[k * stride];
        gradients[high * classes + k] += share * from[k * stride];
      }
    }
  }
  return loss;
}
#endif
