#pragma once

// Everything that Lockstep needs from CUDA beyond LibTorch's generic tensors, streams and events. The build picks
// cuda.cpp or no_cuda.cpp, and the tests link a simulated GPU instead. Main thread only.

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::gpu {

struct Card {
  std::string name;
  std::string uuid;
  int64_t memory_bytes = 0;
  bool has_bf16 = false;
};

struct Survey {
  std::vector<Card> cards;  ///< The GPUs that are visible to this process.
  std::string why_none;     ///< Why there is no GPU, such as "this trainer was built for CPUs only".
};

struct MemoryUse {
  int64_t peak_bytes = 0;      ///< The peak memory allocated to tensors.
  int64_t reserved_bytes = 0;  ///< The memory that the caching allocator currently holds.
};

/// Returns the CUDA version of the build, such as "CUDA 13.0", or nullopt in a CPU-only build.
std::optional<std::string> toolkit();

/// Lists the visible GPUs without creating a CUDA context on any of them.
Survey survey();

// The remaining functions need a GPU.

/// Makes GPU `index` the current device of this thread.
at::Device select(int index);

MemoryUse memory_use();

/// Allocates a uint8 [bytes] tensor in pinned host memory, for asynchronous copies to and from the GPU.
at::Tensor pinned_bytes(int64_t bytes);

/// Returns the cudaStream_t behind `stream`.
void* native_handle(c10::Stream stream);

/// Captures a CUDA graph of what `work` queues on the current stream and on streams that it forks and joins, without
/// running it. Returns a function that replays the graph, on the same addresses. `work` must not wait for the GPU.
std::function<void()> capture(const std::function<void()>& work);
bool is_capturing();

/// The memory that several graphs share for their temporary tensors. It is freed with the last of them.
struct GraphPool {
  std::weak_ptr<void> handle;
};

/// Like capture(). Graphs of one pool may be replayed in any order, but each overwrites what the others allocated.
std::function<void()> capture_into(GraphPool& pool, const std::function<void()>& work);

}  // namespace lockstep::gpu
