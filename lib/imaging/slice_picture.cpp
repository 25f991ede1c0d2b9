#include "lib/imaging/slice_picture.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {
namespace {

constexpr int kSide = 480;
constexpr int kMargin = 8;

Extent choose_voxel(const uint8_t* labels, const Extent& size) {
  const auto for_each_labelled = [&](const auto& visit) {
    for (int64_t i = 0; i < count_voxels(size); ++i) {
      if (labels[i] != 0) visit(Extent{i / size[2] / size[1], i / size[2] % size[1], i % size[2]});
    }
  };
  Extent sums{};
  int64_t count = 0;
  for_each_labelled([&](const Extent& voxel) {
    for (size_t axis = 0; axis < 3; ++axis) sums[axis] += voxel[axis];
    ++count;
  });
  Extent nearest{size[0] / 2, size[1] / 2, size[2] / 2};
  double least = INFINITY;
  for_each_labelled([&](const Extent& voxel) {
    const double gap = std::hypot(voxel[0] - sums[0] / count, voxel[1] - sums[1] / count, voxel[2] - sums[2] / count);
    if (gap < least) nearest = voxel;
    least = std::min(least, gap);
  });
  return nearest;
}

/// Returns the values to show as black and white: the 0.5th and 99.5th percentiles.
std::pair<float, float> choose_window(const Voxels<const float>& image) {
  std::vector<float> some;
  const int64_t voxels = count_voxels(image.size);
  for (int64_t i = 0; i < voxels; i += voxels / 100'000 | 1) some.push_back(image.values[i]);
  std::ranges::sort(some);
  return {some[some.size() / 200], some[some.size() - 1 - some.size() / 200]};
}

}  // namespace

Image draw_slices(const Voxels<const float>& image, const uint8_t* labels, const Spacing& spacing) {
  const Extent& size = image.size;
  const Extent middle = choose_voxel(labels, size);
  const auto [black, white] = choose_window(image);
  double longest = 0;
  for (size_t axis = 0; axis < 3; ++axis) longest = std::max(longest, static_cast<double>(size[axis]) * spacing[axis]);
  const auto index_at = [&](int pixel, size_t axis) {
    const double from_centre = (pixel + 0.5 - kSide / 2.0) / (kSide - 2 * kMargin) * longest / spacing[axis];
    return static_cast<int64_t>(std::floor(from_centre + static_cast<double>(size[axis]) / 2));
  };

  Image picture({3 * kSide, kSide}, 3);
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < 3 * kSide; ++x) {
      const size_t up = x < kSide ? 1 : 0;
      const size_t across = x < 2 * kSide ? 2 : 1;
      Extent voxel = middle;
      voxel[up] = index_at(kSide - 1 - y, up);
      voxel[across] = index_at(x % kSide, across);
      if (std::min(voxel[up], voxel[across]) < 0 || voxel[up] >= size[up] || voxel[across] >= size[across]) continue;
      const int64_t i = (voxel[0] * size[1] + voxel[1]) * size[2] + voxel[2];
      const double grey =
          white > black ? std::clamp((double{image.values[i]} - black) / (double{white} - black), 0.0, 1.0) : 0;
      for (int band = 0; band < 3; ++band) {
        // Hues a golden angle apart.
        const double colour =
            (1 + std::cos(2 * std::numbers::pi * ((labels[i] - 1) / (1 + std::numbers::phi) - band / 3.0))) / 2;
        picture.row(y)[3 * x + band] = static_cast<uint8_t>(255 * (labels[i] != 0 ? (grey + colour) / 2 : grey));
      }
    }
  }
  return picture;
}

}  // namespace lockstep
