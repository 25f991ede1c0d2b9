#include "lib/imaging/volume.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>

#include "lib/imaging/volume_simd.h"

namespace lockstep {
namespace {

/// Builds a filter. describe(i, add) calls add(input, weight) for each input of output i. After clamping to the axis,
/// those inputs must lie within the `taps` positions that start at first(i).
template <class First, class Describe>
AxisFilter make_filter(int64_t from, int64_t to, int64_t taps, const First& first, const Describe& describe) {
  AxisFilter filter{from, std::min(taps, from)};
  filter.weights.resize(to * filter.taps);
  for (int64_t i = 0; i < to; ++i) {
    const int64_t start = filter.starts.emplace_back(std::clamp<int64_t>(first(i), 0, from - filter.taps));
    describe(i, [&](int64_t input, double weight) {
      filter.weights.at(i * filter.taps + std::clamp<int64_t>(input, 0, from - 1) - start) +=
          static_cast<float>(weight);
    });
  }
  return filter;
}

/// The inverse of the B-spline's own weights, 1/6, 4/6 and 1/6.
template <class Add>
void add_coefficient(int64_t place, double weight, const Add& add) {
  static const auto kByDistance = [] {
    std::array<double, AxisFilter::kSplineReach + 1> weights{};
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::numbers::sqrt3 * std::pow(std::numbers::sqrt3 - 2, i);
    return weights;
  }();
  for (int64_t step = -AxisFilter::kSplineReach; step <= AxisFilter::kSplineReach; ++step)
    add(place + step, weight * kByDistance[std::abs(step)]);
}

double resized_place(int64_t i, int64_t from, int64_t to) {
  return static_cast<double>((2 * i + 1) * from - to) / static_cast<double>(2 * to);
}

int64_t nearest_place(int64_t i, int64_t from, int64_t to) { return (2 * i + 1) * from / (2 * to); }

/// The two voxels on either side of a coordinate along one axis, as memory offsets.
struct Between {
  Between(double place, const Extent& size, int axis) {
    place = std::clamp(place, 0.0, static_cast<double>(size[axis] - 1));
    const auto below = static_cast<int64_t>(place);
    const int64_t stride = axis == 2 ? 1 : axis == 1 ? size[2] : size[1] * size[2];
    upper_share = place - static_cast<double>(below);
    offsets = {below * stride, (below + (upper_share > 0 ? 1 : 0)) * stride};
  }
  double share(size_t side) const { return side != 0 ? upper_share : 1 - upper_share; }

