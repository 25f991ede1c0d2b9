#include "lib/train/step/generator.h"

#include <ATen/ATen.h>

#include "lib/device/gpu.h"

namespace lockstep {
namespace {

/// The CPU's generator counts on a GPU too, because a model may draw there to choose which layers it runs.
at::Tensor generator_states(at::Device device) {
  const at::Tensor on_cpu = at::globalContext().defaultGenerator(at::kCPU).get_state();
  return device.is_cuda() ? at::cat({on_cpu, at::globalContext().defaultGenerator(device).get_state()}) : on_cpu;
}

}  // namespace

void seed_generator(const Batch& batch, at::Device device) {
  if (batch.seed && (device.is_cpu() || !gpu::is_capturing())) at::manual_seed(*batch.seed);
}

bool was_generator_used(const Batch& batch, at::Device device) {
  const at::Tensor after_use = generator_states(device);
  seed_generator(batch, device);
  return !after_use.equal(generator_states(device));
}

}  // namespace lockstep
