#include "lib/families/points/models/surface.h"

#include <ATen/ATen.h>

namespace lockstep::points {
namespace {

/// [...] -> [..., 4]
at::Tensor powers(const at::Tensor& values, Basis basis) {
  const at::Tensor squares = values * values;
  if (basis == Basis::per_point) return at::stack({at::ones_like(values), values, squares, squares * values}, -1);
  // The table is laid out by power, and read as if it were by point.
  return at::stack({at::zeros_like(values), values, squares, squares * values})
      .view({values.size(0), values.size(1), values.size(2), 4});
}

at::Tensor unit(const at::Tensor& vectors) {
  return vectors / at::linalg_vector_norm(vectors, 2, -1, /*keepdim=*/true).clamp_min(1e-7);
}

}  // namespace

// Products and sums, not matrix products, which autocast would lower.

at::Tensor heights_on_patch(const at::Tensor& uv, const at::Tensor& coefficients, Basis basis) {
  const at::Tensor table = powers(uv.select(3, 0), basis).unsqueeze(4) * powers(uv.select(3, 1), basis).unsqueeze(3);
  return ((basis == Basis::released ? table + 1e-4 : table).flatten(3) * coefficients.unsqueeze(2)).sum(3);
}

at::Tensor out_of_frames(const at::Tensor& local, const at::Tensor& vectors) {
  const at::Tensor first = unit(vectors.narrow(2, 0, 3));
  const at::Tensor normal = unit(at::linalg_cross(first, vectors.narrow(2, 3, 3)));
  const at::Tensor frames = at::stack({first, at::linalg_cross(normal, first), normal}, 2);
  return (local.unsqueeze(4) * frames.unsqueeze(2)).sum(3);
}

}  // namespace lockstep::points
