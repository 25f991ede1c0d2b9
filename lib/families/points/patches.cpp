#include "lib/families/points/patches.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "lib/data/cloud_files.h"
#include "lib/ops/point_search.h"

namespace lockstep::points {
namespace {

/// Cuts across the longest side until there are `count` parts of similar size. Each part's indices are sorted.
void divide(std::span<const Point> cloud, std::span<int64_t> indices, int64_t count, std::vector<Patch>& patches) {
  if (count == 1) {
    std::ranges::sort(indices);
    patches.push_back({{indices.begin(), indices.end()}, indices.size()});
    return;
  }
  const auto along = [&](int axis) { return [&cloud, axis](int64_t i) { return cloud[i][axis]; }; };
  const int longest = std::ranges::max({0, 1, 2}, {}, [&](int axis) {
    const auto [low, high] = std::ranges::minmax(indices, {}, along(axis));
    return cloud[high][axis] - cloud[low][axis];
  });
  const int64_t cut = std::ssize(indices) * (count / 2) / count;
  std::ranges::nth_element(indices, indices.begin() + cut, {}, along(longest));
  divide(cloud, indices.first(cut), count / 2, patches);
  divide(cloud, indices.subspan(cut), count - count / 2, patches);
}

}  // namespace

std::vector<Patch> cover_with_patches(std::span<const Point> cloud, int64_t size) {
  std::vector<int64_t> indices(cloud.size());
  std::iota(indices.begin(), indices.end(), 0);
  if (std::ssize(cloud) <= size) return {{indices, indices.size()}};
  // Half of each patch is context, so few of the patch's own points lie at an edge that only the cutting made.
  std::vector<Patch> patches;
  divide(cloud, indices, divide_up(std::ssize(cloud), size / 2), patches);

  at::Tensor places = as_tensor(cloud);
  places = places.sub_(places.mean(0)).div_(places.abs().max().clamp_min(1e-300)).to(at::kFloat);
  std::vector<at::Tensor> centres;
  centres.reserve(patches.size());
  for (const Patch& patch : patches) centres.push_back(places.index_select(0, at::tensor(patch.members)).mean(0));
  const at::Tensor nearest = ops::nearest_neighbours(at::stack(centres).unsqueeze(0), places.unsqueeze(0), size);
  for (const auto* candidates = nearest.const_data_ptr<int64_t>(); auto& [members, own] : patches) {
    for (int64_t i = 0; std::ssize(members) < size; ++i) {
      if (!std::ranges::binary_search(std::span(members).first(own), candidates[i])) members.push_back(candidates[i]);
    }
    candidates += size;
  }
  return patches;
}

}  // namespace lockstep::points
