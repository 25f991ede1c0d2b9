#include "lib/device/readback.h"

#include <ATen/ATen.h>

namespace lockstep {

void Readback::send(int64_t step, const at::Tensor& values) {
  if (!device_.is_gpu()) {
    on_the_way_.push_back({{}, {step, values.clone()}});
    return;
  }
  // LibTorch caches freed pinned memory, so only the first steps pay for pinning.
  const at::Tensor pinned = gpu::pinned_bytes(static_cast<int64_t>(values.nbytes())).view(values.scalar_type());
  pinned.copy_(values, /*non_blocking=*/true);
  on_the_way_.push_back({Event(device_.compute_stream()), {step, pinned}});
}

std::optional<Readback::Arrival> Readback::take(bool at_once) {
  constexpr size_t kStepsAhead = 3;  // The Uploader has already waited for any step older than this.
  if (on_the_way_.size() <= (at_once || !device_.is_gpu() ? 0 : kStepsAhead)) return std::nullopt;
  const auto [arrived, arrival] = on_the_way_.front();
  on_the_way_.pop_front();
  arrived.wait();
  return arrival;
}

}  // namespace lockstep
