#include "lib/ops/join_blocks.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include <cstring>

#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Calls copy(a voxel's channels in `joined`, the same in `blocks` or `skip`, their bytes) for all voxels.
template <class Copy>
void for_each_run(const at::Tensor& joined, const at::Tensor& blocks, const at::Tensor& skip, const Copy& copy) {
  constexpr int64_t kValuesWorthAThread = 1 << 13;
  const int64_t bytes = joined.element_size();
  const int64_t own = blocks.size(7) * bytes;
  const int64_t other = skip.size(1) * bytes;
  const auto [depth, height, width] = std::array{skip.size(2), skip.size(3), skip.size(4)};
  const auto [kz, ky, kx] = std::array{blocks.size(4), blocks.size(5), blocks.size(6)};
  const at::IntArrayRef strides = blocks.strides();
  for_each_in_parallel(skip.size(0) * depth * height, threads_for(joined.numel(), kValuesWorthAThread),
                       [&](int64_t line) {
                         const int64_t z = line / height % depth;
                         const int64_t y = line % height;
                         char* in_joined = static_cast<char*>(joined.data_ptr()) + line * width * (own + other);
                         char* in_skip = static_cast<char*>(skip.data_ptr()) + line * width * other;
                         char* block = static_cast<char*>(blocks.data_ptr()) +
                                       bytes * (line / height / depth * strides[0] + z / kz * strides[1] +
                                                y / ky * strides[2] + z % kz * strides[4] + y % ky * strides[5]);
                         for (int64_t x = 0; x < width; x += kx, block += bytes * strides[3]) {
                           for (int64_t i = 0; i < kx; ++i, in_joined += own + other, in_skip += other) {
                             copy(in_joined, block + i * own, own);
                             copy(in_joined + own, in_skip, other);
                           }
                         }
                       });
}

struct TunedJoin : torch::autograd::Function<TunedJoin> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& blocks, const at::Tensor& skip) {
    context->saved_data["blocks"] = blocks.sizes();
    context->saved_data["skip"] = skip.sizes();
    std::vector<int64_t> sizes = skip.sizes().vec();
    sizes[1] += blocks.size(7);
    at::Tensor joined = empty_channels_innermost(sizes, skip.options());
    for_each_run(joined, blocks.contiguous(), channels_innermost(skip),
                 [](char* whole, const char* part, size_t bytes) { std::memcpy(whole, part, bytes); });
    return joined;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const at::Tensor of_blocks = at::empty(context->saved_data["blocks"].toIntVector(), grads[0].options());
    const at::Tensor of_skip = empty_channels_innermost(context->saved_data["skip"].toIntVector(), grads[0].options());
    for_each_run(channels_innermost(grads[0]), of_blocks, of_skip,
                 [](const char* whole, char* part, size_t bytes) { std::memcpy(part, whole, bytes); });
    return {of_blocks, of_skip};
  }
};

}  // namespace

at::Tensor join_blocks(const at::Tensor& blocks, const at::Tensor& skip) {
  bool fits = has_tuned_type(skip) && blocks.scalar_type() == skip.scalar_type() && blocks.dim() == 8 &&
              skip.dim() == 5 && blocks.size(0) == skip.size(0);
  for (int axis = 1; fits && axis <= 3; ++axis) fits = blocks.size(axis) * blocks.size(axis + 3) == skip.size(axis + 1);
  return fits ? TunedJoin::apply(blocks, skip) : join_blocks_reference(blocks, skip);
}

at::Tensor join_blocks_reference(const at::Tensor& blocks, const at::Tensor& skip) {
  const at::Tensor in_order = blocks.permute({0, 1, 4, 2, 5, 3, 6, 7});
  std::vector<int64_t> sizes = in_order.sizes().vec();
  sizes.back() = skip.size(1);
  return at::cat({in_order, skip.movedim(1, -1).reshape(sizes)}, -1)
      .view({skip.size(0), skip.size(2), skip.size(3), skip.size(4), -1})
      .movedim(-1, 1);
}

}  // namespace lockstep::ops
