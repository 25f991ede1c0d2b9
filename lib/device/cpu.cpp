#include "lib/device/cpu.h"

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <omp.h>

#include "lib/device/arena.h"

namespace lockstep {
namespace {

// Never destroyed, because static tensors are freed after all else.
Arena& arena() {
  static auto* const instance = new Arena;
  return *instance;
}

class ArenaAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    constexpr size_t kSmallestInArena = 32 << 10;
    void* block = bytes < kSmallestInArena ? c10::alloc_cpu(bytes) : arena().allocate(bytes);
    return {block, block, release, c10::Device(c10::kCPU)};
  }

  // LibTorch's own oneDNN frees through this, so one function must serve both kinds of block.
  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void release(void* block) {
    if (!arena().release(block)) c10::free_cpu(block);
  }
};

}  // namespace

void prepare_cpu(int threads) {
  static auto* const allocator = new ArenaAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
  at::set_num_threads(threads);
}

void return_free_memory() { arena().trim(); }

void compute_serially_on_this_thread() {
  at::get_num_threads();  // ATen sets a thread's OpenMP count on first use, which would otherwise undo the next line.
  omp_set_num_threads(1);
}

}  // namespace lockstep
