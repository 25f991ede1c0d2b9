#pragma once

#include <array>
#include <span>

#include "lib/device/device.h"

namespace lockstep {

/// Copies batches to the GPU while it computes on earlier ones. Each batch goes through a ring of pinned buffers, as
/// one copy on the copy stream, and keeps its data types. On the CPU it does nothing. Main thread only.
class Uploader {
 public:
  /// `device` must outlive it.
  explicit Uploader(const Device& device) : device_(device) {}

  /// Replaces each tensor by a contiguous copy on the device, which is valid for the work queued before the next call.
  /// Blocks only if the GPU is still using every buffer of the ring.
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
