// lib/ops/gpu_kernels.cu for the simulation: the same functions, a thread after another and the last first.

#include "lib/core/process.h"
#include "lib/ops/upsampled_loss_kernels.h"
#include "test/simulated_gpu/streams.h"

namespace lockstep::kernels {

const char* launch(const GpuUpsampledLoss& problem, void* stream) {
  if (reinterpret_cast<c10::StreamId>(stream) != simulation::current_stream()) return "not the current stream";
  simulation::Memories used;
  std::vector<c10::Storage> kept;  // A graph's memory stays its own.
  for (const void* address : std::initializer_list<const void*>{problem.logits, problem.labels, problem.log_sums,
                                                                problem.losses, problem.gradients}) {
    kept.push_back(used.emplace_back(simulation::Memory::at(address))->bytes);
  }
  const simulation::Task run = [problem, kept] {
    for (int64_t thread = problem.pixels(); thread-- > 0;) problem.measure_pixel(thread);
    for (int64_t thread = problem.gradient_values(); thread-- > 0;) problem.gather_gradient(thread);
    if (environment_variable("LOCKSTEP_SIMULATED_FAULT") == "kernel") problem.gradients[0] += 1;
  };
  simulation::run_kernel(used, run, run);
  return nullptr;
}

}  // namespace lockstep::kernels
