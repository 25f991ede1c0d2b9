#include "lib/ops/point_search_simd.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/point_search_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using Vector = hn::Vec<Wide>;

/// A coordinate that can be sorted and squared. A run that has diverged must end in a NaN loss, not in a wild index.
HWY_INLINE float tamed(float value) { return std::isnan(value) ? 0 : std::clamp(value, -1e18F, 1e18F); }

HWY_INLINE Vector squared_length(Vector x, Vector y, Vector z) {
  return hn::MulAdd(z, z, hn::MulAdd(y, y, hn::Mul(x, x)));
}

/// A bit for each lane.
HWY_INLINE uint32_t lanes_within(Vector gaps, float limit) {
  uint64_t bits = 0;
  hn::StoreMaskBits(Wide(), hn::Le(gaps, hn::Set(Wide(), limit)), reinterpret_cast<uint8_t*>(&bits));
  return static_cast<uint32_t>(bits);
}

/// Of a list of whole vectors that holds `value`.
HWY_INLINE size_t first_equal(const float* values, Vector value) {
  for (size_t i = 0;; i += kWideLanes) {
    const intptr_t lane = hn::FindFirstTrue(Wide(), hn::Eq(hn::LoadU(Wide(), values + i), value));
    if (lane >= 0) return i + lane;
  }
}

/// The search for one query after another.
class Search {
 public:
  Search(const PointLeaves& cloud, size_t count) : cloud_(cloud), box_gaps_(cloud.low[0].size()), found_(count) {}

  void run(const float* query, int64_t* indices) {
    query_ = {tamed(query[0]), tamed(query[1]), tamed(query[2])};
    std::ranges::fill(found_, key_of(FLT_MAX, UINT32_MAX));
    // Leaves that follow each other lie together, so those around the nearest give a close first limit.
    const size_t wanted = (found_.size() - 1) / PointLeaves::kPoints + 1;
    const size_t nearest = measure_boxes();
    const size_t first = std::min(nearest - std::min(nearest, wanted / 2), cloud_.leaves.size() - wanted);
    for (size_t leaf = first; leaf < first + wanted; ++leaf) {
      visit(cloud_.leaves[leaf]);
      box_gaps_[leaf] = INFINITY;
    }
    for (size_t i = 0; i < box_gaps_.size(); i += kWideLanes) {
      for (uint32_t lanes = lanes_within(hn::LoadU(Wide(), &box_gaps_[i]), limit()); lanes != 0; lanes &= lanes - 1) {
        const size_t leaf = i + std::countr_zero(lanes);
        if (box_gaps_[leaf] <= limit()) visit(cloud_.leaves[leaf]);
      }
    }
    for (const uint64_t key : found_) *indices++ = static_cast<uint32_t>(key);
  }

 private:
  /// Orders by distance, and then by index.
  static uint64_t key_of(float gap, uint32_t index) { return uint64_t{std::bit_cast<uint32_t>(gap)} << 32 | index; }
  float limit() const { return std::bit_cast<float>(static_cast<uint32_t>(found_.back() >> 32)); }

  /// Returns the nearest. Rounding is monotonic, so no box seems farther than a point in it.
  size_t measure_boxes() {
    const Wide tag;
    const auto [x, y, z] = query_;
    Vector least = hn::Set(tag, INFINITY);
    for (size_t i = 0; i < box_gaps_.size(); i += kWideLanes) {
      const auto gap = [&](size_t axis, float place) HWY_ATTR {
        const Vector inside = hn::Min(hn::Set(tag, place), hn::LoadU(tag, &cloud_.high[axis][i]));
        return hn::Sub(hn::Max(inside, hn::LoadU(tag, &cloud_.low[axis][i])), hn::Set(tag, place));
      };
      const Vector gaps = squared_length(gap(0, x), gap(1, y), gap(2, z));
      hn::StoreU(gaps, tag, &box_gaps_[i]);
      least = hn::Min(least, gaps);
    }
    return first_equal(box_gaps_.data(), hn::MinOfLanes(tag, least));
  }

  void visit(const PointLeaves::Leaf& leaf) {
    const Wide tag;
    std::array<float, PointLeaves::kPoints> gaps{};
    Vector least = hn::Set(tag, limit());
    for (size_t i = 0; i < gaps.size(); i += kWideLanes) {
      const auto gap = [&](size_t axis) HWY_ATTR {
        return hn::Sub(hn::LoadU(tag, &leaf.axes[axis][i]), hn::Set(tag, query_[axis]));
      };
      const Vector some = squared_length(gap(0), gap(1), gap(2));
      hn::StoreU(some, tag, &gaps[i]);
      least = hn::Min(least, some);
    }
    const float reach = found_.size() == 1 ? hn::GetLane(hn::MinOfLanes(tag, least)) : limit();
    uint32_t points = 0;
    for (size_t i = 0; i < gaps.size(); i += kWideLanes) points |= lanes_within(hn::LoadU(tag, &gaps[i]), reach) << i;
    for (; points != 0; points &= points - 1) {
      const int point = std::countr_zero(points);
      const uint64_t key = key_of(gaps[point], leaf.indices[point]);
      if (key > found_.back()) continue;
      size_t place = found_.size() - 1;
      for (; place > 0 && found_[place - 1] > key; --place) found_[place] = found_[place - 1];
      found_[place] = key;
    }
  }

