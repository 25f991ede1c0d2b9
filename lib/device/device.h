#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <memory>
#include <optional>

#include "lib/device/gpu.h"

namespace lockstep {

/// A point in the work of a stream. Any thread that has entered the device may use it.
class Event {
 public:
  /// One that has passed.
  Event() = default;
  /// After all that is queued on `stream` now.
  explicit Event(c10::Stream stream);

  /// What is queued on `stream` from now on runs after this point. The host does not wait.
  void precede(c10::Stream stream) const;
  bool has_passed() const;
  /// Sleeps, where CUDA would spin on a core that the loaders need.
  void wait() const;

 private:
  std::shared_ptr<c10::Event> event_;
};

/// Where this rank computes: the CPU, or one GPU with its streams.
class Device {
 public:
  /// The CPU.
  Device() = default;
  /// From now on the calling thread queues its work, the backward pass too, on compute_stream().
  Device(int index, gpu::Card card);

  at::Device id() const { return gpu_ ? gpu_->compute.device() : at::Device(at::kCPU); }
  bool is_gpu() const { return gpu_.has_value(); }

  /// Blocks until all work on compute_stream() is done. On the CPU it is done already.
  void wait_until_idle() const;

  /// The most that tensors have held on the GPU; 0 for the CPU.
  int64_t peak_memory_bytes() const { return gpu_ ? gpu::memory_use().peak_bytes : 0; }

  // The rest are for a GPU.

  const gpu::Card& card() const { return gpu_.value().card; }
  c10::Stream compute_stream() const { return gpu_.value().compute; }
  c10::Stream copy_stream() const { return gpu_.value().copy; }
  /// Of high priority, so that a collective does not queue behind the backward pass that it should overlap.
  c10::Stream collective_stream() const { return gpu_.value().collective; }

  /// Another thread calls this first, or CUDA would give it a context on card 0.
  void enter_on_this_thread() const;

 private:
  struct Gpu {
    gpu::Card card;
    c10::Stream compute;
    c10::Stream copy;
    c10::Stream collective;
  };
  std::optional<Gpu> gpu_;
};

/// What decides how results are rounded: the card's model, or the CPU's maker and instruction set.
std::string hardware_kind(const Device& device);

}  // namespace lockstep
