#include "lib/ops/point_search.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "lib/core/bytes.h"
#include "lib/ops/gpu/gpu_support.h"
#include "lib/ops/points/point_kernels.h"
#include "lib/ops/points/point_search_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

int extent(const at::Tensor& tensor, int axis) { return static_cast<int>(tensor.size(axis)); }

std::span<const float> cloud_of(const at::Tensor& clouds, int64_t cloud) {
  return {clouds.const_data_ptr<float>() + cloud * clouds.size(1) * 3, static_cast<size_t>(clouds.size(1) * 3)};
}

// The kernels take contiguous float32 clouds.

at::Tensor find_neighbours(const at::Tensor& queries, const at::Tensor& points, int64_t count) {
  const at::Tensor indices = at::empty({queries.size(0), queries.size(1), count}, points.options().dtype(at::kLong));
  auto* const out = indices.data_ptr<int64_t>();
  if (!points.is_cpu()) {
    run_on_gpu(points.device(),
               kernels::GpuNeighbours{extent(points, 0), extent(queries, 1), extent(points, 1), static_cast<int>(count),
                                      queries.const_data_ptr<float>(), points.const_data_ptr<float>(), out});
    return indices;
  }
  std::vector<simd::PointLeaves> leaves(points.size(0));
  at::parallel_for(0, points.size(0), 1, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud) leaves[cloud] = simd::sort_into_leaves(cloud_of(points, cloud));
  });
  const int64_t each = queries.size(1);
  at::parallel_for(0, queries.size(0) * each, /*grain_size=*/64, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t size = std::min(end - begin, each - begin % each);
      simd::find_neighbours(leaves[begin / each], cloud_of(queries, begin / each).subspan(begin % each * 3, size * 3),
                            count, out + begin * count);
      begin += size;
    }
  });
  return indices;
}

at::Tensor pick_farthest(const at::Tensor& points, int64_t count, float dead_zone) {
  const at::Tensor indices = at::empty({points.size(0), count}, points.options().dtype(at::kLong));
  auto* const out = indices.data_ptr<int64_t>();
  if (!points.is_cpu()) {
    const at::Tensor gaps = at::empty({points.size(0), points.size(1)}, points.options());
    run_on_gpu(points.device(),
               kernels::GpuFarthestPoints{extent(points, 0), extent(points, 1), static_cast<int>(count), dead_zone,
                                          points.const_data_ptr<float>(), gaps.data_ptr<float>(), out});
    return indices;
  }
  at::parallel_for(0, points.size(0), 1, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud)
      simd::pick_farthest(cloud_of(points, cloud), dead_zone, count, out + cloud * count);
  });
  return indices;
}

bool gpu_kernels_agree(at::Device device) {
  // Small whole numbers: the arithmetic is exact, and there are many ties.
  const auto lattice = [](int64_t size) {
    return (at::arange(2 * size * 3, at::kDouble).square().sin() * 6).round().view({2, size, 3}).to(at::kFloat);
  };
  const at::Tensor points = lattice(601);
  const at::Tensor queries = lattice(67) + 1;
  const auto finds = [&](int64_t count) {
    return find_neighbours(queries.to(device), points.to(device), count)
        .cpu()
        .equal(nearest_neighbours_reference(queries, points, count));
  };
  return finds(1) && finds(5) && finds(kernels::GpuNeighbours::kMost) &&
         pick_farthest(points.to(device), 90, 20).cpu().equal(farthest_points_reference(points, 90, 20));
}

bool has_kernel_for(const at::Tensor& points) {
  if (!are_tuned_kernels_enabled() || points.scalar_type() != at::kFloat) return false;
  if (points.is_cpu()) return true;
  static const bool is_right =
      passes_its_trial("the point searches", [&] { return gpu_kernels_agree(points.device()); });
  return is_right;
}

void check_clouds(const at::Tensor& points, int64_t least) {
  if (points.dim() != 3 || points.size(0) < 1 || points.size(1) < least || points.size(2) != 3)
    fail("expected clouds [B, N, 3] with N at least {}, but got {}", least, c10::str(points.sizes()));
}

}  // namespace

at::Tensor nearest_neighbours(const at::Tensor& queries, const at::Tensor& points, int64_t count) {
  check_clouds(queries, 1);
  check_clouds(points, count);
  if (queries.size(0) != points.size(0) || count < 1)
    fail(
        "cannot find {} neighbours for {} query clouds in {} point clouds; the batch sizes must match, and the count "
        "must be at least 1",
        count, queries.size(0), points.size(0));
  if (!has_kernel_for(points) || (!points.is_cpu() && count > kernels::GpuNeighbours::kMost))
    return nearest_neighbours_reference(queries, points, count);
  return find_neighbours(queries.detach().contiguous(), points.detach().contiguous(), count);
}

at::Tensor nearest_neighbours_reference(const at::Tensor& queries, const at::Tensor& points, int64_t count) {
  constexpr int64_t kPairsAtOnce = 1 << 22;
  const at::Tensor axes = points.detach().permute({2, 0, 1}).unsqueeze(2).contiguous();
  std::vector<at::Tensor> parts;
  for (const at::Tensor& some : queries.detach().split(divide_up(kPairsAtOnce, points.numel() / 3), 1)) {
    const at::Tensor gaps = (axes - some.permute({2, 0, 1}).unsqueeze(3).contiguous()).square_().sum(0);
    parts.push_back(count == 1 ? gaps.argmin(2, /*keepdim=*/true)
                               : gaps.argsort(/*stable=*/true, 2).narrow(2, 0, count).contiguous());
  }
  return at::cat(parts, 1);
}

at::Tensor farthest_points(const at::Tensor& points, int64_t count, double dead_zone) {
  check_clouds(points, 1);
  return has_kernel_for(points) ? pick_farthest(points.detach().contiguous(), count, static_cast<float>(dead_zone))
                                : farthest_points_reference(points, count, dead_zone);
}

at::Tensor farthest_points_reference(const at::Tensor& points, int64_t count, double dead_zone) {
  const at::Tensor places = points.detach();
  at::Tensor gaps = places.square().sum(2);
  gaps = at::full_like(gaps, -1).masked_fill_(gaps > dead_zone, INFINITY);
  std::vector<at::Tensor> picks{at::zeros({places.size(0), 1}, places.options().dtype(at::kLong))};
  while (std::ssize(picks) < count) {
    const at::Tensor taken = places.gather(1, picks.back().unsqueeze(2).expand({-1, 1, 3}));
    gaps = at::fmin(gaps, (places - taken).square().sum(2));
    picks.push_back(gaps.argmax(1, /*keepdim=*/true));
  }
  return at::cat(picks, 1);
}

}  // namespace lockstep::ops
