#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/loss/upsampled_loss_kernels.h"

namespace lockstep::kernels {
namespace {

__global__ void measure_pixels(GpuUpsampledLoss problem) {
  if (this_thread() < problem.pixels()) problem.measure_pixel(this_thread());
}

__global__ void gather_gradients(GpuUpsampledLoss problem) {
  if (this_thread() < problem.gradient_values()) problem.gather_gradient(this_thread());
}

}  // namespace

const char* launch(const GpuUpsampledLoss& problem, void* stream) {
  if (const char* error = queue(measure_pixels, at_least(problem.pixels()), stream, problem)) return error;
  return queue(gather_gradients, at_least(problem.gradient_values()), stream, problem);
}

}  // namespace lockstep::kernels
