#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <memory>
#include <optional>

#include "lib/device/gpu.h"

namespace lockstep {

/// A CUDA event: a point in the work of a stream. Any thread that has called Device::enter_on_this_thread() may use it.
class Event {
 public:
  /// Creates an event that is already complete.
  Event() = default;
  /// Records an event after all work that is currently queued on `stream`.
  explicit Event(c10::Stream stream);

  /// Makes later work on `stream` wait for this event. The host does not wait.
  void precede(c10::Stream stream) const;
  bool has_passed() const;
  /// Blocks until the event is complete. It sleeps, because CUDA's own wait would spin on a core that the loaders need.
  void wait() const;

 private:
  std::shared_ptr<c10::Event> event_;
};

/// Where this rank computes: the CPU, or one GPU with its streams.
class Device {
 public:
  /// The CPU.
  Device() = default;
  /// Opens GPU `index`. The calling thread then queues all its work, including the backward pass, on compute_stream().
  Device(int index, gpu::Card card);

  at::Device id() const { return gpu_ ? gpu_->compute.device() : at::Device(at::kCPU); }
  bool is_gpu() const { return gpu_.has_value(); }

  /// Blocks until all work on compute_stream() is done. Returns immediately on the CPU.
  void wait_until_idle() const;

  /// The peak GPU memory allocated to tensors; 0 for the CPU.
  int64_t peak_memory_bytes() const { return gpu_ ? gpu::memory_use().peak_bytes : 0; }

  // The remaining members may only be called for a GPU.

  const gpu::Card& card() const { return gpu_.value().card; }
  c10::Stream compute_stream() const { return gpu_.value().compute; }
  c10::Stream copy_stream() const { return gpu_.value().copy; }
  /// A high-priority stream, so that a collective does not queue behind the backward pass that it should overlap.
  c10::Stream collective_stream() const { return gpu_.value().collective; }

  /// Selects this GPU on the calling thread. Other threads must call it first, or CUDA creates a context on GPU 0.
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

/// Names the hardware that determines how results are rounded: the GPU model, or the CPU vendor and instruction set.
std::string hardware_kind(const Device& device);

}  // namespace lockstep
