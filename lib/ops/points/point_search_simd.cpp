#include "lib/ops/points/point_search_simd.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/points/point_search_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using Vector = hn::Vec<Wide>;

/// Clamps a coordinate so that it can be sorted and squared. A diverged run must end in a NaN loss, not in an invalid
/// index.
HWY_INLINE float tamed(float value) { return std::isnan(value) ? 0 : std::clamp(value, -1e18F, 1e18F); }

HWY_INLINE Vector squared_length(Vector x, Vector y, Vector z) {
  return hn::MulAdd(z, z, hn::MulAdd(y, y, hn::Mul(x, x)));
}

/// Returns a bit mask of the lanes that are at most `limit`.
HWY_INLINE uint32_t lanes_within(Vector gaps, float limit) {
  uint64_t bits = 0;
  hn::StoreMaskBits(Wide(), hn::Le(gaps, hn::Set(Wide(), limit)), reinterpret_cast<uint8_t*>(&bits));
  return static_cast<uint32_t>(bits);
}

/// Returns the first index of `value` in `values`, which must contain it and consist of whole vectors.
HWY_INLINE size_t first_equal(const float* values, Vector value) {
  for (size_t i = 0;; i += kWideLanes) {
    const intptr_t lane = hn::FindFirstTrue(Wide(), hn::Eq(hn::LoadU(Wide(), values + i), value));
    if (lane >= 0) return i + lane;
  }
}

/// The nearest-neighbour search, whose buffers are reused from one query to the next.
class Search {
 public:
  Search(const PointLeaves& cloud, size_t count)
      : cloud_(cloud), branch_gaps_(cloud.of_branches.size() * PointLeaves::kBoxes), found_(count) {}

  void run(const float* query, int64_t* indices) {
    query_ = {tamed(query[0]), tamed(query[1]), tamed(query[2])};
    std::ranges::fill(found_, key_of(FLT_MAX, UINT32_MAX));
    for (size_t i = 0; i < cloud_.of_branches.size(); ++i)
      measure(cloud_.of_branches[i], &branch_gaps_[i * PointLeaves::kBoxes]);
    nearest_first(branch_gaps_, [&](size_t branch) HWY_ATTR {
      std::array<float, PointLeaves::kBoxes> leaf_gaps{};
      measure(cloud_.of_leaves[branch], leaf_gaps.data());
      nearest_first(leaf_gaps,
                    [&](size_t leaf) HWY_ATTR { visit(cloud_.leaves[branch * PointLeaves::kBoxes + leaf]); });
    });
    for (const uint64_t key : found_) *indices++ = static_cast<uint32_t>(key);
  }

 private:
  /// Orders by distance, and then by index.
  static uint64_t key_of(float gap, uint32_t index) { return uint64_t{std::bit_cast<uint32_t>(gap)} << 32 | index; }
  float limit() const { return std::bit_cast<float>(static_cast<uint32_t>(found_.back() >> 32)); }

  /// Writes the squared distance to each box. Rounding is monotonic, so no box seems farther than a point in it.
  HWY_INLINE void measure(const PointLeaves::Boxes& boxes, float* gaps) const {
    const Wide tag;
    for (size_t i = 0; i < PointLeaves::kBoxes; i += kWideLanes) {
      const auto gap = [&](size_t axis) HWY_ATTR {
        const Vector place = hn::Set(tag, query_[axis]);
        const Vector inside = hn::Min(place, hn::LoadU(tag, &boxes.high[axis][i]));
        return hn::Sub(hn::Max(inside, hn::LoadU(tag, &boxes.low[axis][i])), place);
      };
      hn::StoreU(squared_length(gap(0), gap(1), gap(2)), tag, gaps + i);
    }
  }

  /// Calls enter(box) while one is left that could hold a nearer point.
  template <class Enter>
  HWY_INLINE void nearest_first(std::span<float> gaps, const Enter& enter) const {
    const Wide tag;
    while (true) {
      Vector least = hn::LoadU(tag, gaps.data());
      for (size_t i = kWideLanes; i < gaps.size(); i += kWideLanes) least = hn::Min(least, hn::LoadU(tag, &gaps[i]));
      if (lanes_within(least, limit()) == 0) return;
      const size_t box = first_equal(gaps.data(), hn::MinOfLanes(tag, least));
      gaps[box] = INFINITY;
      enter(box);
    }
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
  std::vector<float> branch_gaps_;
  std::vector<uint64_t> found_;  // In ascending order.
  std::array<float, 3> query_{};
};

struct NumberedPoint {
  std::array<float, 3> place;
  uint32_t index;
};

struct Box {
  explicit Box(std::span<const NumberedPoint> points) : low(points[0].place), high(low) {
    for (const NumberedPoint& point : points) {
      unrolled<3>([&](auto axis) {
        low[axis] = std::min(low[axis], point.place[axis]);
        high[axis] = std::max(high[axis], point.place[axis]);
      });
    }
  }

