#include "lib/device/uploader.h"

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>

#include "lib/core/bytes.h"

namespace lockstep {
namespace {

constexpr int64_t kAlignment = 256;  // The alignment of CUDA's own allocations, which vectorised kernels check for.

int64_t padded_bytes(const at::Tensor& tensor) { return round_up(static_cast<int64_t>(tensor.nbytes()), kAlignment); }

at::Tensor view_like(const at::Tensor& tensor, const at::Tensor& buffer, int64_t offset) {
  return buffer.narrow(0, offset, static_cast<int64_t>(tensor.nbytes()))
      .view(tensor.scalar_type())
      .view(tensor.sizes());
}

}  // namespace

void Uploader::send(std::span<at::Tensor* const> tensors) {
  if (!device_.is_gpu()) return;
  slots_[current_].free = Event(device_.compute_stream());
  current_ = (current_ + 1) % slots_.size();
  Slot& slot = slots_[current_];
  slot.free.wait();

  int64_t bytes = 0;
  for (const at::Tensor* tensor : tensors) bytes += padded_bytes(*tensor);
  // Pinning is slow and stalls the GPU, so it is done at the start, and later only if a batch outgrows its buffer.
  if (!slot.pinned.defined()) {
    for (Slot& each : slots_) allocate(each, bytes);
  } else if (slot.pinned.numel() < bytes) {
    allocate(slot, 2 * bytes);
  }

  for (int64_t offset = 0; at::Tensor* tensor : tensors) {
    view_like(*tensor, slot.pinned, offset).copy_(*tensor);
    *tensor = view_like(*tensor, slot.on_device, offset);
    offset += padded_bytes(*tensor);
  }
  const c10::StreamGuard on_copy_stream(device_.copy_stream());
  slot.on_device.narrow(0, 0, bytes).copy_(slot.pinned.narrow(0, 0, bytes), /*non_blocking=*/true);
  Event(device_.copy_stream()).precede(device_.compute_stream());
}

void Uploader::allocate(Slot& slot, int64_t bytes) const {
  slot.pinned = gpu::pinned_bytes(bytes);
  slot.on_device = at::empty({bytes}, at::dtype(at::kByte).device(device_.id()));
  // The allocator hands out memory that work still queued on the compute stream may be using.
  Event(device_.compute_stream()).precede(device_.copy_stream());
}

}  // namespace lockstep
