#pragma once

#include "lib/formats/geometry.h"

namespace lockstep::points {

/// A part of a cloud, as indices of its points.
struct Patch {
  std::vector<int64_t> members;
  size_t own = 0;  ///< The first `own` members belong to this patch, and the others are context around them.
};

/// Covers a cloud with patches of `size` points, or with one patch if the cloud has at most `size` points. Each point
/// belongs to exactly one patch, and may be context in others.
std::vector<Patch> cover_with_patches(std::span<const Point> cloud, int64_t size);

}  // namespace lockstep::points
