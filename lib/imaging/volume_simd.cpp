#include "lib/imaging/volume_simd.h"

#include <algorithm>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/imaging/volume_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

void filter_and_turn(const float* in, int64_t lines, const AxisFilter& filter, float* out) {
  constexpr size_t kVectors = 4;
  constexpr int64_t kBlock = kVectors * kWideLanes;
  const Wide tag;
  const int64_t outputs = std::ssize(filter.starts);
  // A block of lines is copied, since the rows of a volume tend to fall into one set of the cache.
  std::vector<float> block(filter.from * kBlock);
  std::vector<float> filtered(outputs * kBlock);
  for (int64_t first = 0; first < lines; first += kBlock) {
    const int64_t count = std::min(kBlock, lines - first);
    for (int64_t row = 0; row < filter.from; ++row) std::copy_n(in + row * lines + first, count, &block[row * kBlock]);
    for (int64_t i = 0; i < outputs; ++i) {
      const float* row = &block[filter.starts[i] * kBlock];
      std::array<hn::Vec<Wide>, kVectors> sums;
      unrolled<kVectors>([&](auto j) HWY_ATTR { sums[j] = hn::Zero(tag); });
      for (int64_t tap = 0; tap < filter.taps; ++tap, row += kBlock) {
        const auto weight = hn::Set(tag, filter.weights[i * filter.taps + tap]);
        unrolled<kVectors>(
            [&](auto j) HWY_ATTR { sums[j] = hn::MulAdd(weight, hn::LoadU(tag, row + j * kWideLanes), sums[j]); });
      }
      unrolled<kVectors>([&](auto j) HWY_ATTR { hn::StoreU(sums[j], tag, &filtered[i * kBlock + j * kWideLanes]); });
    }
    for (int64_t line = 0; line < count; ++line) {
      float* const turned = out + (first + line) * outputs;
      for (int64_t i = 0; i < outputs; ++i) turned[i] = filtered[i * kBlock + line];
    }
  }
}

/// The spline knots around a vector of coordinates along one axis.
struct Knots {
  HWY_INLINE void find(hn::Vec<Wide> places, int64_t size) {
    const Wide tag;
    const auto number = [&](double value) HWY_ATTR { return hn::Set(tag, static_cast<float>(value)); };
    places = hn::Min(hn::Max(places, number(1)), number(static_cast<double>(size - 3)));
    const auto below = hn::Floor(places);
    const hn::RebindToSigned<Wide> whole;
    hn::StoreU(hn::ConvertTo(whole, hn::Sub(below, number(1))), whole, first.data());
    const auto t = hn::Sub(places, below);
    const auto s = hn::Sub(number(1), t);
    const auto outer = [&](auto x) HWY_ATTR { return hn::Mul(hn::Mul(x, x), hn::Mul(x, number(1.0 / 6))); };
    const auto inner = [&](auto x) HWY_ATTR {
      return hn::MulAdd(hn::Mul(x, x), hn::MulSub(x, number(0.5), number(1)), number(2.0 / 3));
    };
    hn::StoreInterleaved4(outer(s), inner(t), inner(s), outer(t), tag, weights.data());
  }

  std::array<int32_t, kWideLanes> first;
  std::array<float, 4 * kWideLanes> weights;  ///< Four weights for each coordinate.
};

/// The four knots along x are one short vector.
HWY_INLINE float evaluate(const float* coefficients, const Extent& size, const std::array<Knots, 3>& knots,
                          size_t lane) {
  const hn::CappedTag<float, 4> tag;
  const float* const corner =
      coefficients + (knots[0].first[lane] * size[1] + knots[1].first[lane]) * size[2] + knots[2].first[lane];
  auto total = hn::Zero(tag);
  for (size_t x = 0; x < 4; x += hn::MaxLanes(tag)) {
    auto over_z = hn::Zero(tag);
    unrolled<4>([&](auto z) HWY_ATTR {
      auto over_y = hn::Zero(tag);
      unrolled<4>([&](auto y) HWY_ATTR {
        over_y = hn::MulAdd(hn::Set(tag, knots[1].weights[4 * lane + y]),
                            hn::LoadU(tag, corner + (z * size[1] + y) * size[2] + x), over_y);
      });
      over_z = hn::MulAdd(hn::Set(tag, knots[0].weights[4 * lane + z]), over_y, over_z);
    });
    total = hn::MulAdd(over_z, hn::LoadU(tag, &knots[2].weights[4 * lane + x]), total);
  }
  return hn::GetLane(hn::SumOfLanes(tag, total));
}

void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out) {
  const Wide tag;
  const Extent size = coefficients.size;
  std::array<Knots, 3> knots{};
  float* value = out.values;
  for (int64_t z = 0; z < out.size[0]; ++z) {
    for (int64_t y = 0; y < out.size[1]; ++y) {
      for (int64_t x = 0; x < out.size[2]; x += kWideLanes) {
        for (size_t axis = 0; axis < 3; ++axis) {
          const double start = grid.origin[axis] + static_cast<double>(z) * grid.steps[0][axis] +
                               static_cast<double>(y) * grid.steps[1][axis] +
                               static_cast<double>(x) * grid.steps[2][axis];
          knots[axis].find(hn::MulAdd(hn::Iota(tag, 0), hn::Set(tag, static_cast<float>(grid.steps[2][axis])),
                                      hn::Set(tag, static_cast<float>(start))),
                           size[axis]);
        }
        const size_t count = std::min<size_t>(kWideLanes, out.size[2] - x);
        for (size_t lane = 0; lane < count; ++lane) *value++ = evaluate(coefficients.values, size, knots, lane);
      }
    }
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(filter_and_turn);
HWY_EXPORT(warp_spline);

void filter_and_turn(const float* in, int64_t lines, const AxisFilter& filter, float* out) {
  HWY_DYNAMIC_DISPATCH(filter_and_turn)(in, lines, filter, out);
}

void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out) {
  HWY_DYNAMIC_DISPATCH(warp_spline)(coefficients, grid, out);
}

}  // namespace lockstep::simd
#endif
