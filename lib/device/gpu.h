#pragma once

// All that is asked of CUDA beyond LibTorch's generic tensors, streams and events. The build picks cuda.cpp or
// no_cuda.cpp, and the tests link a simulation instead. Main thread only.

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <functional>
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
  std::vector<Card> cards;  ///< Those that this process sees.
  std::string why_none;     ///< A clause, such as "this trainer was built for CPUs only".
};

struct MemoryUse {
  int64_t peak_bytes = 0;      ///< The most that tensors have held at once.
  int64_t reserved_bytes = 0;  ///< What the allocator holds now.
};

/// Such as "CUDA 13.0"; nothing in a build for CPUs.
std::optional<std::string> toolkit();

/// Creates no context on any card.
Survey survey();

// The rest need a card.

/// Makes it this thread's card.
at::Device select(int index);

MemoryUse memory_use();

/// uint8 [bytes] in host memory that the card can copy without the host waiting.
at::Tensor pinned_bytes(int64_t bytes);

/// Its cudaStream_t.
void* native_handle(c10::Stream stream);

/// Records, without running it, what `work` queues on the current stream and on streams that it forks and joins.
/// Returns a function that queues all that again, on the same addresses. `work` must not wait for the card.
std::function<void()> capture(const std::function<void()>& work);
bool is_capturing();

}  // namespace lockstep::gpu