  /// Appends this box to `list`, in which `earlier` boxes precede it.
  void append_to(std::vector<PointLeaves::Boxes>& list, size_t earlier) const {
    const size_t place = earlier % PointLeaves::kBoxes;
    if (place == 0) list.emplace_back();
    for (size_t axis = 0; axis < 3; ++axis) {
      if (place == 0) list.back().low[axis].fill(INFINITY);
      list.back().low[axis][place] = low[axis];
      list.back().high[axis][place] = high[axis];
    }
  }

  std::array<float, 3> low;
  std::array<float, 3> high;
};

/// Moves the `count` points that are lowest along `axis` to the front. Unlike std::nth_element, it partitions without
/// data-dependent branches, half of which the processor would mispredict.
void move_lowest_first(std::span<NumberedPoint> points, size_t axis, size_t count) {
  const auto partition = [&](const auto& goes_first) {
    size_t first = 0;
    for (NumberedPoint& slot : points) {
      const NumberedPoint point = slot;
      slot = points[first];
      points[first] = point;
      first += goes_first(point.place[axis]) ? 1 : 0;
    }
    return first;
  };
  // Pivots are pseudo-random, so that no order of the points is slow.
  for (uint64_t state = points.size(); count > 0 && count < points.size();) {
    const auto draw = [&] {
      state = state * 6364136223846793005U + 1442695040888963407U;
      return points[(state >> 32) * points.size() >> 32].place[axis];
    };
    const std::array three{draw(), draw(), draw()};
    const float pivot = std::clamp(three[0], std::min(three[1], three[2]), std::max(three[1], three[2]));
    size_t cut = partition([=](float value) { return value < pivot; });
    if (cut == 0) {
      cut = partition([=](float value) { return value <= pivot; });
      if (cut >= count) return;
    }
    points = count < cut ? points.first(cut) : points.subspan(cut);
    if (count >= cut) count -= cut;
  }
}

/// Halves `points` across their longest side until each part has at most `most` points, and calls take(part, its box).
/// All parts but the last are full.
template <class Take>
void divide(std::span<NumberedPoint> points, const Box& box, size_t most, const Take& take) {
  if (points.size() <= most) return take(points, box);
  const size_t longest = std::ranges::max({0, 1, 2}, {}, [&](int axis) { return box.high[axis] - box.low[axis]; });
  const size_t half = ((points.size() - 1) / most + 1) / 2 * most;
  move_lowest_first(points, longest, half);
  for (const auto part : {points.first(half), points.subspan(half)}) divide(part, Box(part), most, take);
}

void add_branch(std::span<NumberedPoint> branch, const Box& around, PointLeaves& cloud) {
  around.append_to(cloud.of_branches, cloud.of_leaves.size());
  divide(branch, around, PointLeaves::kPoints, [&](std::span<NumberedPoint> points, const Box& box) {
    box.append_to(cloud.of_leaves, cloud.leaves.size());
    PointLeaves::Leaf& leaf = cloud.leaves.emplace_back();
    for (size_t axis = 0; axis < 3; ++axis) {
      leaf.axes[axis].fill(INFINITY);
      for (size_t i = 0; i < points.size(); ++i) leaf.axes[axis][i] = points[i].place[axis];
    }
    std::ranges::transform(points, leaf.indices.begin(), &NumberedPoint::index);
  });
}

void sort_into_leaves(std::span<const float> places, PointLeaves& cloud) {
  std::vector<NumberedPoint> points(places.size() / 3);
  for (size_t i = 0; i < points.size(); ++i)
    points[i] = {{tamed(places[3 * i]), tamed(places[3 * i + 1]), tamed(places[3 * i + 2])}, static_cast<uint32_t>(i)};
  divide(points, Box(points), PointLeaves::kPoints * PointLeaves::kBoxes,
         [&](std::span<NumberedPoint> branch, const Box& box) { add_branch(branch, box, cloud); });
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
  std::vector<float> gaps(size, -1);  // Squared distance to the nearest chosen point; -1 if not a candidate.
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
