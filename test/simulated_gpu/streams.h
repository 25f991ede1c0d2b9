#pragma once

// A GPU simulated on the CPU, as unkind as CUDA's rules allow, so that code which breaks them fails without a card.
//
// Kernels run at once. Copies and collectives run as late as possible, so a consumer that does not wait for them reads
// stale bytes; and queueing one throws unless its stream has waited for the kernels that used its memory. A captured
// graph has no effect until it is replayed, and then repeats the same calls on the same memory with the same scalars.
//
// Our own kernels run on fibres.h. It says nothing of cuDNN, of LibTorch's CUDA kernels or of speed.

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace lockstep::simulation {

using Task = std::function<void()>;

/// One allocation on the card.
struct Memory {
  explicit Memory(c10::Storage storage);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  static Memory* at(const void* address);

  c10::Storage bytes;
  const void* address;
  int64_t size;
  int64_t last_kernel;  ///< The number of the last kernel that used it.
};

using Memories = std::vector<Memory*>;

/// LOCKSTEP_SIMULATED_BYTES sets it.
int64_t capacity_bytes();
int64_t used_bytes();
int64_t peak_bytes();

c10::StreamId current_stream();

/// Runs `first` now on the current stream; a replay runs `again`.
void run_kernel(const Memories& used, const Task& first, const Task& again);
void queue_copy(const Memories& used, Task copy);
void queue_collective(c10::StreamId stream, const Memories& used, Task collective);

/// The host waits for the current stream, to read or write the card's memory. Throws during a capture.
void stall_host();
int64_t host_stalls();

Task capture(const Task& work);
bool is_capturing();

bool is_pinned(const at::Tensor& tensor);

}  // namespace lockstep::simulation
