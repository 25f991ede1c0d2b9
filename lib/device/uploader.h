#pragma once

#include <array>
#include <span>

#include "lib/device/device.h"

namespace lockstep {

/// Brings batches to the GPU while it computes on earlier ones: through a ring of pinned buffers, in one copy on the
/// copy stream, and in the number types that they have. On the CPU it does nothing. Main thread only.
class Uploader {
 public:
  /// `device` must outlive it.
  explicit Uploader(const Device& device) : device_(device) {}

  /// Replaces each tensor by a contiguous one on the device, for the work that is queued before the next call.
  /// Blocks only while the GPU is a whole ring behind.
  void send(std::span<at::Tensor* const> tensors);

 private:
  struct Slot {
    at::Tensor pinned;
    at::Tensor on_device;
    Event free;
  };

  void allocate(Slot& slot, int64_t bytes) const;

  const Device& device_;
  std::array<Slot, 3> slots_;
  size_t current_ = 0;
};

}  // namespace lockstep
