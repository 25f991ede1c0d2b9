#include "lib/ops/resize.h"

#include <ATen/ATen.h>

namespace lockstep::ops {
namespace {

/// Resizes one axis of [N, H, W, C]. LibTorch has a deterministic backward pass for index_select().
at::Tensor resize_axis(const at::Tensor& input, int64_t axis, int64_t size) {
  const int64_t given = input.size(axis);
  const at::Tensor centres = at::arange(size, input.options().dtype(at::kDouble)).add_(0.5);
  const at::Tensor places =
      centres.mul_(static_cast<double>(given) / static_cast<double>(size)).sub_(0.5).clamp_min_(0);
  const at::Tensor before = places.to(at::kLong);
  std::vector<int64_t> along_axis(input.dim() - axis, 1);
  along_axis[0] = size;
  return at::lerp(input.index_select(axis, before), input.index_select(axis, (before + 1).clamp_max_(given - 1)),
                  places.frac().to(input.scalar_type()).view(along_axis));
}

}  // namespace

at::Tensor resize_bilinear(const at::Tensor& input, at::IntArrayRef size) {
  if (input.is_cpu() || !input.requires_grad() || !at::globalContext().deterministicAlgorithms())
    return at::upsample_bilinear2d(input, size, /*align_corners=*/false);
  const at::Tensor wide = input.movedim(1, -1).to(at::promote_types(input.scalar_type(), at::kFloat));
  return resize_axis(resize_axis(wide, 1, size[0]), 2, size[1]).to(input.scalar_type()).movedim(-1, 1);
}

}  // namespace lockstep::ops
