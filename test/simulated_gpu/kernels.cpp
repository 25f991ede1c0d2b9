// lib/ops/gpu/gpu_kernels.cu for the simulation: the same functions, a thread after another and the last first.

#include "lib/core/process.h"
#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/points/point_kernels.h"
#include "test/simulated_gpu/streams.h"

namespace lockstep::kernels {
namespace {

/// The last of `addresses` is an output, which the fault "kernel" spoils.
const char* simulate(void* stream, std::initializer_list<const void*> addresses, const simulation::Task& kernel) {
  if (reinterpret_cast<c10::StreamId>(stream) != simulation::current_stream()) return "not the current stream";
  simulation::Memories used;
  std::vector<c10::Storage> kept;  // A graph's memory stays its own.
  for (const void* address : addresses) {
    if (address != nullptr) kept.push_back(used.emplace_back(simulation::Memory::at(address))->bytes);
  }
  const simulation::Task run = [kernel, kept] {
    kernel();
    if (environment_variable("LOCKSTEP_SIMULATED_FAULT") == "kernel")
      static_cast<uint8_t*>(kept.back().mutable_data())[3] ^= 0x40;
  };
  simulation::run_kernel(used, run, run);
  return nullptr;
}

template <class Problem>
simulation::Task all_threads(const Problem& problem) {
  return [problem] {
    for (int64_t thread = problem.threads(); thread-- > 0;) problem(thread);
  };
}

}  // namespace

const char* launch(const GpuUpsampledLoss& problem, void* stream) {
  return simulate(stream, {problem.logits, problem.labels, problem.log_sums, problem.losses, problem.gradients},
                  [problem] {
                    for (int64_t thread = problem.pixels(); thread-- > 0;) problem.measure_pixel(thread);
                    for (int64_t thread = problem.gradient_values(); thread-- > 0;) problem.gather_gradient(thread);
                  });
}

const char* launch(const GpuFarthestPoints& problem, void* stream) {
  return simulate(stream, {problem.places, problem.gaps, problem.indices}, [problem] {
    for (int cloud = 0; cloud < problem.clouds; ++cloud) {
      for (int round = 0, last = 0; round < problem.count; ++round) {
        uint64_t best = 0;
        for (int thread = GpuFarthestPoints::kThreads; thread-- > 0;)
          best = std::max(best, problem.offer(cloud, thread, round, last));
        last = GpuFarthestPoints::point_of(best);
      }
    }
  });
}

const char* launch(const GpuNeighbours& problem, void* stream) {
  return simulate(stream, {problem.query_places, problem.places, problem.indices}, all_threads(problem));
}

const char* launch(const Gather& problem, void* stream) {
  return simulate(stream, {problem.values, problem.indices, problem.per_group, problem.per_member, problem.output},
                  all_threads(problem));
}

const char* launch(const GpuScatter& problem, void* stream) {
  return simulate(stream, {problem.gradients, problem.sorted, problem.order, problem.sums}, all_threads(problem));
}

}  // namespace lockstep::kernels
