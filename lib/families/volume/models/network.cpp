#include "lib/families/volume/models/network.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

namespace lockstep::volume {

at::Tensor with_outputs_first(const at::Tensor& logits) {
  const at::Tensor moved = logits.movedim(-1, 0);
  if (!logits.is_cpu() || logits.requires_grad() || !logits.is_contiguous()) return moved.contiguous();
  // In one piece, LibTorch's copy would read all logits from memory once for each output.
  const int64_t outputs = logits.size(-1);
  const int64_t voxels_in_cache = std::max<int64_t>(16, (int64_t{1} << 16) / outputs);
  at::Tensor result = at::empty(moved.sizes(), moved.options());
  const at::Tensor from = logits.view({-1, outputs}).t();
  const at::Tensor to = result.view({outputs, -1});
  at::parallel_for(0, to.size(1), voxels_in_cache, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += voxels_in_cache) {
      const int64_t count = std::min(voxels_in_cache, end - first);
      to.narrow(1, first, count).copy_(from.narrow(1, first, count));
    }
  });
  return result;
}

}  // namespace lockstep::volume