  std::array<int64_t, 2> offsets{};
  double upper_share = 0;
};

inline int8_t vote(const int8_t* labels, const Between& z, const Between& y, const Between& x) {
  std::array<int8_t, 8> corners{};
  int differences = 0;
  for (size_t i = 0; i < 8; ++i) {
    corners[i] = labels[z.offsets[i / 4] + y.offsets[i / 2 % 2] + x.offsets[i % 2]];
    differences |= corners[i] ^ corners[0];
  }
  if (differences == 0) return corners[0];
  std::array<double, 8> shares{};
  for (size_t i = 0; i < 8; ++i) shares[i] = z.share(i / 4) * y.share(i / 2 % 2) * x.share(i % 2);
  std::optional<int8_t> winner;
  for (const int8_t label : corners) {
    if (winner >= label) continue;
    double share = 0;
    for (size_t i = 0; i < 8; ++i) share += corners[i] == label ? shares[i] : 0;
    if (share >= 0.5 - 1e-12) winner = label;  // Resizing produces exact ties.
  }
  return winner.value_or(0);
}

}  // namespace

AxisFilter AxisFilter::nearest(int64_t from, int64_t to) {
  const auto place = [&](int64_t i) { return nearest_place(i, from, to); };
  return make_filter(from, to, 1, place, [&](int64_t i, const auto& add) { add(place(i), 1); });
}

AxisFilter AxisFilter::cubic(int64_t from, int64_t to) {
  if (from == to) return nearest(from, to);
  const auto below = [&](int64_t i) { return static_cast<int64_t>(std::floor(resized_place(i, from, to))); };
  return make_filter(
      from, to, 2 * kSplineReach + 4, [&](int64_t i) { return below(i) - 1 - kSplineReach; },
      [&](int64_t i, const auto& add) {
        for (int64_t knot = below(i) - 1; knot <= below(i) + 2; ++knot) {
          const double gap = std::abs(resized_place(i, from, to) - static_cast<double>(knot));
          add_coefficient(knot, gap < 1 ? 2.0 / 3 - gap * gap * (2 - gap) / 2 : std::pow(2 - gap, 3) / 6, add);
        }
      });
}

AxisFilter AxisFilter::gaussian(int64_t size, double sigma) {
  const int64_t reach = std::llround(4 * sigma);
  std::vector<double> bell;
  double total = 0;
  for (int64_t step = -reach; step <= reach; ++step)
    total += bell.emplace_back(step == 0 ? 1 : std::exp(-0.5 * std::pow(static_cast<double>(step) / sigma, 2)));
  return make_filter(
      size, size, 2 * reach + 1, [&](int64_t i) { return i - reach; },
      [&](int64_t i, const auto& add) {
        for (int64_t step = -reach; step <= reach; ++step) {
          const int64_t place = (i + step + 2 * size * reach) % (2 * size);
          add(place < size ? place : 2 * size - 1 - place, bell[step + reach] / total);
        }
      });
}

AxisFilter AxisFilter::spline_coefficients(int64_t size) {
  return make_filter(
      size, size, 2 * kSplineReach + 1, [](int64_t i) { return i - kSplineReach; },
      [](int64_t i, const auto& add) { add_coefficient(i, 1, add); });
}

// Each pass filters the outermost axis, where whole vectors share a weight, and moves it innermost.
void filter_volume(const float* in, const std::array<AxisFilter, 3>& filters, float* out) {
  int64_t voxels = filters[0].from * filters[1].from * filters[2].from;
  std::unique_ptr<float[]> held;  // NOLINT(*-avoid-c-arrays): a vector would fill it with zeros.
  for (const AxisFilter& filter : filters) {
    const int64_t lines = voxels / filter.from;
    voxels = lines * std::ssize(filter.starts);
    auto next = &filter == &filters.back() ? nullptr : std::make_unique_for_overwrite<float[]>(voxels);
    simd::filter_and_turn(held ? held.get() : in, lines, filter, next ? next.get() : out);
    held = std::move(next);
  }
}

void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out) {
  simd::warp_spline(coefficients, grid, out);
}

void warp_labels(const Voxels<const int8_t>& in, const VoxelGrid& grid, const Voxels<int8_t>& out) {
  const Voxels<const int8_t> from = in;  // Copies, which the stores cannot alias.
  const auto [origin, steps] = grid;
  const Extent size = out.size;
  int8_t* label = out.values;
  for (int64_t z = 0; z < size[0]; ++z) {
    for (int64_t y = 0; y < size[1]; ++y) {
      std::array<double, 3> place{};
      for (size_t axis = 0; axis < 3; ++axis)
        place[axis] = origin[axis] + static_cast<double>(z) * steps[0][axis] + static_cast<double>(y) * steps[1][axis];
      for (int64_t x = 0; x < size[2]; ++x) {
        *label++ = vote(from.values, {place[0], from.size, 0}, {place[1], from.size, 1}, {place[2], from.size, 2});
        for (size_t axis = 0; axis < 3; ++axis) place[axis] += steps[2][axis];
      }
    }
  }
}

void resize_labels(const Voxels<const int8_t>& in, std::optional<int> coarse_axis, const Voxels<int8_t>& out) {
  std::array<std::vector<Between>, 3> places;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t from = in.size[axis];
    const int64_t to = out.size[axis];
    for (int64_t i = 0; i < to; ++i) {
      places[axis].emplace_back(
          axis == coarse_axis ? static_cast<double>(nearest_place(i, from, to)) : resized_place(i, from, to), in.size,
          axis);
    }
  }
  int8_t* label = out.values;
  for (const Between& z : places[0]) {
    for (const Between& y : places[1]) {
      for (const Between& x : places[2]) *label++ = vote(in.values, z, y, x);
    }
  }
}

}  // namespace lockstep
