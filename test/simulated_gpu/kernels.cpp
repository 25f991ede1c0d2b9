// Puts the kernels of the .cu files on the simulated streams.

#include "lib/core/process.h"
#include "test/simulated_gpu/fibres.h"
#include "test/simulated_gpu/streams.h"
#include "test/simulated_gpu/work.h"

namespace lockstep::simulation {

void queue_grid(void* stream, const std::vector<const void*>& operands, const Grid& grid) {
  TORCH_CHECK(reinterpret_cast<c10::StreamId>(stream) == current_stream(), "simulated GPU: not the current stream");
  Memories used;
  std::vector<c10::Storage> kept;  // A graph's memory stays its own.
  for (const void* address : operands) {
    if (address != nullptr) kept.push_back(used.emplace_back(Memory::at(address))->bytes);
  }
  int64_t bytes = 0;
  for (const Memory* memory : std::set(used.begin(), used.end())) bytes += memory->size;
  count_kernel("a kernel of ours", bytes);
  const Task run = [grid, kept] {
    run_grid(grid);
    if (environment_variable("LOCKSTEP_SIMULATED_FAULT") == "kernel")
      static_cast<uint8_t*>(kept.back().mutable_data())[3] ^= 0x40;
  };
  run_kernel(used, run, run);
}

}  // namespace lockstep::simulation
