#pragma once

// Runs a CUDA kernel on the CPU. Blocks run one after another, and each thread of a block is a fibre that runs until it
// reaches a barrier or a shuffle. Shared memory starts as NaN. A kernel throws if it makes a misaligned access, writes
// past its shared memory, has a barrier that some threads miss, or signals other blocks before its writes are visible.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

namespace lockstep::simulation {

struct Extent {
  Extent(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}

  unsigned x;
  unsigned y;
  unsigned z;
};

struct Grid {
  Extent blocks;
  Extent threads;
  size_t shared_bytes = 0;
  std::function<void()> kernel;
};

void run_grid(const Grid& grid);

/// Runs it on a simulated stream. `operands` are all the addresses that it uses; the last one is an output.
void queue_grid(void* stream, const std::vector<const void*>& operands, const Grid& grid);

/// What CUDA leaves open, and a fault that a test can plant.
struct Schedule {
  enum class Order { forward, reversed, random };

  Order order = Order::reversed;   ///< The order of the blocks, and of the threads within each.
  std::string removed_barrier;     ///< The FILE:LINE of a __syncthreads() that does nothing.
  std::set<std::string> barriers;  ///< Every FILE:LINE at which a kernel has called __syncthreads().
};

Schedule& schedule();

// The rest is for kernels.

inline Extent gridDim;
inline Extent blockDim;
inline Extent blockIdx;
inline Extent threadIdx;

void wait_for_block(const char* file, int line);
/// Returns the `value` of the thread whose lane is this one's XOR `mask`. All threads of the warp must call it.
uint64_t exchange_in_warp(uint64_t value, int mask);
void note_fence();
/// Notes an atomic operation by which the block tells other blocks that its results are ready.
void note_signal();

}  // namespace lockstep::simulation
