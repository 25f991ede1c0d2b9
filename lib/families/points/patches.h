#pragma once

#include "lib/formats/geometry.h"

namespace lockstep::points {

/// Indices into a cloud.
struct Patch {
  std::vector<int64_t> members;
  size_t own = 0;  ///< The first so many; the others are their surroundings.
};

/// Patches of `size` points, or one of the whole cloud if it has no more. Each point is the own of exactly one.
std::vector<Patch> cover_with_patches(std::span<const Point> cloud, int64_t size);

}  // namespace lockstep::points
