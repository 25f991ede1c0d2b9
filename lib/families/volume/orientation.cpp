#include "lib/families/volume/orientation.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep::volume {
namespace {

using Place = std::array<double, 3>;

Place place_of(const NiftiHeader::Affine& affine, const Extent& voxel) {
  Place place{};
  for (size_t row = 0; row < 3; ++row) {
    place[row] = affine[row][3];
    for (size_t axis = 0; axis < 3; ++axis) place[row] += affine[row][2 - axis] * static_cast<double>(voxel[axis]);
  }
  return place;
}

}  // namespace

Turn Turn::to_ras(const NiftiHeader& header) {
  const std::optional<NiftiHeader::Affine> affine = header.affine();
  if (!affine) return {};
  const auto cosine = [&](int64_t world, int64_t stored) {
    const auto& m = *affine;
    return m[2 - world][2 - stored] / std::hypot(m[0][2 - stored], m[1][2 - stored], m[2][2 - stored]);
  };
  Turn best;
  double best_fit = -1;
  Extent axes{0, 1, 2};
  do {
    const double fit = std::abs(cosine(0, axes[0])) + std::abs(cosine(1, axes[1])) + std::abs(cosine(2, axes[2]));
    if (fit > best_fit) best = {axes, {cosine(0, axes[0]) < 0, cosine(1, axes[1]) < 0, cosine(2, axes[2]) < 0}};
    best_fit = std::max(best_fit, fit);
  } while (std::ranges::next_permutation(axes).found);
  return best;
}

Turn Turn::inverse() const {
  Turn back;
  for (int64_t axis = 0; axis < 3; ++axis) {
    back.axes[axes[axis]] = axis;
    back.flips[axes[axis]] = flips[axis];
  }
  return back;
}

Turn Turn::then(const Turn& next) const {
  Turn both{next.reorder(axes), next.reorder(flips)};
  for (size_t axis = 0; axis < 3; ++axis) both.flips[axis] = both.flips[axis] != next.flips[axis];
  return both;
}

at::Tensor Turn::apply(const at::Tensor& values) const {
  const at::Tensor moved = values.movedim({axes[0] - 3, axes[1] - 3, axes[2] - 3}, {-3, -2, -1});
  std::vector<int64_t> reversed;
  for (int64_t axis = 0; axis < 3; ++axis) {
    if (flips[axis]) reversed.push_back(axis - 3);
  }
  return (reversed.empty() ? moved : moved.flip(reversed)).contiguous();
}

std::string axis_codes(const NiftiHeader& header) {
  const Turn from_ras = Turn::to_ras(header).inverse();
  std::string codes;
  for (const size_t axis : {2, 1, 0}) codes += (from_ras.flips[axis] ? "IPL" : "SAR")[from_ras.axes[axis]];
  return codes;
}

double millimetres_apart(const NiftiHeader& first, const NiftiHeader& other, const Turn& turn) {
  double farthest = 0;
  for (int corner = 0; corner < 8; ++corner) {
    Extent voxel{};
    Extent in_other{};
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t last = first.size()[axis] - 1;
      voxel[axis] = (corner >> axis & 1) * last;
      in_other[turn.axes[axis]] = turn.flips[axis] ? last - voxel[axis] : voxel[axis];
    }
    const Place a = place_of(first.affine().value(), voxel);
    const Place b = place_of(other.affine().value(), in_other);
    farthest = std::max(farthest, std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]));
  }
  return farthest;
}

}  // namespace lockstep::volume