  const PointLeaves& cloud_;
  std::vector<float> box_gaps_;
  std::vector<uint64_t> found_;  // Rising.
  std::array<float, 3> query_{};
};

struct NumberedPoint {
  std::array<float, 3> place;
  uint32_t index;
};

/// All leaves but the cloud's last are full.
void add_leaves(std::span<NumberedPoint> points, PointLeaves& cloud) {
  std::array<float, 3> low = points[0].place;
  std::array<float, 3> high = low;
  for (const NumberedPoint& point : points) {
    unrolled<3>([&](auto axis) {
      low[axis] = std::min(low[axis], point.place[axis]);
      high[axis] = std::max(high[axis], point.place[axis]);
    });
  }
  if (points.size() > PointLeaves::kPoints) {
    const size_t longest = std::ranges::max({0, 1, 2}, {}, [&](int axis) { return high[axis] - low[axis]; });
    const size_t half = ((points.size() - 1) / PointLeaves::kPoints + 1) / 2 * PointLeaves::kPoints;
    std::ranges::nth_element(points, points.begin() + static_cast<ptrdiff_t>(half), {},
                             [&](const NumberedPoint& point) { return point.place[longest]; });
    add_leaves(points.first(half), cloud);
    add_leaves(points.subspan(half), cloud);
    return;
  }
  PointLeaves::Leaf& leaf = cloud.leaves.emplace_back();
  for (size_t axis = 0; axis < 3; ++axis) {
    leaf.axes[axis].fill(INFINITY);
    for (size_t i = 0; i < points.size(); ++i) leaf.axes[axis][i] = points[i].place[axis];
    cloud.low[axis].push_back(low[axis]);
    cloud.high[axis].push_back(high[axis]);
  }
  std::ranges::transform(points, leaf.indices.begin(), &NumberedPoint::index);
}

void sort_into_leaves(std::span<const float> places, PointLeaves& cloud) {
  std::vector<NumberedPoint> points(places.size() / 3);
  for (size_t i = 0; i < points.size(); ++i)
    points[i] = {{tamed(places[3 * i]), tamed(places[3 * i + 1]), tamed(places[3 * i + 2])}, static_cast<uint32_t>(i)};
  add_leaves(points, cloud);
  for (size_t axis = 0; axis < 3; ++axis) {
    cloud.low[axis].resize(hwy::RoundUpTo(cloud.leaves.size(), PointLeaves::kBoxesAtOnce), INFINITY);
    cloud.high[axis].resize(cloud.low[axis].size(), INFINITY);
  }
}

void find_neighbours(const PointLeaves& cloud, std::span<const float> queries, size_t count, int64_t* indices) {
  Search search(cloud, count);
  for (size_t i = 0; i < queries.size() / 3; ++i) search.run(&queries[3 * i], indices + i * count);
}

void pick_farthest(std::span<const float> places, float dead_zone, size_t count, int64_t* indices) {
  const Wide tag;
  const size_t size = hwy::RoundUpTo(places.size() / 3, kWideLanes);
  std::vector<float> xs(size);
  std::vector<float> ys(size);
  std::vector<float> zs(size);
  std::vector<float> gaps(size, -1);  // To the nearest that was taken; -1 where there is no candidate.
  for (size_t i = 0; i < places.size() / 3; ++i) {
    xs[i] = tamed(places[3 * i]);
    ys[i] = tamed(places[3 * i + 1]);
    zs[i] = tamed(places[3 * i + 2]);
    if (xs[i] * xs[i] + ys[i] * ys[i] + zs[i] * zs[i] > dead_zone) gaps[i] = INFINITY;
  }
  for (size_t round = 0, last = 0; round < count; ++round) {
    indices[round] = static_cast<int64_t>(last);
    const Vector x = hn::Set(tag, xs[last]);
    const Vector y = hn::Set(tag, ys[last]);
    const Vector z = hn::Set(tag, zs[last]);
    Vector most = hn::Set(tag, -1);
    for (size_t i = 0; i < size; i += kWideLanes) {
      const Vector to_last = squared_length(hn::Sub(hn::LoadU(tag, &xs[i]), x), hn::Sub(hn::LoadU(tag, &ys[i]), y),
                                            hn::Sub(hn::LoadU(tag, &zs[i]), z));
      const Vector least = hn::Min(hn::LoadU(tag, &gaps[i]), to_last);
      hn::StoreU(least, tag, &gaps[i]);
      most = hn::Max(most, least);
    }
    last = first_equal(gaps.data(), hn::MaxOfLanes(tag, most));
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(sort_into_leaves);
HWY_EXPORT(find_neighbours);
HWY_EXPORT(pick_farthest);

PointLeaves sort_into_leaves(std::span<const float> places) {
  PointLeaves cloud;
  HWY_DYNAMIC_DISPATCH(sort_into_leaves)(places, cloud);
  return cloud;
}

void find_neighbours(const PointLeaves& cloud, std::span<const float> queries, size_t count, int64_t* indices) {
  HWY_DYNAMIC_DISPATCH(find_neighbours)(cloud, queries, count, indices);
}

void pick_farthest(std::span<const float> places, float dead_zone, size_t count, int64_t* indices) {
  HWY_DYNAMIC_DISPATCH(pick_farthest)(places, dead_zone, count, indices);
}

}  // namespace lockstep::simd
#endif
